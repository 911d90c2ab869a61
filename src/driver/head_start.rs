//! Saves a start of clang on the commonest call, `-c` on one file.
//!
//! Asking the driver for its jobs and then running one loads LLVM twice. Here the driver runs the
//! front end in its own process, as it does without pimcc, and writes IR to a temporary file. It
//! logs that job first. Unless the job is the very one that the plan wants, the run is stopped and
//! the call takes the general way.

use std::ffi::{OsStr, OsString};
use std::io::{PipeReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Output;

use memchr::memmem;

use super::cc1::Product;
use super::plan::{Request, Step, Work};
use super::{jobs, messages, prescan};
use crate::marking::Marker;
use crate::toolchain::Tool;
use crate::toolchain::process::{Child, CommandLine};
use crate::toolchain::session::Session;

const EMIT_IR: &str = "-emit-llvm-bc";

/// Options with which the driver itself writes or prints something about the output, or reads
/// its standard input.
const UNSUITABLE: [&str; 6] = [
    "-MJ",
    "-gen-cdb",
    "-v",
    "--verbose",
    "--output",
    "-fproc-stat",
];

/// A front end that is already at work.
pub struct HeadStart {
    child: Child,
    stderr: PipeReader,
    diagnostics: Vec<u8>,
    ir: PathBuf,
}

impl HeadStart {
    /// The call's only step, with its front end running.
    pub fn attempt(request: &Request<'_>, session: &Session) -> Option<Step> {
        let ir = session.scratch().join("head-start.bc");
        let (line, output) = redirect(request.call, &ir).filter(|_| {
            request.options.settings.marker != Marker::None && !request.options.explain
        })?;
        let (stderr, writer) = std::io::pipe().ok()?;
        let command = jobs::logging(
            line.expression(session.scratch()).ok()?,
            Path::new("/dev/stderr"),
            session.scratch(),
        );
        let child = Child::start(&command.stderr_file(writer)).ok()?;
        drop(command);
        if !line
            .args
            .iter()
            .any(|arg| arg.as_bytes().starts_with(b"-m"))
        {
            session.prepare(Tool::Llc);
        }
        let mut started = Self {
            child,
            stderr,
            diagnostics: Vec::new(),
            ir,
        };

        let job = restore(started.read_job()?, &started.ir, output)?;
        let source = prescan::only_source(&request.call.args)?;
        let mut step = request.plan(job.clone());
        let Work::Compile(compile) = &mut step.work else {
            return None;
        };
        let is_plain = compile.product == Product::Object
            && compile.cc1.input() == Some(source.as_os_str())
            && !compile.has_early_passes()
            && !compile.cc1.wants_reports();
        compile.head_start = Some(started);
        (is_plain && step.job == job).then_some(step)
    }

    fn read_job(&mut self) -> Option<CommandLine> {
        let mut buffer = [0; 1 << 13];
        loop {
            let count = self
                .stderr
                .read(&mut buffer)
                .ok()
                .filter(|&count| count > 0)?;
            self.diagnostics.extend(&buffer[..count]);
            if let Some(entry) = jobs::take_entry(&mut self.diagnostics) {
                // The driver runs a job in its own process only if there is no other.
                return jobs::parse(entry.strip_prefix(messages::IN_PROCESS.as_bytes())?);
            }
        }
    }

    /// Waits for the front end, and moves its IR to `destination`. A crash gives `None`, as the
    /// driver then reports on a command that the user did not give.
    pub fn finish(mut self, destination: &Path) -> Option<Output> {
        self.stderr.read_to_end(&mut self.diagnostics).ok()?;
        let mut output = self.child.finish().ok()?;
        output.stderr = self.diagnostics;
        match output.status.code()? {
            0 => std::fs::rename(self.ir, destination).ok().map(|()| output),
            1 => Some(output),
            _ => None,
        }
    }
}

/// The call with its output sent to `ir`, and the output that it had.
fn redirect(call: &CommandLine, ir: &Path) -> Option<(CommandLine, PathBuf)> {
    let args = &call.args;
    let is_unsuitable = |arg: &OsString| {
        let starts = |prefix: &str| arg.as_bytes().starts_with(prefix.as_bytes());
        arg == "-" || (starts("-o") && arg != "-o") || UNSUITABLE.into_iter().any(starts)
    };
    let source = prescan::only_source(args).filter(|_| !args.iter().any(is_unsuitable))?;
    prescan::find(args, "-c")?;

    let mut rest = args.clone();
    let output = match prescan::position(args, "-o") {
        Some(option) => std::mem::replace(rest.get_mut(option + 1)?, ir.into()).into(),
        None => {
            rest.splice(0..0, ["-o".into(), ir.into()]);
            PathBuf::from(source.file_name()?).with_extension("o")
        }
    };
    let mut line = CommandLine::new(&call.program, ["-Xclang", EMIT_IR]);
    line = line.with(messages::wants_colour(args).then_some("-fcolor-diagnostics"));
    // The driver would name the depfile and its target after the temporary file.
    if prescan::find(args, "-MD -MMD").is_some() {
        let lacks = |option: &[u8]| !args.iter().any(|arg| arg.as_bytes().starts_with(option));
        if lacks(b"-MT") && lacks(b"-MQ") {
            line = line.with([OsStr::new("-MQ"), output.as_os_str()]);
        }
        if lacks(b"-MF") && output.extension().is_some() {
            line = line.with(["-MF"]).with([output.with_extension("d")]);
        }
    }
    Some((line.with(rest), output))
}

/// The job that the user's own call stands for, unless the temporary file has left other traces.
fn restore(mut job: CommandLine, ir: &Path, output: PathBuf) -> Option<CommandLine> {
    job.args
        .remove(job.args.iter().rposition(|arg| arg == EMIT_IR)?);
    let place = job.args.iter().rposition(|arg| arg == ir)?;
    job.args[place] = output.into();
    let folder = ir.parent()?.file_name()?.as_bytes();
    let has_traces = job
        .args
        .iter()
        .any(|arg| memmem::find(arg.as_bytes(), folder).is_some());
    (place > 0 && job.args[place - 1] == "-o" && !has_traces).then_some(job)
}
