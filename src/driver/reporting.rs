//! What the driver tells about the jobs that it runs: `-v`, `CC_PRINT_OPTIONS` and
//! `-fproc-stat-report`. pimcc runs the jobs in its place, so it must tell the same.

use std::env;
use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{messages, prescan};
use crate::toolchain::process::CommandLine;
use crate::toolchain::usage::Usage;
use crate::toolchain::{Tool, report, response};

pub const LOG_VARIABLE: &str = "CC_PRINT_OPTIONS";
pub const LOG_FILE_VARIABLE: &str = "CC_PRINT_OPTIONS_FILE";
pub const LOG_HEADING: &str = "[Logging clang options]\n";

/// A file to add to, or else a standard stream.
type Destination = Option<PathBuf>;

/// The reports that a call asks for.
pub struct Reports {
    pub verbose: bool,
    log: Option<Destination>,
    statistics: Option<Destination>,
}

impl Reports {
    pub fn of(driver: Tool, call: &CommandLine) -> Self {
        let variable = |switch: &str, file: &str| {
            let file = env::var_os(file).filter(|file| !file.is_empty());
            let is_on = driver != Tool::Flang && env::var_os(switch).is_some();
            is_on.then(|| file.map(PathBuf::from))
        };
        let mut statistics = variable("CC_PRINT_PROC_STAT", "CC_PRINT_PROC_STAT_FILE");
        if prescan::find(&call.args, "-fproc-stat-report").is_some() {
            statistics.get_or_insert(None);
        }
        if let Some(option) = prescan::find(&call.args, "-fproc-stat-report=") {
            let file = option.as_bytes().splitn(2, |&byte| byte == b'=').nth(1);
            statistics = Some(
                file.filter(|it| !it.is_empty())
                    .map(|it| OsStr::from_bytes(it).into()),
            );
        }
        Self {
            verbose: false,
            log: variable(LOG_VARIABLE, LOG_FILE_VARIABLE),
            statistics,
        }
    }

    pub fn are_wanted(&self) -> bool {
        self.log.is_some() || self.statistics.is_some()
    }

    /// Whether clang's driver would run `job` in its own process.
    pub fn is_in_process(&self, job: &CommandLine, is_only_job: bool) -> bool {
        is_only_job && self.statistics.is_none() && messages::tool_name(job).starts_with("clang")
    }

    /// Tells that `job` is about to run.
    pub fn announce(&self, job: &CommandLine, is_in_process: bool) -> Result<()> {
        let place = if is_in_process {
            messages::IN_PROCESS
        } else {
            ""
        };
        match &self.log {
            Some(destination) => {
                let entry = [LOG_HEADING.as_bytes(), place.as_bytes(), &job.quoted()].concat();
                match destination {
                    Some(file) => append(file, &entry)?,
                    None => report(entry),
                }
            }
            None if self.verbose => report([place.as_bytes(), &job.printed()].concat()),
            None => {}
        }
        Ok(())
    }

    /// Tells what `job` has used since `before`. That includes pimcc's passes and the back end.
    pub fn account(&self, job: &CommandLine, output: Option<&Path>, before: Usage) -> Result<()> {
        let Some(destination) = &self.statistics else {
            return Ok(());
        };
        let now = Usage::now();
        let (total, user) = (now.total - before.total, now.user - before.user);
        let tool = job.program.file_name().unwrap_or_default();
        let output = output.unwrap_or(Path::new(""));
        let Some(file) = destination else {
            let [total, user] = [total, user].map(|time| time.as_secs_f64() * 1e3);
            let (tool, output, peak) = (tool.display(), output.display(), now.peak_kib);
            let line = format!(
                "{tool}: output={output}, total={total:.3} ms, user={user:.3} ms, mem={peak} Kb\n"
            );
            return Ok(io::stdout().write_all(line.as_bytes())?);
        };
        let mut row = Vec::new();
        for name in [tool, output.as_os_str()] {
            response::push_quoted(&mut row, name);
            row.push(b',');
        }
        writeln!(
            row,
            "{},{},{}",
            total.as_micros(),
            user.as_micros(),
            now.peak_kib
        )?;
        append(file, &row)
    }
}

/// Adds `text` in one write, since parallel compiles share the file.
fn append(file: &Path, text: &[u8]) -> Result<()> {
    (OpenOptions::new().create(true).append(true).open(file))
        .and_then(|mut file| file.write_all(text))
        .with_context(|| format!("cannot write {}", file.display()))
}
