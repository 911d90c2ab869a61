//! The commands that the driver of clang or flang would run. Taking them from the driver keeps
//! depfiles, side files, precompiled headers and the link line exactly as they are without pimcc.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{env, fs};

use anyhow::{Context, Result};
use memchr::memmem;

use super::reporting::{LOG_FILE_VARIABLE, LOG_HEADING, LOG_VARIABLE};
use super::{messages, prescan};
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;
use crate::toolchain::{Tool, report, response};

/// Makes clang's driver check its arguments and log its jobs, but run none. Unlike `-###`, it
/// leaves stderr to the driver's diagnostics and still writes `-MJ`'s file.
const DRIVER_ONLY: &str = "-fdriver-only";

/// flang has only this way to list its jobs.
const PRINT_JOBS: &str = "-###";

/// clang's driver edits its arguments as this variable says. pimcc adds its options that way, so
/// that tools which watch processes, such as Bear, see the user's own command.
pub const EDITS_VARIABLE: &str = "CCC_OVERRIDE_OPTIONS";

/// The driver's answer.
pub struct JobList {
    pub status: ExitStatus,
    pub jobs: Vec<CommandLine>,
    /// Whether the driver would print each job before running it.
    pub verbose: bool,
}

/// Asks `driver` for the jobs of `call`. Its temporary files get names in the session's folder.
pub fn list(driver: Tool, call: &CommandLine, session: &Session) -> Result<JobList> {
    let first = call.args.first().map(|arg| arg.as_bytes());
    if first.is_some_and(|first| first.starts_with(b"-cc1") || first == b"-fc1") {
        return Ok(JobList {
            status: ExitStatus::default(),
            jobs: vec![call.clone()],
            verbose: false,
        });
    }
    let verbose = prescan::find(&call.args, "-v --verbose").is_some();
    let (status, jobs) = match driver {
        Tool::Flang => ask_flang(call, verbose, session)?,
        _ => ask_clang(call, verbose, session)?,
    };
    Ok(JobList {
        status,
        jobs,
        verbose,
    })
}

fn ask_clang(
    call: &CommandLine,
    verbose: bool,
    session: &Session,
) -> Result<(ExitStatus, Vec<CommandLine>)> {
    let log = session.scratch().join("jobs");
    fs::write(&log, "")?;
    // A `#` at the start keeps the driver from announcing each edit.
    let mut edits = env::var_os(EDITS_VARIABLE).unwrap_or("#".into());
    edits.push(format!(" ^{DRIVER_ONLY}"));
    let setup = |driver| logging(driver, &log, session.scratch());
    let output = if verbose {
        if messages::wants_colour(&call.args) {
            edits.push(" ^-fcolor-diagnostics");
        }
        session.capture(call, false, |it| setup(it).env(EDITS_VARIABLE, edits))?
    } else {
        session.run_with(call, |it| setup(it).env(EDITS_VARIABLE, edits))?
    };
    let mut log = fs::read(log)?;
    let entries: Vec<_> = std::iter::from_fn(|| take_entry(&mut log)).collect();
    // Under `-v` the driver lists its jobs in another quoting than when it runs them.
    report((entries.iter()).fold(output.stderr, |text, entry| without(&text, entry)));
    clean_database_entry(&call.args)?;
    Ok((
        output.status,
        entries.iter().filter_map(|it| parse(it)).collect(),
    ))
}

fn ask_flang(
    call: &CommandLine,
    verbose: bool,
    session: &Session,
) -> Result<(ExitStatus, Vec<CommandLine>)> {
    let line = CommandLine::new(&call.program, [PRINT_JOBS]).with(&call.args);
    let output = session.capture(&line, false, |it| it.env("TMPDIR", session.scratch()))?;
    let (mut jobs, mut messages) = (Vec::new(), Vec::<u8>::new());
    let mut rest = &output.stderr[..];
    while let Some(line) = rest.split_inclusive(|&byte| byte == b'\n').next() {
        let length = rest.starts_with(b" \"").then(|| job_length(rest)).flatten();
        match length {
            Some(length) => jobs.extend(parse(&rest[..length])),
            None if verbose || !is_banner(line) => messages.extend(line),
            None => {}
        }
        rest = &rest[length.unwrap_or(line.len())..];
    }
    report(messages);
    Ok((output.status, jobs))
}

