//! Running tools, with their status and signals intact.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use super::interrupt::{self, Guard};
use super::response;

/// A longer command line goes through a response file. This is well below what the kernel accepts
/// for one argument, and for all of them.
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
            return Ok(self.short_expression());
        }
        let (mut file, path) = tempfile::NamedTempFile::new_in(scratch)?.keep()?;
        file.write_all(&response::join(&self.args))?;
        let mut arg = OsString::from("@");
        arg.push(path);
        Ok(command(&self.program, vec![arg]))
    }

    /// The line as a command to run, for one that is known not to be too long.
    pub(super) fn short_expression(&self) -> duct::Expression {
        command(&self.program, self.args.clone())
    }

    /// The line as `clang -v` prints it, which is the form that CMake and libtool parse.
    pub fn printed(&self) -> Vec<u8> {
        self.print(|arg| arg.iter().any(|byte| b" \"\\$".contains(byte)))
    }

    /// The line as `clang -###` prints it, with every argument in quotes.
    pub fn quoted(&self) -> Vec<u8> {
        self.print(|_| true)
    }

    fn print(&self, needs_quotes: impl Fn(&[u8]) -> bool) -> Vec<u8> {
        let mut text = vec![b' '];
        response::push_quoted(&mut text, self.program.as_os_str());
        for arg in &self.args {
            text.push(b' ');
            if needs_quotes(arg.as_bytes()) {
                response::push_quoted(&mut text, arg);
            } else {
                text.extend(arg.as_bytes());
            }
        }
        text.push(b'\n');
        text
    }
}

/// A command with glibc's malloc tuned for LLVM, which makes many small allocations in a heap that
/// grows fast. Huge pages, larger steps and a deeper cache take about 4% off a compile. The user's
/// own tunables come last, and win.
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
        interrupt::keep_statuses();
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

/// A running tool whose messages go into pipes.
pub(super) struct Captured {
    child: Child,
    stderr: PipeReader,
    stdout: Option<PipeReader>,
}

impl Captured {
    pub fn start(command: duct::Expression, with_stdout: bool) -> io::Result<Self> {
        let (stderr, writer) = io::pipe()?;
        let mut command = command.stderr_file(writer);
        let mut stdout = None;
        if with_stdout {
            let (reader, writer) = io::pipe()?;
            (command, stdout) = (command.stdout_file(writer), Some(reader));
        }
        Ok(Self {
            child: Child::start(&command)?,
            stderr,
            stdout,
        })
    }

    /// Reads both pipes to their ends, and waits for the tool.
    pub fn finish(self) -> io::Result<Output> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let mut open = vec![(&self.stderr, &mut stderr)];
        open.extend(self.stdout.as_ref().map(|pipe| (pipe, &mut stdout)));
        let mut buffer = [0; 1 << 14];
        while !open.is_empty() {
            let mut pipes: Vec<_> = (open
                .iter()
                .map(|(pipe, _)| PollFd::new(*pipe, PollFlags::IN)))
            .collect();
            retry_on_intr(|| poll(&mut pipes, None))?;
            let ready = (pipes.iter().position(|pipe| !pipe.revents().is_empty())).unwrap_or(0);
            match retry_on_intr(|| rustix::io::read(open[ready].0, &mut buffer))? {
                0 => _ = open.remove(ready),
                count => open[ready].1.extend(&buffer[..count]),
            }
        }
        Ok(Output {
            status: self.child.finish()?.status,
            stdout,
            stderr,
        })
    }

    /// Kills the tool, and waits until it is gone.
    pub fn stop(self) {
        _ = self.child.handle.kill();
        _ = self.child.handle.wait();
    }
}
