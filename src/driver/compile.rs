//! One compile: the front end and optimiser of clang or flang, the passes, and a back end.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::cc1::{Cc1, Product};
use super::head_start::HeadStart;
use super::plan::Compile;
use super::{back_end, mending};
use crate::codegen::{Backend, CodegenInput};
use crate::ir::Module;
use crate::passes::{Changed, ExtensionPoint};
use crate::toolchain::output::StagedOutput;
use crate::toolchain::process::CommandLine;
use crate::toolchain::report;
use crate::toolchain::session::Session;
use crate::toolchain::workers::has_idle_core;

/// A front end that takes this long is likely to give a module that is split in two.
const LONG_FRONT_END: Duration = Duration::from_millis(50);

/// Runs `compile`. If it `is_last`, the process is about to exit and need not free its memory.
pub fn run(
    compile: &Compile,
    head_start: Option<HeadStart>,
    is_last: bool,
    session: &Session,
) -> Result<ExitStatus> {
    // If the back end is clang, the front end's run would take its waiting process, unless that run
    // has started already.
    if let Some((backend, obstacle)) = &compile.backend
        && (obstacle.is_none() || head_start.is_some())
    {
        backend.prepare(session, 1);
        let is_long = |started: &HeadStart| started.outlasts(LONG_FRONT_END);
        if backend.reason_to_stay_whole().is_none()
            && head_start.as_ref().is_some_and(is_long)
            && has_idle_core()
        {
            backend.prepare(session, 2);
        }
    }
    let mut run = Run {
        compile,
        job: compile.cc1.clone(),
        head_start,
        is_last,
        session,
        folder: tempfile::tempdir_in(session.scratch())?,
        stdin: None,
        diagnostics: Vec::new(),
    };
    let outcome = run.run();
    report(&run.diagnostics);
    match outcome {
        Ok(()) => Ok(ExitStatus::default()),
        Err(error) => error.downcast().map(|Failed(status)| status),
    }
}

/// A tool failed, and has said why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Failed(ExitStatus);

fn check(status: ExitStatus) -> Result<()> {
    if status.success() {
        Ok(())
    } else {
        Err(Failed(status).into())
    }
}

struct Run<'a> {
    compile: &'a Compile,
    /// The compile's job, with copies in place of the files that can be read only once.
    job: Cc1,
    session: &'a Session,
    head_start: Option<HeadStart>,
    is_last: bool,
    folder: tempfile::TempDir,
    /// A copy of source from standard input.
    stdin: Option<PathBuf>,
    /// Held back, since a plain run may yet have to give them all.
    diagnostics: Vec<u8>,
}

