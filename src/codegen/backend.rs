//! The tool that turns IR into machine code, and its runs on a module or on the module's parts.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::{Mutex, mpsc};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;

use super::partition::{BackEndCosts, Partition};
use super::{join, safety};
use crate::ir::{Module, UseListOrder};
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;
use crate::toolchain::workers::alongside;
use crate::toolchain::{Llvm, Tool};

/// Like clang's own back end, llc need not verify the IR. It would do so twice with debug information.
const LLC_TRUSTS_INPUT: [&str; 2] = ["-disable-verify", "-disable-auto-upgrade-debug-info"];

/// A module with this many bytes of bitcode is freed while the back end runs, to save memory.
const LARGE_BITCODE: u64 = 1 << 20;

/// When a module's code is generated in parts, which can use several cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Split {
    /// When the module is large, and splitting it is known to be safe
    #[default]
    Auto,
    /// At any size, when splitting is known to be safe
    Always,
    /// Generate each module's code in one run
    Never,
}

/// A code generator with its flags.
#[derive(Clone, Debug)]
pub struct Backend {
    tool: Tool,
    /// The command, which still lacks its input and output.
    command: CommandLine,
    split: Split,
    /// Why modules must stay whole, if they must.
    whole_because: Option<String>,
    may_bind_exports: bool,
}

/// A module on its way to the back end. A second back end can have it after the first.
pub struct CodegenInput {
    module: Option<Module>,
    /// A file that holds the whole module.
    file: Option<PathBuf>,
    order: UseListOrder,
    folder: TempDir,
}

/// What came of a module.
pub struct Generated {
    /// The status and the messages of the back end.
    pub output: Output,
    /// The number of parts, or the reason why the module stayed whole.
    pub parts: Result<usize>,
}

impl Backend {
    /// llc, which writes an object.
    pub fn llc(llvm: &Llvm, flags: Vec<OsString>) -> Result<Self> {
        let unknown = safety::unknown_llc_flag(&flags);
        let whole_because = unknown.map(|flag| format!("llc has the flag {}", flag.display()));
        let command = CommandLine::new(llvm.tool(Tool::Llc)?, flags);
        let command = command.with(LLC_TRUSTS_INPUT).with(["-filetype=obj"]);
        Ok(Self {
            whole_because,
            ..Self::new(Tool::Llc, command)
        })
    }

    /// A front end's own back end. `command` lacks only its input and its output, and the caller
    /// says [why](Self::whole_because) if its options are not known to be safe in a split.
    pub fn new(tool: Tool, command: CommandLine) -> Self {
        let is_static = |arg: &OsString| arg == "static" || arg == "-relocation-model=static";
        Self {
            tool,
            may_bind_exports: !command.args.iter().any(is_static),
            command,
            split: Split::default(),
            whole_because: None,
        }
    }

    /// Makes llc write assembly.
    pub fn writing_assembly(mut self) -> Self {
        if self.tool == Tool::Llc {
            self.command.args.push("-filetype=asm".into());
        }
        self.whole_because("the output is assembly")
    }

    /// Chooses when modules are split.
    pub fn splitting(self, split: Split) -> Self {
        Self { split, ..self }
    }

    /// Keeps every module whole, for a reason that the flags do not show.
    pub fn whole_because(mut self, reason: impl Into<String>) -> Self {
        self.whole_because.get_or_insert(reason.into());
        self
    }

    /// Promises that no symbol with default visibility is `dso_local`, unless the module is PIE.
    pub fn with_interposable_exports(self) -> Self {
        Self {
            may_bind_exports: false,
            ..self
        }
    }

    /// Why every module stays whole, if that is known before any is seen.
    pub fn reason_to_stay_whole(&self) -> Option<&str> {
        let is_off = self.split == Split::Never;
        (is_off.then_some("splitting is off")).or(self.whole_because.as_deref())
    }

    /// The command that takes the IR in `input` to `output`.
    pub fn command(&self, input: &Path, output: &Path) -> CommandLine {
        self.command.clone().with(["-o"]).with([output, input])
    }

    /// Lets the tool load now, for this many `runs` that are to come.
    pub fn prepare(&self, session: &Session, runs: usize) {
        session.prepare_several(self.tool, runs);
    }

    /// Writes the code of `module` to `output`, and returns the tool's status and messages.
    /// `unchanged` is a file that already holds the module.
    pub fn generate(
        &self,
        module: Module,
        unchanged: Option<&Path>,
        output: &Path,
        session: &Session,
    ) -> Result<Output> {
        let mut input = CodegenInput::new(module, unchanged, UseListOrder::Drop, session)?;
        Ok(self.run(&mut input, output, session)?.output)
    }

