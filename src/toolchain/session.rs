//! What one call owns while it runs: its temporary folder, and tools that are waiting for work.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Output;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rustix::fs::Mode;
use rustix::process::umask;
use tempfile::TempDir;

use super::interrupt::{self, Guard};
use super::locate::{Llvm, Tool};
use super::output::is_replaceable;
use super::process::{Captured, Child, CommandLine};
use super::standby::{self, Standby};
use super::workers::Workers;

/// The arguments with which a waiting lld is started, so a line must start with them to use it.
/// Without its target, lld would read its arguments twice, which a pipe does not allow.
pub const LLD_START: [&str; 2] = ["-m", "elf_x86_64"];

pub struct Session {
    pub llvm: Llvm,
    pub workers: Workers,
    /// Whether `/dev/stdin` and its like work. They do not without /proc.
    pub streams_have_names: bool,
    /// The permissions that the user's umask takes from the owner of a file.
    withheld: u32,
    standbys: Mutex<Vec<Standby>>,
    scratch: TempDir,
    _guard: Guard,
}

impl Session {
    pub fn start(llvm: Llvm) -> Result<Self> {
        let workers = Workers::inherit();
        interrupt::watch().context("cannot watch for signals")?;
        // Tools must be able to read and write each other's temporary files.
        let mask = umask(Mode::RWXG | Mode::RWXO);
        umask(mask - Mode::RWXU);
        // clang compiles one file without a temporary folder, so a bad TMPDIR must not stop us.
        let scratch = TempDir::with_prefix("pimcc-")
            .or_else(|error| TempDir::with_prefix_in(".pimcc-", ".").or(Err(error)))
            .context("cannot create a temporary folder")?;
        Ok(Self {
            llvm,
            workers,
            streams_have_names: standby::streams_have_names(),
            withheld: (mask & Mode::RWXU).bits(),
            standbys: Mutex::default(),
            _guard: Guard::path(scratch.path()),
            scratch,
        })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Gives a finished output the permissions that the user's umask allows.
    pub fn apply_umask(&self, output: &Path) {
        if self.withheld != 0
            && is_replaceable(output)
            && !output.starts_with(self.scratch())
            && let Ok(file) = fs::metadata(output)
        {
            let mode = file.permissions().mode() & !self.withheld;
            _ = fs::set_permissions(output, Permissions::from_mode(mode));
        }
    }

    /// Starts `tool` now, so that it has loaded by the time of a likely [`run`](Self::run). Any
    /// failure shows only then.
    pub fn prepare(&self, tool: Tool) {
        self.prepare_several(tool, 1);
    }

    /// Sees to it that `count` copies of `tool` are waiting.
    pub fn prepare_several(&self, tool: Tool, count: usize) {
        if !self.streams_have_names {
            return;
        }
        let path = self.llvm.bin().join(tool.name());
        let start = match tool {
            // clang's driver names the real file in its jobs.
            Tool::Clang => CommandLine::new(path.canonicalize().unwrap_or(path), ["-cc1"]),
            Tool::Flang => CommandLine::new(path, ["-fc1"]),
            Tool::Lld => CommandLine::new(path, LLD_START),
            _ => CommandLine::new(path, [""; 0]),
        };
        let mut standbys = self.standbys();
        let waiting = standbys.iter().filter(|it| it.fits(&start)).count();
        standbys.extend((waiting..count).flat_map(|_| Standby::start(start.clone())));
    }

    /// Runs `line` and captures its diagnostics. lld's stdout is captured too, since another
    /// linker may have to repeat its work.
    pub fn run(&self, line: &CommandLine) -> Result<Output> {
        let holds_stdout = line.program.ends_with(Tool::Lld.name());
        let waiting = {
            let mut standbys = self.standbys();
            let found = standbys.iter().position(|standby| standby.fits(line));
            found.map(|position| standbys.remove(position))
        };
        let Some(standby) = waiting else {
            return self.capture(line, holds_stdout, |command| command);
        };
        let mut output = standby.run(line)?;
        if !holds_stdout {
            io::stdout().write_all(&std::mem::take(&mut output.stdout))?;
        }
        Ok(output)
    }

    /// Runs `line` with `setup` applied, and captures its stderr, and its stdout if that is asked
    /// for. Unlike duct's own capture, this needs no thread.
    pub fn capture(
        &self,
        line: &CommandLine,
        with_stdout: bool,
        setup: impl FnOnce(duct::Expression) -> duct::Expression,
    ) -> Result<Output> {
        let command = setup(line.expression(self.scratch())?);
        let tool = self.start_tool(line, || Captured::start(command.clone(), with_stdout))?;
        Ok(tool.finish()?)
    }

    /// Runs `line` with `setup` applied. The tool inherits pimcc's streams, unless `setup`
    /// redirects them.
    pub fn run_with(
        &self,
        line: &CommandLine,
        setup: impl FnOnce(duct::Expression) -> duct::Expression,
    ) -> Result<Output> {
        let command = setup(line.expression(self.scratch())?);
        Ok(self.start_tool(line, || Child::start(&command))?.finish()?)
    }

    /// Calls `start`. If the limit on processes has been reached, stops the waiting tools and tries
    /// again.
    fn start_tool<T>(&self, line: &CommandLine, start: impl Fn() -> io::Result<T>) -> Result<T> {
        let started = start().or_else(|error| {
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(error);
            }
            self.standbys().drain(..).for_each(Standby::dismiss);
            start()
        });
        started.with_context(|| format!("cannot run {}", line.program.display()))
    }

    fn standbys(&self) -> MutexGuard<'_, Vec<Standby>> {
        self.standbys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
