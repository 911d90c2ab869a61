//! The commands that clang's own driver would run. Taking them from clang keeps depfiles, side
//! files, precompiled headers and the link line exactly as they are without pimcc.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use memchr::memmem;

use super::{messages, prescan};
use crate::toolchain::process::{self, CommandLine};
use crate::toolchain::{report, response};

/// Makes the driver check its arguments and log its jobs, but run none. Unlike `-###`, it leaves
/// stderr to the driver's diagnostics and still writes `-MJ`'s file.
const DRIVER_ONLY: &str = "-fdriver-only";
const LOG_HEADING: &[u8] = b"[Logging clang options]\n";

/// The driver's answer.
pub struct Listing {
    pub status: ExitStatus,
    pub jobs: Vec<CommandLine>,
    /// Whether the driver would print each job before running it.
    pub verbose: bool,
}

/// Asks the driver for the jobs of `call`. Its temporary files get names in `scratch`.
pub fn list(call: &CommandLine, scratch: &Path) -> Result<Listing> {
    let first = call.args.first().map(|arg| arg.as_bytes());
    if first.is_some_and(|first| first.starts_with(b"-cc1")) {
        return Ok(Listing {
            status: ExitStatus::default(),
            jobs: vec![call.clone()],
            verbose: false,
        });
    }
    let verbose = prescan::find(&call.args, "-v --verbose").is_some();
    let log = scratch.join("jobs");
    fs::write(&log, "")?;
    let mut line = CommandLine::new(&call.program, [DRIVER_ONLY]);
    if verbose && messages::wants_colour(&call.args) {
        line.args.push("-fcolor-diagnostics".into());
    }
    let output = process::run(&line.with(&call.args), scratch, |command| {
        let command = logging(command, &log, scratch);
        if verbose {
            command.stderr_capture()
        } else {
            command
        }
    })?;
    let log = fs::read(log)?;
    report(without_jobs(&output.stderr, &log));
    clean_database_entry(&call.args)?;
    Ok(Listing {
        status: output.status,
        jobs: entries(&log).filter_map(parse).collect(),
        verbose,
    })
}

/// Makes the driver log each job to `log` before it runs it.
pub fn logging(driver: duct::Expression, log: &Path, scratch: &Path) -> duct::Expression {
    (driver.env("CC_PRINT_OPTIONS", "1"))
        .env("CC_PRINT_OPTIONS_FILE", log)
        .env("TMPDIR", scratch)
}

/// Cuts the first entry of the log out of `text`, once all of it is there.
pub fn take_entry(text: &mut Vec<u8>) -> Option<Vec<u8>> {
    let heading = memmem::find(text, LOG_HEADING)?;
    let start = heading + LOG_HEADING.len();
    let (mut is_quoted, mut is_escaped, mut has_words) = (false, false, false);
    let length = text[start..].iter().position(|&byte| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        has_words |= is_quoted;
        byte == b'\n' && has_words && !is_quoted
    })?;
    Some(
        text.drain(heading..=start + length)
            .skip(LOG_HEADING.len())
            .collect(),
    )
}

fn entries(log: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts: Vec<usize> = memmem::find_iter(log, LOG_HEADING).collect();
    (0..starts.len()).map(move |i| {
        let end = starts.get(i + 1).copied().unwrap_or(log.len());
        &log[starts[i] + LOG_HEADING.len()..end]
    })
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
            let recorded = without(job.args[i].as_bytes(), format!(" {DRIVER_ONLY}").as_bytes());
            job.args[i] = OsString::from_vec(recorded);
        }
    }
    Some(job)
}

/// Under `-v` the driver lists its jobs in another quoting than when it runs them.
fn without_jobs(stderr: &[u8], log: &[u8]) -> Vec<u8> {
    entries(log).fold(stderr.to_vec(), |text, entry| without(&text, entry))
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