impl Run<'_> {
    fn run(&mut self) -> Result<()> {
        let compile = self.compile;
        self.copy_pipes().context("cannot keep the input")?;
        let job = self.job.clone();
        let mut ir = self.emit_ir("front", |form, ir| compile.front_end(&job, form, ir))?;
        if compile.has_early_passes() {
            let (module, changed) = self.apply(ExtensionPoint::Early, &ir)?;
            if changed != Changed::No {
                fs::write(&ir, module.to_bitcode(compile.use_list_order))
                    .with_context(|| format!("cannot write {}", ir.display()))?;
            }
            module.release();
            let input = ir;
            ir = self.emit_ir("optimised", |form, ir| compile.optimiser(&input, form, ir))?;
        }
        if job.wants_reports() {
            self.run_plainly(&self.temporary("unmarked"))?;
        }

        let bytes = match &compile.backend {
            Some((backend, _)) => self.generate(backend, &ir)?,
            // Only the front end writes the summary that the linker needs.
            None if compile.is_finished_by_link => fs::read(&ir)?,
            None => {
                let (module, _) = self.apply(ExtensionPoint::Late, &ir)?;
                match compile.product {
                    Product::TextIr => module.to_text(),
                    _ => module.to_bitcode(compile.use_list_order),
                }
            }
        };
        let written = StagedOutput::replacing(&compile.output)
            .and_then(|mut output| output.write_all(&bytes).and_then(|()| output.commit()));
        written.or_else(|error| self.explain_bad_output(error))
    }

    fn temporary(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Copies the inputs that can be read only once, since the front end may have to run twice.
    fn copy_pipes(&mut self) -> io::Result<()> {
        let is_pipe = |name: &OsStr| {
            let kind = fs::metadata(name).map(|found| found.file_type());
            kind.is_ok_and(|kind| kind.is_fifo() || kind.is_socket())
        };
        for (index, name) in self.compile.cc1.named_inputs().enumerate() {
            let copy = self.temporary(&format!("input{index}"));
            if name == "-" || name == "/dev/stdin" {
                io::copy(&mut io::stdin(), &mut File::create(&copy)?)?;
                self.stdin = Some(copy);
            } else if is_pipe(name) {
                io::copy(&mut File::open(name)?, &mut File::create(&copy)?)?;
                self.job.read_from(name, &copy);
            }
        }
        Ok(())
    }

    fn run_front_end(&self, line: &CommandLine) -> Result<Output> {
        match &self.stdin {
            Some(copy) => self.session.capture(line, false, |it| it.stdin_path(copy)),
            None => self.session.run(line),
        }
    }

    fn emit_ir(
        &mut self,
        name: &str,
        line: impl Fn(Product, &Path) -> CommandLine,
    ) -> Result<PathBuf> {
        let ir = self.temporary(name);
        let mut output = match self
            .head_start
            .take()
            .and_then(|started| started.finish(&ir))
        {
            Some(output) => output,
            None => self.run_front_end(&line(Product::Bitcode, &ir))?,
        };
        // Writing bitcode parses file-scope asm, but without the include paths and the syntax.
        if !output.status.success()
            && memchr::memmem::find(&output.stderr, b"<inline asm>").is_some()
        {
            output = self.run_front_end(&line(Product::TextIr, &ir))?;
        }
        self.diagnostics.extend(output.stderr);
        check(output.status).map(|()| ir)
    }

    /// Runs the passes of `point` on `input`.
    fn apply(&self, point: ExtensionPoint, input: &Path) -> Result<(Module, Changed)> {
        let bytes = fs::read(input).context("the front end wrote no IR")?;
        let mut module = Module::parse(&bytes, "the front end's IR")?;
        let mut changed = Changed::No;
        if module.complete_interrupt_frames() {
            changed = Changed::Yes;
        }
        if self.compile.marks {
            changed = changed.max(mending::name_source(&module, &self.compile.cc1));
        }
        changed = changed.max(self.compile.pipeline.run(point, &mut module)?);
        Ok((module, changed))
    }

    /// Runs the late passes on `ir`, and returns the object or the assembly.
    fn generate(&mut self, backend: &Backend, ir: &Path) -> Result<Vec<u8>> {
        let (compile, session) = (self.compile, self.session);
        let (module, changed) = self.apply(ExtensionPoint::Late, ir)?;
        let changed = changed.max(mending::spread_features(&module, &compile.cc1));
        let unchanged = (changed == Changed::No).then_some(ir);
        let mut input = CodegenInput::new(module, unchanged, compile.use_list_order, session)?;
        let code = self.temporary("code");
        let generated = backend.run(&mut input, &code, session)?;
        if compile.tells_parts {
            report(match &generated.parts {
                Ok(count) => format!("pimcc: code was generated in {count} parts\n"),
                Err(reason) => format!("pimcc: code was generated whole, as {reason:#}\n"),
            });
        }
        let mut result = generated.output;
        let has_crashed = result.status.code().is_none();
        if !has_crashed && (!result.status.success() || !result.stderr.is_empty()) {
            self.run_plainly(&self.temporary("unmarked"))?;
            if !back_end::needs_llc(&compile.cc1, compile.marks) {
                let quiet = back_end::quiet(&compile.cc1, compile.product);
                result = quiet.run(&mut input, &code, session)?.output;
            }
        }
        if !result.status.success() {
            self.diagnostics.extend(result.stderr);
            let source = compile.cc1.input().unwrap_or_default().display();
            bail!("code generation for {source} failed ({})", result.status);
        }
        if self.is_last {
            input.abandon();
        }
        Ok(fs::read(code)?)
    }

    /// Runs the job as it is without pimcc. Only such a run gives the back end's diagnostics their
    /// usual wording and source locations. Its diagnostics replace all others.
    fn run_plainly(&mut self, output: &Path) -> Result<()> {
        let output = (self.session).capture(&self.job.redirected(output), true, |command| {
            (self.stdin.as_ref())
                .map_or_else(|| command.stdin_null(), |copy| command.stdin_path(copy))
        })?;
        self.diagnostics = output.stderr;
        check(output.status)
    }

    fn explain_bad_output(&mut self, error: io::Error) -> Result<()> {
        use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
        let output = &self.compile.output;
        if matches!(
            error.kind(),
            NotFound | NotADirectory | IsADirectory | PermissionDenied
        ) {
            self.run_plainly(output)?;
        }
        Err(error).with_context(|| format!("cannot write {}", output.display()))
    }
}
