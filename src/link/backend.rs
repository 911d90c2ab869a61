//! Takes one module of a link to a marked object: clang's optimiser, the passes, and llc.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use super::cache::Cache;
use super::codegen::{Codegen, joined};
use super::inputs::Inputs;
use super::line::Line;
use super::request::LinkRequest;
use super::rust;
use crate::ir::{Module, UseListOrder};
use crate::marking::Marking;
use crate::marking::carried::{self, Passes};
use crate::passes::{Changed, ExtensionPoint, Origin, Pipeline, PipelineOptions};
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;
use crate::toolchain::{Tool, report};

/// The folder of modules as the tools see it, since it is their standard input. An index holds
/// the paths of modules, and with this one it is the same in every link.
pub const MODULES: &str = "/dev/stdin";

pub struct Task<'a> {
    /// Its file in the folder of modules.
    pub name: &'a str,
    /// What messages call it.
    pub shown: &'a str,
    /// Whether it has an index, and has yet to be optimised.
    pub is_thin: bool,
}

impl Task<'_> {
    /// Its object, which is an empty file if it has no code or data.
    pub fn object(&self, folder: &Path) -> PathBuf {
        folder.join(self.name).with_extension("o")
    }

    fn index(&self) -> String {
        format!("{}.thinlto.bc", self.name)
    }
}

pub struct Backend<'a> {
    folder: &'a Path,
    request: &'a LinkRequest,
    session: &'a Session,
    codegen: Codegen,
    /// For the crates that a dev profile optimises, of which rustc tells the linker nothing.
    raised: Option<Codegen>,
    marking: Marking,
    /// Only a Rust link is sure to have other inputs.
    skips_empty_modules: bool,
    cache: Option<Cache>,
    pipelines: Mutex<HashMap<Passes, Pipeline>>,
}

impl<'a> Backend<'a> {
    pub fn new(
        inputs: &'a Inputs,
        line: &Line,
        request: &'a LinkRequest,
        session: &'a Session,
    ) -> Result<Self> {
        let target = target(line, request, session)?;
        let at_level = |level| {
            let mut codegen = Codegen::of(line, level)?;
            codegen.optimiser.extend_from_slice(&target);
            anyhow::Ok(codegen)
        };
        let level = line.lto_option("O").unwrap_or("2".as_ref());
        let codegen = at_level(level)?;
        let is_rust = rust::kind(line).is_some();
        let raised = (is_rust && level == "0").then(|| at_level("3".as_ref()));
        let is_partial = line.has("r relocatable");
        let has_unwinder = (line.values("l"))
            .any(|name| ["gcc_s", "gcc_eh", "unwind"].iter().any(|it| name == *it));
        let marking = Marking {
            settings: request.settings.clone(),
            for_shared_library: is_partial || line.has("shared Bshareable"),
            is_freestanding: !is_partial && !has_unwinder,
            splits_functions: codegen.splits_functions,
            lacks_unwind_tables: false,
        };
        let Marking {
            settings,
            for_shared_library,
            is_freestanding,
            ..
        } = &marking;
        let flags = settings.flags();
        let options = format!(
            "{:?}",
            (flags, for_shared_library, is_freestanding, &codegen)
        );
        let is_plain = !codegen.reads_files
            && settings.decisions.is_none()
            && is_only_marking(&request.pipeline(&request.passes, marking.clone().passes())?)
            && request.passes.print_after.is_empty()
            && !request.passes.time_passes;
        Ok(Self {
            cache: (is_plain.then(|| Cache::open(line, &session.llvm, &options))).flatten(),
            skips_empty_modules: is_rust,
            raised: raised.transpose()?,
            folder: &inputs.folder,
            request,
            session,
            codegen,
            marking,
            pipelines: Mutex::default(),
        })
    }

    pub fn run(&self, task: &Task<'_>) -> Result<()> {
        let object = task.object(self.folder);
        let entry = match self.cache.as_ref().filter(|_| task.is_thin) {
            Some(cache) => Some(cache.entry(task.name, &fs::read(self.folder.join(task.index()))?)),
            None => None,
        };
        if entry.as_ref().is_some_and(|entry| entry.fetch(&object)) {
            return Ok(());
        }
        let is_repeatable = (self.compile(task, &object))
            .with_context(|| format!("cannot compile {} at link time", task.shown))?;
        if let Some(entry) = entry.filter(|_| is_repeatable) {
            entry.store(&object);
        }
        Ok(())
    }

    pub fn finish(&self) {
        self.cache.iter().for_each(Cache::prune);
    }

