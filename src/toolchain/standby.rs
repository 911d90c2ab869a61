//! Tools that are started before their arguments are known.
//!
//! Loading LLVM takes longer than compiling a small file. So a tool loads while other work runs,
//! and then waits for a response file on its standard input.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Output;

use super::process::{Captured, CommandLine};
use super::response;

const STDIN: &str = "/dev/stdin";

/// A waiting tool. It has none of the user's streams, since it may outlive a pimcc that is killed.
pub struct Standby {
    // Declared first, so that an unused tool is stopped before it sees the end of its input.
    tool: Captured,
    arguments: PipeWriter,
    start: CommandLine,
}

/// Whether a tool can open its standard streams by name, which needs /proc.
pub fn streams_have_names() -> bool {
    Path::new(STDIN).exists()
}

impl Standby {
    /// Starts the tool with the arguments that are known already.
    pub fn start(start: CommandLine) -> io::Result<Self> {
        let (stdin, arguments) = io::pipe()?;
        let command = start.clone().with([format!("@{STDIN}")]).short_expression();
        Ok(Self {
            tool: Captured::start(command.stdin_file(stdin), true)?,
            arguments,
            start,
        })
    }

    /// Whether this tool can run `line`. A response file cannot hold an empty argument, and the
    /// name of a standard stream would mean one of this tool's pipes.
    pub fn fits(&self, line: &CommandLine) -> bool {
        let is_plain = |arg: &OsString| {
            let arg = arg.as_bytes();
            let has = |part: &str| memchr::memmem::find(arg, part.as_bytes()).is_some();
            !(arg.is_empty() || arg == b"-" || has("/dev/std") || has("/fd/"))
        };
        line.program == self.start.program
            && line.args.starts_with(&self.start.args)
            && line.args.iter().all(is_plain)
    }

    /// Hands the tool the rest of `line`, which must fit, and waits for it.
    pub fn run(mut self, line: &CommandLine) -> io::Result<Output> {
        let rest = &line.args[self.start.args.len()..];
        // A tool that has died tells why through its status.
        _ = self.arguments.write_all(&response::join(rest));
        drop(self.arguments);
        self.tool.finish()
    }

    /// Stops the tool, and waits until it no longer counts against a limit on processes.
    pub fn dismiss(self) {
        self.tool.stop();
    }
}
