//! One compile: clang's front end and optimiser, the passes, and a back end.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::sync::OnceLock;
use std::{io, panic, thread};

use anyhow::{Context, Result, bail};

use super::cc1::Product;
use super::halves::Halves;
use super::head_start::HeadStart;
use super::output::StagedOutput;
use super::plan::Compile;
use crate::ir::{Module, UseListOrder};
use crate::passes::{Changed, ExtensionPoint};
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;
use crate::toolchain::{Llvm, Tool, report};

impl Compile {
    fn use_list_order(&self) -> UseListOrder {
        if self.marks {
            UseListOrder::Drop
        } else {
            UseListOrder::Keep
        }
    }

    fn keeping_order(&self, line: CommandLine) -> CommandLine {
        line.with((self.use_list_order() == UseListOrder::Keep).then_some("-emit-llvm-uselists"))
    }

    /// Takes the source to IR, which is optimised unless early passes come first.
    pub fn front_end(&self, form: Product, ir: &Path) -> CommandLine {
        let line = self.keeping_order(self.cc1.producing(form, ir));
        line.with(self.has_early_passes().then_some("-disable-llvm-passes"))
    }

    /// Optimises the IR after early passes.
    pub fn optimiser(&self, input: &Path, form: Product, ir: &Path) -> CommandLine {
        self.keeping_order(self.cc1.optimising(input, form, ir))
    }

    /// Takes the finished IR to the product.
    pub fn back_end(&self, llvm: &Llvm, ir: &Path, output: &Path) -> Result<CommandLine> {
        let Ok(flags) = &self.llc_flags else {
            return Ok(self.cc1.generating(ir, self.product, output));
        };
        let kind = if self.product == Product::Object {
            "-filetype=obj"
        } else {
            "-filetype=asm"
        };
        let line = CommandLine::new(llvm.tool(Tool::Llc)?, flags).with([kind, "-o"]);
        Ok(line.with([output, ir]))
    }

