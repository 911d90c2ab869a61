//! `pimtool trace`: the check to run before queueing a simulation.

mod verdict;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use self::verdict::Verdict;
use super::output_file::OutputFile;
use crate::trace::{self, Event, Log, TraceOptions};

/// The options of `pimtool trace`.
#[derive(clap::Args)]
pub struct Args {
    /// Write one line for each event: its thread, command and two arguments
    #[arg(short = 'o', long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Write the switches between regions within the region of interest, for `pimtool solve --switches`
    #[arg(long, value_name = "FILE", conflicts_with = "stop_after")]
    switches: Option<PathBuf>,
    /// Kill the program after N events
    #[arg(long, visible_alias = "max-events", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    stop_after: Option<u64>,
    /// Stop at every marker: far slower, but keeps the order of events between threads
    #[arg(long)]
    lockstep: bool,
    /// The num_work_ids of your gem5 system
    #[arg(long, value_name = "N", default_value_t = 16)]
    num_work_ids: u64,
    /// The marked program or its launcher, such as mpirun, and the arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    /// Runs the program, and reports on stderr.
    pub fn run(self) -> Result<ExitCode> {
        // The error becomes plain text, or `main` would take a closed pipe for success although the
        // check was not finished.
        let verdict = self.check().map_err(|error| anyhow::anyhow!("{error:#}"))?;
        // The verdict stands even if nobody reads it. One write keeps ranks' reports from mixing.
        _ = io::stderr().write_all(verdict.text().as_bytes());
        Ok(if verdict.passes() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    fn check(&self) -> Result<Verdict> {
        let (name, arguments) = self.command.split_first().context("no program given")?;
        let found = which::which(name).ok();
        let inputs: Vec<&Path> = (self.command.iter().map(Path::new))
            .chain(found.as_deref())
            .collect();
        ensure!(
            self.events.is_none() || self.events != self.switches,
            "--events and --switches need files of their own"
        );
        let files = |path| RankFiles::create(path, &inputs);
        let mut events = self.events.as_deref().map(files).transpose()?;
        let mut switches = self.switches.as_deref().map(files).transpose()?;

        let mut log = events.as_mut().map(|files| {
            |rank, thread, event: &Event| {
                let (command, [first, second]) = (event.command, event.arguments);
                let file = files.of(rank)?;
                Ok(writeln!(
                    file,
                    "{thread} {command} {first:016x} {second:016x}"
                )?)
            }
        });
        let options = TraceOptions {
            log: log.as_mut().map(|log| log as Log),
            counts_switches: switches.is_some(),
            stop_after: self.stop_after,
            lockstep: self.lockstep,
        };
        let report = trace::run(command(name, found.is_some()).args(arguments), options)?;
        events.map(RankFiles::finish).transpose()?;

        let mut verdict = Verdict::of(&report, self.num_work_ids);
        if let Some(files) = switches.as_mut().filter(|_| verdict.passes()) {
            for run in report.runs.iter().filter(|run| run.events > 0) {
                let counts = run.switches();
                verdict.judge_switches(run, &counts);
                (counts.write(files.of(run.rank)?)).context("cannot write the switches")?;
            }
        }
        (switches.filter(|_| verdict.passes()))
            .map(RankFiles::finish)
            .transpose()?;
        Ok(verdict)
    }
}

fn command(name: &OsString, is_on_path: bool) -> Command {
    // People type `pimtool trace a.out`, as they do for a debugger.
    let is_here = Path::new(name).parent() == Some(Path::new("")) && Path::new(name).is_file();
    let mut command = if is_here && !is_on_path {
        Command::new(Path::new(".").join(name))
    } else {
        Command::new(name)
    };
    // The sanitizers' leak check needs ptrace for itself, and fails the program without it.
    let mut options = std::env::var_os("LSAN_OPTIONS").unwrap_or_default();
    options.push(":detect_leaks=0");
    command.env("LSAN_OPTIONS", options);
    command
}

/// An output that has a file for each MPI rank: `NAME.rankN.SUFFIX` for `NAME.SUFFIX`.
struct RankFiles<'a> {
    path: &'a Path,
    inputs: &'a [&'a Path],
    files: BTreeMap<Option<u32>, OutputFile>,
    /// The file of this process's own rank until something is written to it. It is opened first, so
    /// that a bad path fails before the program runs.
    unused: Option<(Option<u32>, OutputFile)>,
}

impl<'a> RankFiles<'a> {
    fn create(path: &'a Path, inputs: &'a [&'a Path]) -> Result<Self> {
        let rank = trace::own_rank();
        Ok(Self {
            path,
            inputs,
            files: BTreeMap::new(),
            unused: Some((rank, open_for_rank(path, rank, inputs)?)),
        })
    }

    fn of(&mut self, rank: Option<u32>) -> Result<&mut OutputFile> {
        Ok(match self.files.entry(rank) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(match self.unused.take_if(|(own, _)| *own == rank) {
                Some((_, file)) => file,
                None => open_for_rank(self.path, rank, self.inputs)?,
            }),
        })
    }

    fn finish(self) -> Result<()> {
        let empty = self.unused.filter(|_| self.files.is_empty());
        (self.files.into_iter().chain(empty)).try_for_each(|(_, file)| file.finish())
    }
}

fn open_for_rank(path: &Path, rank: Option<u32>, inputs: &[&Path]) -> Result<OutputFile> {
    let Some(rank) = rank else {
        return OutputFile::create(path, inputs);
    };
    ensure!(
        (path.is_file() || !path.exists()) && path.parent() != Some(Path::new("/dev")),
        "each MPI rank needs a file of its own, and {} is not an ordinary file",
        path.display()
    );
    let mut suffix = OsString::from(format!("rank{rank}"));
    if let Some(own) = path.extension() {
        suffix.extend([".".as_ref(), own]);
    }
    OutputFile::create(&path.with_extension(suffix), inputs)
}
