//! `pimtool trace`: the check to run before queueing a simulation.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use super::output_file::OutputFile;
use super::table::printable;
use crate::trace::{self, Event, Options, Report};

/// The options of `pimtool trace`.
#[derive(clap::Args)]
pub struct Args {
    /// Write one line an event: thread, command, rbx and rcx
    #[arg(short = 'o', long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Kill the program after N events
    #[arg(long, visible_alias = "max-events", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    stop_after: Option<u64>,
    /// Stop at every marker: far slower, but keeps the order of events between threads
    #[arg(long)]
    lockstep: bool,
    /// The marked program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    /// Runs the program, and reports on stderr.
    pub fn run(self) -> Result<ExitCode> {
        let (name, arguments) = self.command.split_first().context("no program given")?;
        let found = which::which(name).ok();
        // People type `pimtool trace a.out`, as they do for a debugger.
        let program = match &found {
            None if Path::new(name).parent() == Some(Path::new(""))
                && Path::new(name).is_file() =>
            {
                Path::new(".").join(name)
            }
            _ => name.into(),
        };
        let inputs: Vec<&Path> = self
            .command
            .iter()
            .map(Path::new)
            .chain(found.as_deref())
            .collect();
        let mut events = self
            .events
            .as_deref()
            .map(|path| OutputFile::create(path, &inputs))
            .transpose()?;
        let log = events.as_mut().map(|file| file as &mut dyn Write);
        let options = Options {
            log,
            stop_after: self.stop_after,
            lockstep: self.lockstep,
        };
        // Flattened, since a closed pipe here leaves the check undone and must not pass for success.
        let report = trace::run(Command::new(program).args(arguments), options).map_err(flatten)?;
        events
            .map(OutputFile::finish)
            .transpose()
            .map_err(flatten)?;

        let failures = failures(&report);
        // The verdict stands even if nobody reads the report.
        let _ = write_report(&mut io::stderr().lock(), &report, &failures);
        Ok(if failures.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn flatten(error: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!("{error:#}")
}

fn failures(report: &Report) -> Vec<String> {
    let Report {
        events,
        roi_starts,
        roi_ends,
        mismatches,
        unknown,
        ..
    } = *report;
    let place =
        |event: &Event| printable(report.places.get(&event.site).map_or("", String::as_str));
    let describe = |event: &Event| {
        format!(
            "{} ({:016x}, {}) in {}",
            event.command,
            event.rbx,
            event.rcx,
            place(event)
        )
    };
    let mut failures = Vec::new();
    if events == 0 {
        failures.push("no marker ran: was the program built with pimcc, for Sniper?".into());
    }
    if let Some(first) = &report.first_mismatch {
        failures.push(format!(
            "the simulator would abort at event {}, in thread {}, the first mismatch of {mismatches}\n  ended:  {}\n  on top: {}",
            first.number,
            first.thread,
            describe(&first.end),
            first.top.as_ref().map_or("nothing, the stack was empty".into(), describe)
        ));
    }
    if let Some(first) = &report.first_unknown {
        failures.push(format!(
            "unknown command {} in {}, the first of {unknown}",
            first.command,
            place(first)
        ));
    }
    if roi_starts > 1 || roi_ends > 1 {
        failures.push(
            "the ROI started or ended more than once, but Sniper's run stops at the first end"
                .into(),
        );
    }
    if let Some(signal) = report.status.and_then(|status| status.signal()) {
        let name = signal_hook::low_level::signal_name(signal).unwrap_or("real-time");
        failures.push(format!(
            "the program was killed by signal {signal} ({name})"
        ));
    }
    failures
}

fn write_report(out: &mut impl Write, report: &Report, failures: &[String]) -> io::Result<()> {
    let Report {
        events,
        threads,
        max_depth,
        roi_starts,
        roi_ends,
        mismatches,
        ..
    } = *report;
    let status = report
        .status
        .and_then(|status| status.code().or(status.signal().map(|signal| -signal)));
    match status {
        None => writeln!(out, "pimtool: stopped the program after event {events}")?,
        Some(code @ 1..) => writeln!(out, "pimtool: the program exited with status {code}")?,
        Some(_) => {}
    }
    for path in &report.unreadable {
        writeln!(
            out,
            "pimtool: warning: cannot read {}, so any markers in it were missed",
            printable(&path.to_string_lossy())
        )?;
    }
    if events > 0 && roi_starts == 0 {
        writeln!(
            out,
            "pimtool: warning: the ROI never started, so Sniper with --roi would measure nothing"
        )?;
    }
    for failure in failures {
        writeln!(out, "pimtool: error: {failure}")?;
    }
    if failures.is_empty() {
        writeln!(out, "pimtool: the markers are balanced")?;
    }
    writeln!(
        out,
        "events={events} threads={threads} max_depth={max_depth} roi_starts={roi_starts} roi_ends={roi_ends} \
         mismatches={mismatches} status={}",
        status.unwrap_or(0)
    )
}
