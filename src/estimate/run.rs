//! Runs a program once, and hands each thread's stream to the model of its MPI rank.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::low_level::signal_name;

use super::channel::{ChannelReader, Owner};
use super::code::{Files, ProcessCode};
use super::input::RepeatedInput;
use super::model::{MachineModel, Process, Running, Thread};
use super::results::RankResults;
use super::tap::Tap;
use super::unmarked::UnmarkedShare;
use crate::format::machine::Machine;
use crate::format::memory_stream::{RINGS, VARIABLE};

/// How often pimtool looks at the program, and after how many looks it frees the rings of ended threads.
const TICK: Duration = Duration::from_micros(500);
const TICKS_BETWEEN_SWEEPS: usize = 64;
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
pub struct Run {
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
    ) -> Result<Run> {
        let channel = ChannelReader::new()?;
        let mut child = self.start(machine, &channel)?;
        let mut follower = Follower {
            channel: &channel,
            machine,
            tap,
            files: Files::default(),
            ranks: BTreeMap::new(),
            processes: FxHashMap::default(),
            threads: BTreeMap::new(),
        };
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
        Ok(Run {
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
        let status: ExitStatus = loop {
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
                break status;
            }
            let instructions = follower
                .ranks
                .values()
                .map(|it| it.model.ledger.instructions)
                .sum();
            if let Some(ending) =
                interruption().or((!goes_on(instructions)).then_some(Ending::Stopped))
            {
                return Ok(ending);
            }
        };
        // A child that the program left running would keep the log from ever being empty.
        for _ in 0..channel.waiting_rings().count() {
            if let Some((ring, end)) = channel.take_entry() {
                follower.read(ring, end)?;
            }
        }
        for ring in Vec::from_iter(follower.threads.keys().copied()) {
            follower.read(ring, channel.written(ring))?;
        }
        channel.check()?;
        let ending = status
            .signal()
            .map_or(Ending::Exited(status.code().unwrap_or(1)), Ending::Crashed);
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

struct Rank<'a> {
    model: MachineModel<'a>,
    unmarked: UnmarkedShare,
}

struct Member {
    process: Process,
    rank: Option<u32>,
    threads: usize,
}

struct Follower<'c, 'a> {
    channel: &'c ChannelReader,
    machine: &'a Machine,
    tap: Option<Tap<'a>>,
    files: Files,
    ranks: BTreeMap<Option<u32>, Rank<'a>>,
    processes: FxHashMap<u32, Member>,
    /// By ring.
    threads: BTreeMap<usize, (Owner, Thread)>,
}

impl Follower<'_, '_> {
    fn read(&mut self, ring: usize, end: u64) -> Result<()> {
        if let Some(owner) = self
            .channel
            .owner(ring)
            .filter(|_| !self.threads.contains_key(&ring))
        {
            self.start_thread(ring, owner)?;
        }
        let Some((owner, thread)) = self.threads.get_mut(&ring) else {
            return Ok(());
        };
        let member = self
            .processes
            .get_mut(&owner.pid)
            .context("a thread has no process")?;
        let rank = self
            .ranks
            .get_mut(&member.rank)
            .context("a process has no rank")?;
        let mut running = Running {
            thread,
            process: &mut member.process,
            files: &mut self.files,
        };
        (self.channel).read(ring, end, |words| rank.model.read(&mut running, words))
    }

    fn start_thread(&mut self, ring: usize, owner: Owner) -> Result<()> {
        self.sweep()?;
        let number = self.processes.len() as u32;
        let member = self.processes.entry(owner.pid).or_insert_with(|| Member {
            process: Process {
                pid: owner.pid,
                number,
                code: ProcessCode::default(),
                has_started_openmp: false,
            },
            rank: crate::trace::rank_of(owner.pid),
            threads: 0,
        });
        member.threads += 1;
        let rank = self.ranks.entry(member.rank).or_insert_with(|| {
            let tap = self.tap.take_if(|tap| tap.rank == member.rank.unwrap_or(0));
            Rank {
                model: MachineModel::new(self.machine, tap),
                unmarked: UnmarkedShare::default(),
            }
        });
        self.threads
            .insert(ring, (owner, rank.model.start_thread()));
        Ok(())
    }

    /// Reads the last words of the threads that have ended, and frees their rings.
    fn sweep(&mut self) -> Result<()> {
        let ended = self
            .threads
            .iter()
            .filter(|(_, (owner, _))| !owner.is_alive());
        let ended: Vec<usize> = ended.map(|(&ring, _)| ring).collect();
        let mut is_waiting = [false; RINGS];
        for ring in self.channel.waiting_rings() {
            is_waiting[ring] = true;
        }
        for ring in ended.into_iter().filter(|&ring| !is_waiting[ring]) {
            self.read(ring, self.channel.written(ring))?;
            self.channel.free(ring);
            if let Some((owner, thread)) = self.threads.remove(&ring)
                && let Some(member) = self.processes.get_mut(&owner.pid)
                && let Some(rank) = self.ranks.get_mut(&member.rank)
            {
                rank.model.end_thread(&thread);
                member.threads -= 1;
                if member.threads == 0 {
                    rank.model.leave_roi(&member.process);
                    member.process.code.forget_steps();
                }
            }
        }
        Ok(())
    }

    /// Looks at one thread, and at another the next time.
    fn look(&mut self, tick: usize) -> Option<()> {
        let (&ring, &(owner, _)) = self
            .threads
            .iter()
            .nth(tick.checked_rem(self.threads.len())?)?;
        let rank = self.ranks.get_mut(&self.processes.get(&owner.pid)?.rank)?;
        if rank.model.is_counting() {
            rank.unmarked.look(owner, self.channel.is_outside(ring)?);
        }
        Some(())
    }
}