/// Whether `line` is part of the description that the driver gives of itself.
fn is_banner(line: &[u8]) -> bool {
    let starts = [
        "Target: ",
        "Thread model: ",
        "InstalledDir: ",
        "Build config: ",
        "Configuration file: ",
    ];
    memmem::find(line, b"flang version ").is_some()
        || starts
            .iter()
            .any(|start| line.starts_with(start.as_bytes()))
}

/// Makes clang's driver log each job to `log` before it runs it.
pub fn logging(driver: duct::Expression, log: &Path, scratch: &Path) -> duct::Expression {
    (driver.env(LOG_VARIABLE, "1"))
        .env(LOG_FILE_VARIABLE, log)
        .env("TMPDIR", scratch)
}

/// Cuts the first entry of the log out of `text`, once all of it is there.
pub fn take_entry(text: &mut Vec<u8>) -> Option<Vec<u8>> {
    let heading = memmem::find(text, LOG_HEADING.as_bytes())?;
    let start = heading + LOG_HEADING.len();
    let end = start + job_length(&text[start..])?;
    Some(text.drain(heading..end).skip(LOG_HEADING.len()).collect())
}

/// The length of the job that starts `text`, with its line end. An argument may hold a line end too.
fn job_length(text: &[u8]) -> Option<usize> {
    let (mut is_quoted, mut is_escaped, mut has_words) = (false, false, false);
    let end = text.iter().position(|&byte| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        has_words |= is_quoted;
        byte == b'\n' && has_words && !is_quoted
    })?;
    Some(end + 1)
}

/// The job that an entry of the log stands for.
pub fn parse(entry: &[u8]) -> Option<CommandLine> {
    let entry = entry
        .strip_prefix(messages::IN_PROCESS.as_bytes())
        .unwrap_or(entry);
    let mut words = response::split(entry).into_iter();
    let mut job = CommandLine::new(words.next()?, words);
    for i in 1..job.args.len() {
        if job.args[i - 1] == "-record-command-line" || job.args[i - 1] == "-dwarf-debug-flags" {
            for ours in [DRIVER_ONLY, PRINT_JOBS] {
                let recorded = without(job.args[i].as_bytes(), format!(" {ours}").as_bytes());
                job.args[i] = OsString::from_vec(recorded);
            }
        }
    }
    Some(job)
}

/// `-MJ` records the driver's arguments, and ours is not one of the user's.
fn clean_database_entry(args: &[OsString]) -> Result<()> {
    let file = (args.iter().enumerate().zip(prescan::option_positions(args)))
        .filter(|&(_, is_option)| is_option)
        .filter_map(|((i, arg), _)| match arg.as_bytes().strip_prefix(b"-MJ")? {
            [] => args.get(i + 1).cloned(),
            joined => Some(OsString::from_vec(joined.to_vec())),
        })
        .last()
        .map(PathBuf::from);
    let Some(file) = file.filter(|file| file.is_file()) else {
        return Ok(());
    };
    let ours = format!(" \"{DRIVER_ONLY}\",");
    let entries: Vec<u8> = (fs::read(&file)?.split_inclusive(|&byte| byte == b'\n'))
        .flat_map(|entry| without(entry, ours.as_bytes()))
        .collect();
    fs::write(&file, entries).with_context(|| format!("cannot write {}", file.display()))
}

fn without(text: &[u8], part: &[u8]) -> Vec<u8> {
    match memmem::find(text, part) {
        Some(at) => [&text[..at], &text[at + part.len()..]].concat(),
        None => text.to_vec(),
    }
}