    pub fn run(mut self, session: &Session) -> Result<ExitStatus> {
        let head_start = self.head_start.take();
        // A prepared clang would be taken for the front end.
        match (&self.llc_flags, &head_start) {
            _ if self.product.is_ir() => {}
            (Ok(_), _) => session.prepare(Tool::Llc),
            (Err(_), Some(_)) => session.prepare(Tool::Clang),
            (Err(_), None) => {}
        }
        let mut run = Run {
            compile: &self,
            head_start,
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
    session: &'a Session,
    head_start: Option<HeadStart>,
    folder: tempfile::TempDir,
    /// A copy of source from standard input, which clang may have to read twice.
    stdin: Option<PathBuf>,
    /// Held back, since plain clang may yet have to give them all.
    diagnostics: Vec<u8>,
}

impl Run<'_> {
    fn run(&mut self) -> Result<()> {
        let compile = self.compile;
        if compile
            .cc1
            .input()
            .is_some_and(|input| input == "-" || input == "/dev/stdin")
        {
            let copy = self.temporary("stdin");
            io::copy(&mut io::stdin(), &mut File::create(&copy)?)
                .context("cannot keep the input")?;
            self.stdin = Some(copy);
        }
        let mut ir = self.emit_ir("front", |form, ir| compile.front_end(form, ir))?;
        if compile.has_early_passes() {
            let (module, changed) = self.apply(ExtensionPoint::Early, &ir)?;
            self.save(&module, changed, &ir)?;
            module.release();
            let input = ir;
            ir = self.emit_ir("optimised", |form, ir| match compile.is_finished_by_link {
                true => compile.cc1.optimising(&input, compile.product, ir),
                false => compile.optimiser(&input, form, ir),
            })?;
        }
        if compile.cc1.wants_reports() {
            self.let_clang_speak()?;
        }

        let cannot_write = || format!("cannot write {}", compile.output.display());
        let output = StagedOutput::new(&compile.output, self.session.scratch())
            .with_context(cannot_write)?;
        if compile.is_finished_by_link {
            // Only clang writes the summary that the linker needs.
            fs::write(output.path(), fs::read(&ir)?).with_context(cannot_write)?;
        } else if compile.product.is_ir() {
            let (module, _) = self.apply(ExtensionPoint::Late, &ir)?;
            let bytes = match compile.product {
                Product::TextIr => module.to_text(),
                _ => module.to_bitcode(compile.use_list_order()),
            };
            fs::write(output.path(), bytes).with_context(cannot_write)?;
        } else {
            self.generate(ir, output.path())?;
        }
        output
            .commit()
            .or_else(|error| self.explain_bad_output(error))
    }

    fn temporary(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn run_clang(&self, line: &CommandLine) -> Result<Output> {
        match &self.stdin {
            Some(copy) => self
                .session
                .run_with(line, |it| it.stdin_path(copy).stderr_capture()),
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
            None => self.run_clang(&line(Product::Bitcode, &ir))?,
        };
        // Writing bitcode parses file-scope asm, but without the include paths and the syntax.
        if !output.status.success()
            && memchr::memmem::find(&output.stderr, b"<inline asm>").is_some()
        {
            output = self.run_clang(&line(Product::TextIr, &ir))?;
        }
        self.diagnostics.extend(output.stderr);
        check(output.status).map(|()| ir)
    }

    /// Runs the passes of `point` on `input`.
    fn apply(&self, point: ExtensionPoint, input: &Path) -> Result<(Module, Changed)> {
        let mut module = read(input)?;
        let changed = self.compile.pipeline.run(point, &mut module)?;
        Ok((module, changed))
    }

    /// Brings `file`, from which `module` was read, up to date.
    fn save(&self, module: &Module, changed: Changed, file: &Path) -> Result<()> {
        if changed == Changed::No {
            return Ok(());
        }
        fs::write(file, module.to_bitcode(self.compile.use_list_order()))
            .with_context(|| format!("cannot write {}", file.display()))
    }

    /// Runs the late passes on `ir`, and takes it to the product.
    fn generate(&mut self, ir: PathBuf, output: &Path) -> Result<()> {
        let (module, changed) = self.apply(ExtensionPoint::Late, &ir)?;
        let Some(halves) = Halves::write(&module, self.compile, self.folder.path())? else {
            self.save(&module, changed, &ir)?;
            return self.run_back_end(module, &[(ir, output.to_owned())]);
        };
        let parts: Vec<_> = halves
            .ir
            .clone()
            .into_iter()
            .zip(halves.objects())
            .collect();
        self.run_back_end(module, &parts)?;
        halves.join(output, self.session)
    }

    /// Takes each part's IR to its output. `module` is no longer needed.
    fn run_back_end(&mut self, module: Module, parts: &[(PathBuf, PathBuf)]) -> Result<()> {
        let (compile, session) = (self.compile, self.session);
        let trouble = OnceLock::new();
        let generate = |(ir, output): &(PathBuf, PathBuf)| {
            let result = session.run(&compile.back_end(&session.llvm, ir, output)?)?;
            if !(result.status.success() && result.stderr.is_empty()) {
                _ = trouble.set(result);
            }
            Ok(())
        };
        thread::scope(|scope| {
            let running = scope.spawn(|| session.workers.for_each(parts, None, generate));
            // Freeing a large module takes long, and the back end need not wait for it.
            module.release();
            running
                .join()
                .unwrap_or_else(|panic| panic::resume_unwind(panic))
        })?;
        match trouble.into_inner() {
            None => Ok(()),
            Some(crash) if crash.status.code().is_none() => self.check_back_end(crash),
            Some(_) => {
                self.let_clang_speak()?;
                parts.iter().try_for_each(|(ir, output)| {
                    let quiet = compile
                        .cc1
                        .generating(ir, compile.product, output)
                        .with(["-w"]);
                    self.check_back_end(session.run(&quiet)?)
                })
            }
        }
    }

    fn check_back_end(&mut self, result: Output) -> Result<()> {
        if !result.status.success() {
            self.diagnostics.extend(result.stderr);
            let input = self.compile.cc1.input().unwrap_or_default().display();
            bail!("code generation for {input} failed ({})", result.status);
        }
        Ok(())
    }

    /// Only a whole run of clang words the back end's diagnostics as clang does, with places in
    /// the source. Its diagnostics replace all others, and its output is thrown away.
    fn let_clang_speak(&mut self) -> Result<()> {
        self.run_whole(&self.temporary("unmarked"))
    }

    fn run_whole(&mut self, output: &Path) -> Result<()> {
        let output = self
            .session
            .run_with(&self.compile.cc1.redirected(output), |command| {
                let command = command.stderr_capture().stdout_null();
                self.stdin
                    .as_ref()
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
            self.run_whole(output)?;
        }
        Err(error).with_context(|| format!("cannot write {}", output.display()))
    }
}

fn read(ir: &Path) -> Result<Module> {
    let bytes = fs::read(ir).context("clang wrote no IR")?;
    Module::parse(&bytes, "clang's IR")
}
