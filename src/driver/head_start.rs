//! Saves a start of clang on the commonest call, `-c` on one file.
//!
//! Asking the driver for its jobs and then running one loads LLVM twice. Here the driver runs the
//! front end in its own process, as it does without pimcc, and writes IR to a temporary file. It
//! logs that job first. Unless the job is the very one that the plan wants, the run is stopped and
//! the call takes the general way.

use std::ffi::OsString;
use std::io::{PipeReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::time::{Duration, Instant};
use std::{env, fs};

use memchr::memmem;
use rustix::event::{PollFd, PollFlags, poll};

use super::cc1::{Cc1, Product};
use super::plan::{Request, Step, Work};
use super::{jobs, messages, prescan};
use crate::toolchain::output::StagedOutput;
use crate::toolchain::process::{Child, CommandLine};
use crate::toolchain::{Tool, report};

const EMIT_IR: &str = "-emit-llvm-bc";
/// A guess at the target of a call with `-flto`. The logged job shows whether it was right.
const USUAL_TRIPLE: &str = "x86_64-pc-linux-gnu";

/// Options with which a run leaves traces even if it is stopped: the driver writes or prints
/// something about the output, or a job writes into the user's folder.
const UNSUITABLE: [&str; 7] = [
    "-MJ",
    "-gen-cdb",
    "-v",
    "--verbose",
    "--output",
    "-save-temps",
    "--save-temps",
];

/// A front end that is already at work.
pub struct HeadStart {
    child: Child,
    stderr: PipeReader,
    diagnostics: Vec<u8>,
    ir: PathBuf,
    since: Instant,
}

impl HeadStart {
    /// The call's only step, and its running front end.
    pub fn attempt(request: &Request<'_>) -> Option<(Step, Self)> {
        let Request {
            call,
            options,
            session,
            ..
        } = request;
        let is_suitable = !options.settings.keeps_clangs_code()
            && !options.explain
            && session.streams_have_names
            && env::var_os(jobs::EDITS_VARIABLE).is_none();
        let ir = session.scratch().join("head-start.bc");
        let source = prescan::only_source(&call.args).filter(|_| is_suitable)?;
        // With `-flto`, these options store pimcc's settings in the bitcode.
        let luggage = match prescan::find(&call.args, "-flto -flto= -fno-lto") {
            Some(option) if option != "-fno-lto" => (request.luggage().ok()?)
                .front_end_options(&source.to_string_lossy(), USUAL_TRIPLE, session.scratch())
                .ok()?,
            _ => Vec::new(),
        };
        let (edits, output) = redirection(&call.args, &luggage, &ir)?;
        let (stderr, writer) = std::io::pipe().ok()?;
        let driver = call.expression(session.scratch()).ok()?;
        let command = jobs::logging(driver, Path::new("/dev/stderr"), session.scratch());
        let command = command.env(jobs::EDITS_VARIABLE, edits).stderr_file(writer);
        let child = Child::start(&command).ok()?;
        drop(command);
        if luggage.is_empty() && prescan::find(&call.args, "-mllvm").is_none() {
            session.prepare(Tool::Llc);
        }
        let mut started = Self {
            child,
            stderr,
            diagnostics: Vec::new(),
            ir,
            since: Instant::now(),
        };

        let job = restore(started.read_job()?, &luggage, &started.ir, output)?;
        let step = request.plan(job.clone());
        if !luggage.is_empty() {
            let is_bitcode = Cc1::parse(&job)?.product() == Some(Product::Bitcode);
            let mut packed = job;
            packed.args.splice(1..1, luggage);
            let is_plain = is_bitcode && matches!(step.work, Work::Unchanged(_));
            return (is_plain && step.job == packed).then_some((step, started));
        }
        let Work::Compile(compile) = &step.work else {
            return None;
        };
        let is_plain = compile.product == Product::Object
            && compile.cc1.input() == Some(source.as_os_str())
            && !compile.has_early_passes()
            && !compile.cc1.wants_reports();
        (is_plain && step.job == job).then_some((step, started))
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

    /// Waits until the front end has run for `time`, and tells whether it is still silently at work.
    pub fn outlasts(&self, time: Duration) -> bool {
        let left = time.saturating_sub(self.since.elapsed()).try_into().ok();
        poll(
            &mut [PollFd::new(&self.stderr, PollFlags::IN)],
            left.as_ref(),
        ) == Ok(0)
    }

    /// Waits for the front end, and moves its IR to `destination`. A crash gives `None`, as the
    /// driver then reports on a command that the user did not give.
    pub fn finish(mut self, destination: &Path) -> Option<Output> {
        self.stderr.read_to_end(&mut self.diagnostics).ok()?;
        let mut output = self.child.finish().ok()?;
        output.stderr = self.diagnostics;
        match output.status.code()? {
            0 => fs::rename(self.ir, destination).ok().map(|()| output),
            1 => Some(output),
            _ => None,
        }
    }

    /// Finishes a compile with `-flto`, whose bitcode is its `output`. After `None` the job must
    /// run again, and say what is wrong.
    pub fn deliver(self, output: &Path) -> Option<ExitStatus> {
        let ir = self.ir.clone();
        let result = self.finish(&ir)?;
        if result.status.success() {
            let mut staged = StagedOutput::replacing(output).ok()?;
            staged.write_all(&fs::read(ir).ok()?).ok()?;
            staged.commit().ok()?;
        }
        report(&result.stderr);
        Some(result.status)
    }
}

/// The edits that send the output of a call to `ir`, and the output that the call had. They
/// also give the front end the options in `luggage`, which `-flto` needs.
fn redirection(args: &[OsString], luggage: &[OsString], ir: &Path) -> Option<(OsString, PathBuf)> {
    // A run that is stopped must not have used up a pipe.
    let is_unsuitable = |arg: &OsString| {
        let starts = |prefix: &str| arg.as_bytes().starts_with(prefix.as_bytes());
        arg == "-"
            || (starts("-o") && arg != "-o")
            || UNSUITABLE.into_iter().any(starts)
            || (!starts("-") && fs::metadata(arg).is_ok_and(|it| it.file_type().is_fifo()))
    };
    let source = prescan::only_source(args).filter(|_| !args.iter().any(is_unsuitable))?;
    prescan::find(args, "-c")?;
    let output = match prescan::position(args, "-o") {
        Some(option) => PathBuf::from(args.get(option + 1)?),
        None => PathBuf::from(source.file_name()?).with_extension("o"),
    };

    let mut added = CommandLine::new(
        "",
        luggage
            .iter()
            .flat_map(|word| ["-Xclang".into(), word.clone()]),
    );
    added = added.with(["-Xclang", EMIT_IR, "-o"]).with([ir]);
    added = added.with(messages::wants_colour(args).then_some("-fcolor-diagnostics"));
    // The driver would name the depfile and its target after the temporary file.
    if prescan::find(args, "-MD -MMD").is_some() {
        let lacks = |option: &[u8]| !args.iter().any(|arg| arg.as_bytes().starts_with(option));
        if lacks(b"-MT") && lacks(b"-MQ") {
            added = added.with(["-MQ"]).with([&output]);
        }
        if lacks(b"-MF") && output.extension().is_some() {
            added = added.with(["-MF"]).with([output.with_extension("d")]);
        }
    }
    // `X-o` removes every `-o` with its value, and `^` puts a word first. Spaces separate the edits.
    let outputs = args.iter().filter(|arg| *arg == "-o").count();
    let are_exact = outputs == usize::from(prescan::position(args, "-o").is_some())
        && !added
            .args
            .iter()
            .any(|word| word.is_empty() || word.as_bytes().contains(&b' '));
    let mut edits = OsString::from("# X-o");
    for word in added.args.iter().rev() {
        edits.extend([" ^".as_ref(), word.as_os_str()]);
    }
    are_exact.then_some((edits, output))
}

/// The job that the user's own call stands for, unless the temporary file has left other traces.
fn restore(
    mut job: CommandLine,
    luggage: &[OsString],
    ir: &Path,
    output: PathBuf,
) -> Option<CommandLine> {
    let action = job.args.iter().rposition(|arg| arg == EMIT_IR)?;
    let start = job.args[..action].strip_suffix(luggage)?.len();
    job.args.drain(start..=action);
    let place = job.args.iter().rposition(|arg| arg == ir)?;
    job.args[place] = output.into();
    let folder = ir.parent()?.file_name()?.as_bytes();
    let has_traces = job
        .args
        .iter()
        .any(|arg| memmem::find(arg.as_bytes(), folder).is_some());
    (place > 0 && job.args[place - 1] == "-o" && !has_traces).then_some(job)
}