    /// Tells whether doing it again would read no other file and say nothing.
    fn compile(&self, task: &Task<'_>, object: &Path) -> Result<bool> {
        let mut is_repeatable = true;
        let mut ir = self.folder.join(task.name);
        if task.is_thin {
            ir.set_extension("optimised");
        }
        let mut load = |codegen| {
            if task.is_thin {
                is_repeatable &= check("clang", self.optimise(task, codegen, &ir)?)?;
            }
            Module::parse(&fs::read(&ir)?, task.shown)
        };
        let mut codegen = &self.codegen;
        let mut module = load(codegen)?;
        if let Some(raised) = &self.raised
            && rust::was_optimised(&module)
        {
            codegen = raised;
            module = load(codegen)?;
        }
        is_repeatable &= !carried::names_decisions(&module) && !includes_file(&module);
        let (changed, only_marked) = self.run_passes(&mut module)?;
        if changed != Changed::No {
            fs::write(&ir, module.to_bitcode(UseListOrder::Drop))?;
        }
        if self.skips_empty_modules && is_empty(&module) {
            fs::write(object, "")?;
            return Ok(is_repeatable && only_marked);
        }
        drop(module);
        let llc = CommandLine::new(self.session.llvm.tool(Tool::Llc)?, &codegen.llc)
            .with(["-disable-verify", "-disable-auto-upgrade-debug-info"])
            .with(["-filetype=obj", "-o"])
            .with([object, &ir]);
        is_repeatable &= check("llc", self.session.run(&llc)?)?;
        _ = fs::remove_file(ir);
        Ok(is_repeatable && only_marked)
    }

    fn optimise(&self, task: &Task<'_>, codegen: &Codegen, output: &Path) -> Result<Output> {
        let modules = Path::new(MODULES);
        let clang = CommandLine::new(self.session.llvm.tool(Tool::Clang)?, ["-cc1"])
            .with(&codegen.optimiser)
            .with([joined(
                "-fthinlto-index=",
                modules.join(task.index()).as_ref(),
            )])
            .with([
                "-disable-free",
                "-disable-llvm-verifier",
                "-Wno-override-module",
                "-Wno-linker-warnings",
            ])
            .with(["-emit-llvm-bc", "-x", "ir", "-o"])
            .with([output, &modules.join(task.name)]);
        (self.session).run_with(&clang, |it| it.stdin_path(self.folder).stderr_capture())
    }

    /// Runs the passes that the module's files and the link ask for. Tells whether they changed
    /// it, and whether they were pimcc's own.
    fn run_passes(&self, module: &mut Module) -> Result<(Changed, bool)> {
        let carried = carried::passes(module)?;
        // Early passes have run on code that pimcc compiled. For other code it is now or never.
        let needs_early_passes = carried.is_none();
        let pipeline = self.pipeline(carried.unwrap_or_default())?;
        let mut changed = Changed::No;
        if needs_early_passes {
            changed = pipeline.run(ExtensionPoint::Early, module)?;
        }
        changed = changed.max(pipeline.run(ExtensionPoint::Late, module)?);
        Ok((changed, is_only_marking(&pipeline)))
    }

    fn pipeline(&self, mut passes: Passes) -> Result<Pipeline> {
        passes.add(Passes::of(&self.request.passes)?);
        let mut pipelines = (self.pipelines.lock()).unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = pipelines.get(&passes) {
            return Ok(pipeline.clone());
        }
        let options = PipelineOptions {
            passes: passes.names.clone(),
            plugins: passes.plugins.clone(),
            ..self.request.passes.clone()
        };
        let pipeline = (self.request).pipeline(&options, self.marking.clone().passes())?;
        Ok(pipelines.entry(passes).or_insert(pipeline).clone())
    }
}

/// clang puts its own target into every module that it reads, so it must be told the link's.
fn target(line: &Line, request: &LinkRequest, session: &Session) -> Result<Vec<OsString>> {
    let call = &request.call;
    if line.is_for_x86_64() && !request.call_mentions(&["--target=", "-target"]) {
        return Ok(Vec::new());
    }
    let question = CommandLine::new(&call.program, ["-print-effective-triple"]).with(&call.args);
    let answer = session.run_with(&question, |it| it.stdout_capture().stderr_null())?;
    let triple = OsStr::from_bytes(answer.stdout.trim_ascii());
    Ok(vec!["-triple".into(), triple.into()])
}

/// A user's pass may print, read files or change between links, so it is never skipped.
fn is_only_marking(pipeline: &Pipeline) -> bool {
    let mut passes = pipeline.passes().iter();
    passes.all(|pass| *pass.origin() == Origin::BuiltIn && pass.runs_always())
}

/// Many of a Rust program's modules are all dead code, and not worth starting llc for.
fn is_empty(module: &Module) -> bool {
    module.definitions().next().is_none()
        && module.global_variables().all(|it| it.is_declaration())
        && module.asm().is_empty()
}

fn includes_file(module: &Module) -> bool {
    let names_file = |text: &[u8]| memmem::find(text, b".inc").is_some();
    names_file(&module.asm())
        || (module.definitions().flat_map(|it| it.instructions()))
            .filter_map(|instruction| instruction.as_call()?.inline_asm())
            .any(|asm| names_file(asm.text))
}

/// Passes on what `tool` said, and tells whether it was silent.
fn check(tool: &str, output: Output) -> Result<bool> {
    report(&output.stderr);
    ensure!(output.status.success(), "{tool} failed ({})", output.status);
    Ok(output.stderr.is_empty())
}
