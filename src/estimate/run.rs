//! Runs a program once, and follows it until it ends.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::low_level::signal_name;

use super::channel::ChannelReader;
use super::follower::Follower;
use super::input::RepeatedInput;
use super::results::RankResults;
use super::tap::Tap;
use crate::format::machine::Machine;
use crate::format::memory_stream::VARIABLE;

/// How often pimtool looks at the program, and after how many looks it frees the rings of ended threads.
const TICK: Duration = Duration::from_millis(1);
const TICKS_BETWEEN_SWEEPS: usize = 32;
/// How long the program gets to end after a signal, before it is killed.
const GRACE: Duration = Duration::from_secs(1);

/// A program to run.
pub struct Launch {
    command: Vec<OsString>,
    input: RepeatedInput,
    /// The signal that has interrupted pimtool, or 0.
    signal: Arc<AtomicUsize>,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The program exited with this status.
    Exited(i32),
    /// This signal ended the program.
    Crashed(i32),
    /// pimtool got this signal.
    Interrupted(i32),
    /// The caller had seen enough.
    Stopped,
}

impl Ending {
    /// Why the run is not whole, if it is not.
    pub fn partial(self) -> Option<String> {
        let name = |signal| signal_name(signal).unwrap_or("a signal");
        match self {
            Self::Exited(_) | Self::Stopped => None,
            Self::Crashed(signal) => Some(format!("the program was ended by {}", name(signal))),
            Self::Interrupted(signal) => {
                Some(format!("the run was interrupted by {}", name(signal)))
            }
        }
    }

    /// The status that a shell would give.
    pub fn status(self) -> u8 {
        match self {
            Self::Exited(status) => status as u8,
            Self::Crashed(signal) | Self::Interrupted(signal) => 128 + signal as u8,
            Self::Stopped => 0,
        }
    }
}

/// What one run has shown.
pub struct ModelRun {
    /// How it ended.
    pub ending: Ending,
    /// By rank. A program without MPI has one, with no number.
    pub ranks: BTreeMap<Option<u32>, RankResults>,
    /// The executables and libraries whose marked code ran.
    pub files: Vec<PathBuf>,
}

impl Launch {
    /// Prepares to run `command`, which is not empty. From here on, an interruption ends only the run.
    pub fn new(mut command: Vec<OsString>, input: RepeatedInput) -> Result<Self> {
        let program = command.first_mut().context("no program is given")?;
        // People type `pimtool estimate a.out`, as they do for a debugger.
        if which::which(&*program).is_err() && Path::new(program).is_file() {
            *program = Path::new(".").join(&*program).into();
        }
        let signal = Arc::<AtomicUsize>::default();
        for number in [SIGINT, SIGTERM] {
            signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
        }
        fix_addresses();
        Ok(Self {
            command,
            input,
            signal,
        })
    }

    /// Runs the program on a model of `machine`. Every so often `goes_on` gets the number of
    /// instructions so far, and may stop the run.
    pub fn run<'a>(
        &mut self,
        machine: &'a Machine,
        tap: Option<Tap<'a>>,
        goes_on: &mut dyn FnMut(u64) -> bool,
    ) -> Result<ModelRun> {
        let channel = ChannelReader::new()?;
        let mut child = self.start(machine, &channel)?;
        let mut follower = Follower::new(&channel, machine, tap);
        let ending = self.follow(&mut follower, &mut child, goes_on);
        channel.close();
        end(&mut child)?;
        let ending = ending?;
        let program = self.command[0].display();
        ensure!(
            !follower.ranks.is_empty(),
            "{program} recorded no access{}: build it with `pimcc --pim-marker=memory`",
            ending
                .partial()
                .map_or(String::new(), |why| format!(" before {why}"))
        );
        let results = follower.ranks.iter().map(|(&number, rank)| {
            (
                number,
                RankResults::of(&rank.model, ending.partial(), rank.unmarked.share()),
            )
        });
        Ok(ModelRun {
            ending,
            ranks: results.collect(),
            files: follower.files.paths().map(Path::to_owned).collect(),
        })
    }

    fn start(&mut self, machine: &Machine, channel: &ChannelReader) -> Result<Child> {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env(VARIABLE.to_str()?, channel.path())
            .env("OMP_NUM_THREADS", machine.cores.to_string())
            // Threads that spin would take the host's cores from the model.
            .env("OMP_WAIT_POLICY", "passive")
            .stdin(
                self.input
                    .next()
                    .context("cannot repeat the standard input")?,
            )
            .stdout(Stdio::from(io::stderr()));
        (command.spawn()).with_context(|| format!("cannot run {}", self.command[0].display()))
    }

    fn follow(
        &self,
        follower: &mut Follower,
        child: &mut Child,
        goes_on: &mut dyn FnMut(u64) -> bool,
    ) -> Result<Ending> {
        let channel = follower.channel;
        let interruption = || match self.signal.load(Ordering::Relaxed) {
            0 => None,
            signal => Some(Ending::Interrupted(signal as i32)),
        };
        let (mut ticks, mut last_tick) = (0, Instant::now());
        let ending = loop {
            match channel.take_entry() {
                Some((ring, end)) => follower.read(ring, end)?,
                None => channel.nap(TICK),
            }
            if last_tick.elapsed() < TICK {
                continue;
            }
            (ticks, last_tick) = (ticks + 1, Instant::now());
            follower.look(ticks);
            if ticks % TICKS_BETWEEN_SWEEPS == 0 {
                follower.sweep()?;
                channel.check()?;
            }
            if let Some(status) = child.try_wait()? {
                let exited = Ending::Exited(status.code().unwrap_or(1));
                break status.signal().map_or(exited, Ending::Crashed);
            }
            let instructions = follower.instructions();
            if let Some(ending) =
                interruption().or((!goes_on(instructions)).then_some(Ending::Stopped))
            {
                break ending;
            }
        };
        follower.read_the_rest()?;
        channel.check()?;
        Ok(interruption().unwrap_or(ending))
    }
}

/// Makes children load at the same addresses each time, so that their cache sets repeat.
#[allow(unsafe_code)]
fn fix_addresses() {
    // SAFETY: it only sets a flag of this process. Where that is forbidden, results vary a little.
    unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong) };
}

/// Asks `child` to end, if it has not, so that a launcher can end its own children.
fn end(child: &mut Child) -> io::Result<()> {
    if child.try_wait()?.is_none() {
        kill_process(Pid::from_child(child), Signal::TERM)?;
        let start = Instant::now();
        while child.try_wait()?.is_none() && start.elapsed() < GRACE {
            std::thread::sleep(TICK);
        }
        child.kill()?;
    }
    child.wait().map(drop)
}