    /// Writes the code of `input` to `output`.
    pub fn run(
        &self,
        input: &mut CodegenInput,
        output: &Path,
        session: &Session,
    ) -> Result<Generated> {
        let (output, parts) = match self.run_in_parts(input, session) {
            Ok((object, count)) => {
                write(output, &object)?;
                let silence = Output {
                    status: Default::default(),
                    stdout: Vec::new(),
                    stderr: Vec::new(),
                };
                (silence, Ok(count))
            }
            Err(reason) => (self.run_whole(input, output, session)?, Err(reason)),
        };
        Ok(Generated { output, parts })
    }

    fn run_whole(
        &self,
        input: &mut CodegenInput,
        output: &Path,
        session: &Session,
    ) -> Result<Output> {
        let file = input.whole_file()?;
        let (command, size) = (self.command(file, output), fs::metadata(file)?.len());
        let run = || session.run(&command);
        match input.module.take_if(|_| size > LARGE_BITCODE) {
            Some(module) => alongside(run, || module.release()).0,
            None => run(),
        }
    }

    /// The joined object and the number of its parts, or the reason to take the plain way.
    fn run_in_parts(&self, input: &CodegenInput, session: &Session) -> Result<(Vec<u8>, usize)> {
        if let Some(reason) = self.reason_to_stay_whole() {
            return Err(anyhow!("{reason}"));
        }
        let module = input.module.as_ref().context("it was compiled before")?;
        let costs = if is_optimising(&self.command) {
            BackEndCosts::OPTIMISED
        } else {
            BackEndCosts::UNOPTIMISED
        };
        let partition = Partition::new(module, costs, self.split == Split::Always)?;
        safety::check(module, self.may_bind_exports)?;
        self.prepare(session, 2);

        let folder = input.folder.path();
        let files: Vec<_> = (0..partition.count)
            .map(|part| folder.join(format!("{part}.bc")))
            .collect();
        let (sender, written) = mpsc::channel::<&Path>();
        let written = Mutex::new(written);
        let compile_next = |_: &PathBuf| {
            let next = written.lock().ok().and_then(|written| written.recv().ok());
            let ir = next.context("a part is missing")?;
            let result = session.run(&self.command(ir, &ir.with_extension("o")))?;
            // The whole module's run says the same, once and in the right order.
            ensure!(
                result.status.success() && result.stderr.is_empty(),
                "the back end has something to say"
            );
            Ok(())
        };
        let compile_all = || session.workers.for_each(&files, None, compile_next);
        // The first parts are compiled while the others are being written.
        alongside(compile_all, || {
            for (part, file) in files.iter().enumerate() {
                if write(file, &partition.bitcode(part, input.order)).is_ok() {
                    _ = sender.send(file);
                }
            }
            drop(sender);
        })
        .0?;
        let objects = files.iter().map(|file| fs::read(file.with_extension("o")));
        let joined = join::join(&objects.collect::<Result<Vec<_>, _>>()?)?;
        Ok((joined, partition.count))
    }
}

impl CodegenInput {
    /// `unchanged` is a file that already holds `module`. If there is none, `order` says how to
    /// write one.
    pub fn new(
        module: Module,
        unchanged: Option<&Path>,
        order: UseListOrder,
        session: &Session,
    ) -> Result<Self> {
        Ok(Self {
            module: Some(module),
            file: unchanged.map(Path::to_owned),
            order,
            folder: tempfile::tempdir_in(session.scratch())?,
        })
    }

    /// Ends without freeing the module, which takes long, for a process that is about to exit.
    pub fn abandon(mut self) {
        std::mem::forget(self.module.take());
    }

    fn whole_file(&mut self) -> Result<&Path> {
        let file = match (self.file.take(), &self.module) {
            (Some(file), _) => file,
            (None, module) => {
                let file = self.folder.path().join("whole.bc");
                let module = module.as_ref().context("the module is lost")?;
                write(&file, &module.to_bitcode(self.order))?;
                file
            }
        };
        Ok(self.file.insert(file))
    }
}

fn is_optimising(command: &CommandLine) -> bool {
    let is_level = |arg: &&OsString| arg.as_encoded_bytes().starts_with(b"-O");
    command
        .args
        .iter()
        .rfind(is_level)
        .is_some_and(|level| level != "-O0")
}

fn write(file: &Path, bytes: &[u8]) -> Result<()> {
    fs::write(file, bytes).with_context(|| format!("cannot write {}", file.display()))
}
