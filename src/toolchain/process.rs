//! Running tools, with their status and signals intact.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::interrupt::{self, Guard};
use super::response;

/// Well below what the kernel accepts for one argument, and for all of them.
const MAX_ARGUMENT_BYTES: usize = 100_000;

/// A program and its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandLine {
    /// The program's path.
    pub program: PathBuf,
    /// The arguments, without the program's name.
    pub args: Vec<OsString>,
}

impl CommandLine {
    /// A command line from anything that converts to arguments.
    pub fn new<A: Into<OsString>>(
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item = A>,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
        }
    }

    /// This line with more arguments.
    pub fn with<A: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        (self.args).extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Whether the arguments must go through a response file.
    pub fn is_too_long(&self) -> bool {
        self.args.iter().map(|arg| arg.len() + 9).sum::<usize>() > MAX_ARGUMENT_BYTES
    }

    /// The line as a command to run. A long one goes through a response file in `scratch`.
    pub fn expression(&self, scratch: &Path) -> Result<duct::Expression> {
        if !self.is_too_long() {
            return Ok(command(&self.program, self.args.clone()));
        }
        let (mut file, path) = tempfile::NamedTempFile::new_in(scratch)?.keep()?;
        file.write_all(&response::join(&self.args))?;
        let mut arg = OsString::from("@");
        arg.push(path);
        Ok(command(&self.program, vec![arg]))
    }

    /// The line as `clang -v` prints it, which is the form that CMake and libtool parse.
    pub fn printed(&self) -> Vec<u8> {
        let mut text = vec![b' '];
        response::push_quoted(&mut text, self.program.as_os_str());
        for arg in &self.args {
            text.push(b' ');
            if arg.as_bytes().iter().any(|byte| b" \"\\$".contains(byte)) {
                response::push_quoted(&mut text, arg);
            } else {
                text.extend(arg.as_bytes());
            }
        }
        text.push(b'\n');
        text
    }
}

/// LLVM makes many small allocations in a heap that grows fast. Huge pages, larger steps and a
/// deeper cache take about 4% off a compile. The user's own choices come last, and win.
fn command(program: &Path, args: Vec<OsString>) -> duct::Expression {
    let mut tunables = OsString::from(
        "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=8388608:glibc.malloc.tcache_count=1000:\
         glibc.malloc.mxfast=0:glibc.malloc.mmap_threshold=33554432:\
         glibc.malloc.trim_threshold=268435456",
    );
    if let Some(own) = std::env::var_os("GLIBC_TUNABLES") {
        tunables.extend([":".into(), own]);
    }
    (duct::cmd(program.as_os_str(), args).unchecked()).env("GLIBC_TUNABLES", tunables)
}

/// A running tool. It is stopped when dropped, or when pimcc is interrupted.
pub struct Child {
    handle: Arc<duct::Handle>,
    _guard: Guard,
}

impl Child {
    /// Starts `command`.
    pub fn start(command: &duct::Expression) -> io::Result<Self> {
        let handle = Arc::new(command.start()?);
        let _guard = Guard::child(handle.clone());
        Ok(Self { handle, _guard })
    }

    /// Waits for the tool, and returns its status and whatever was captured.
    pub fn finish(self) -> io::Result<Output> {
        let output = self.handle.wait()?.clone();
        if let Some(signal) = output.status.signal() {
            interrupt::follow_child(signal);
        }
        Ok(output)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.handle.kill();
    }
}

/// Runs `line` to its end, with `setup` applied to it: redirections and variables.
pub fn run(
    line: &CommandLine,
    scratch: &Path,
    setup: impl FnOnce(duct::Expression) -> duct::Expression,
) -> Result<Output> {
    let command = setup(line.expression(scratch)?);
    (Child::start(&command).and_then(Child::finish))
        .with_context(|| format!("cannot run {}", line.program.display()))
}

/// An LLVM tool that was started before its arguments are known. Loading LLVM takes longer than
/// compiling a small file, so it loads while other work runs and then waits for a response file
/// on its standard input.
pub struct Standby {
    // Declared first, so that an unused tool is stopped before it sees the end of its input.
    child: Child,
    arguments: PipeWriter,
    start: CommandLine,
}

impl Standby {
    /// Starts the tool with the arguments that are known already.
    pub fn start(
        start: CommandLine,
        setup: impl FnOnce(duct::Expression) -> duct::Expression,
    ) -> io::Result<Self> {
        let (stdin, arguments) = io::pipe()?;
        let args = start.clone().with(["@/dev/stdin"]).args;
        let command = command(&start.program, args);
        Ok(Self {
            child: Child::start(&setup(command.stdin_file(stdin)))?,
            arguments,
            start,
        })
    }

    /// Whether this tool can stand in for `line`. It has no standard input left to give, and a
    /// response file cannot hold an empty argument.
    pub fn fits(&self, line: &CommandLine) -> bool {
        let is_plain = |arg: &OsString| {
            let arg = arg.as_bytes();
            let has = |part: &[u8]| memchr::memmem::find(arg, part).is_some();
            !(arg.is_empty() || arg == b"-" || has(b"/dev/stdin") || has(b"/fd/0"))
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
        self.child.finish()
    }
}
