//! Links through clang's own link line, with lld wherever it gives the same answer.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::Result;

use super::session::Session;
use super::{explain, prescan};
use crate::toolchain::process::CommandLine;
use crate::toolchain::{Llvm, Tool, report};

/// Makes lld accept what GNU ld accepts, and speak up about archives in an order that GNU ld
/// rejects.
const LIKE_GNU_LD: [&str; 4] = [
    "--undefined-version",
    "-z",
    "nostart-stop-gc",
    "--warn-backrefs",
];

pub struct Link {
    /// The link as clang would run it.
    pub job: CommandLine,
    /// The same link with lld, to try first.
    pub lld: Option<CommandLine>,
}

impl Link {
    pub fn plan(job: CommandLine, call: &CommandLine, llvm: &Llvm) -> Result<Self> {
        let is_default = prescan::find(&call.args, "-fuse-ld= --ld-path=").is_none()
            && job.args.iter().any(|arg| arg == "elf_x86_64")
            && is_system_linker(&job.program);
        let lld = is_default.then(|| llvm.tool(Tool::Lld)).transpose()?;
        Ok(Self {
            lld: lld.map(|lld| CommandLine::new(lld, LIKE_GNU_LD).with(&job.args)),
            job,
        })
    }

    pub fn explain(&self) -> Result<()> {
        let Some(lld) = &self.lld else {
            return explain::command("link with the linker that the options choose", &self.job);
        };
        explain::command("link with lld", lld)?;
        explain::command("only if lld fails or warns, link as clang would", &self.job)
    }

    /// If lld has anything to say, clang's own linker repeats the link and its verdict stands. So
    /// lld fails no link that clang passes, and the diagnostics are clang's.
    pub fn run(&self, session: &Session) -> Result<ExitStatus> {
        if let Some(lld) = &self.lld {
            let output = session.run(lld)?;
            let crashed = output.status.code().is_none();
            if crashed || (output.status.success() && output.stderr.is_empty()) {
                report(&output.stderr);
                _ = io::stdout().write_all(&output.stdout);
                return Ok(output.status);
            }
        }
        Ok(session.run_with(&self.job, |command| command)?.status)
    }
}

/// Not a linker that `-B` or a cross toolchain supplied.
fn is_system_linker(program: &Path) -> bool {
    let folder = program
        .parent()
        .and_then(|folder| folder.canonicalize().ok());
    folder.is_some_and(|folder| folder == Path::new("/usr/bin") || folder == Path::new("/bin"))
        && program.as_os_str().as_bytes().ends_with(b"ld")
}
