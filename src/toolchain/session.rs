//! What one call owns while it runs: its temporary folder, and tools that are waiting for work.

use std::path::Path;
use std::process::Output;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::toolchain::interrupt::{self, Guard};
use crate::toolchain::process::{self, CommandLine, Standby};
use crate::toolchain::workers::Workers;
use crate::toolchain::{Llvm, Tool};

/// How a line must start for a prepared lld to take it. Not knowing its target, lld would read
/// its arguments twice.
pub const LLD_START: [&str; 2] = ["-m", "elf_x86_64"];

pub struct Session {
    pub llvm: Llvm,
    pub workers: Workers,
    standbys: Mutex<Vec<Standby>>,
    scratch: TempDir,
    _guard: Guard,
}

impl Session {
    pub fn start(llvm: Llvm) -> Result<Self> {
        let workers = Workers::inherit();
        interrupt::watch().context("cannot watch for signals")?;
        // clang compiles one file without a temporary folder, so a bad TMPDIR must not stop us.
        let scratch = TempDir::with_prefix("pimcc-")
            .or_else(|error| TempDir::with_prefix_in(".pimcc-", ".").or(Err(error)))
            .context("cannot create a temporary folder")?;
        Ok(Self {
            llvm,
            workers,
            standbys: Mutex::default(),
            _guard: Guard::path(scratch.path()),
            scratch,
        })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Lets `tool` load now, for a [`run`](Self::run) that is likely to come. Any failure shows
    /// then.
    pub fn prepare(&self, tool: Tool) {
        let path = self.llvm.bin().join(tool.name());
        let start = match tool {
            // clang's driver names the real file in its jobs.
            Tool::Clang => CommandLine::new(path.canonicalize().unwrap_or(path), ["-cc1"]),
            Tool::Lld => CommandLine::new(path, LLD_START),
            _ => CommandLine::new(path, [""; 0]),
        };
        let mut standbys = self.standbys();
        if !standbys.iter().any(|standby| standby.fits(&start)) {
            let setup = capture_for(&start);
            standbys.extend(Standby::start(start, setup));
        }
    }

    /// Runs `line` and captures its diagnostics.
    pub fn run(&self, line: &CommandLine) -> Result<Output> {
        let waiting = {
            let mut standbys = self.standbys();
            let found = standbys.iter().position(|standby| standby.fits(line));
            found.map(|position| standbys.swap_remove(position))
        };
        match waiting {
            Some(standby) => Ok(standby.run(line)?),
            None => self.run_with(line, capture_for(line)),
        }
    }

    /// Runs `line` with `setup` applied, on pimcc's own streams unless that says otherwise.
    pub fn run_with(
        &self,
        line: &CommandLine,
        setup: impl FnOnce(duct::Expression) -> duct::Expression,
    ) -> Result<Output> {
        process::run(line, self.scratch(), setup)
    }

    fn standbys(&self) -> MutexGuard<'_, Vec<Standby>> {
        self.standbys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// lld's stdout is held too, since another linker may have to repeat its work.
fn capture_for(line: &CommandLine) -> fn(duct::Expression) -> duct::Expression {
    if line.program.ends_with(Tool::Lld.name()) {
        |command| command.stderr_capture().stdout_capture()
    } else {
        |command| command.stderr_capture()
    }
}
