//! The passes that run on each module of a link: the user's, and the markers.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};

use super::options;
use crate::ir::Module;
use crate::link::line::Line;
use crate::link::request::{LinkRequest, pipeline_with};
use crate::marking::Marking;
use crate::marking::carried::{self, Passes};
use crate::passes::{Changed, ExtensionPoint, Origin, Pipeline, PipelineOptions};

pub struct LinkPasses<'a> {
    request: &'a LinkRequest,
    marking: Marking,
    /// Whether the link itself asks for markers and nothing else.
    is_only_marking: bool,
    /// Whether the line has options for LLVM itself, which may change how the back end runs.
    tunes_llvm: bool,
    /// The pipelines built so far, by the names of the user's passes and whether they are for level 0.
    pipelines: Mutex<HashMap<(Vec<String>, bool), Pipeline>>,
}

impl<'a> LinkPasses<'a> {
    pub fn new(line: &Line, request: &'a LinkRequest) -> Result<Self> {
        let marking = Marking {
            settings: request.settings.clone(),
            for_shared_library: line.is_partial() || line.is_shared(),
            emulates_tls: options::emulates_tls(line),
            stays_ir: false,
            is_for_reading: false,
            is_unoptimised: false,
            splits_functions: options::splits_functions(line),
            lacks_unwind_tables: false,
        };
        let asked = &request.passes;
        let pipeline = pipeline_with(&request.registry, asked, marking.clone().passes())?;
        Ok(Self {
            is_only_marking: is_only_marking(&pipeline)
                && asked.print_after.is_empty()
                && !asked.time_passes,
            tunes_llvm: options::for_llvm(line).next().is_some(),
            request,
            marking,
            pipelines: Mutex::default(),
        })
    }

    /// The passes' part of a cache key: all that they depend on besides the module. It is `None` if
    /// that is not known.
    pub fn key(&self) -> Option<Vec<u8>> {
        let marking = self.is_only_marking.then_some(&self.marking)?;
        let mut key = format!("{marking:?} {:?}", marking.settings.flags()).into_bytes();
        for file in marking.settings.files() {
            let content = fs::read(file).ok()?;
            key.extend(content.len().to_le_bytes());
            key.extend(content);
        }
        Some(key)
    }

    /// Runs the passes that the module's files and the link ask for. Returns whether they changed
    /// it, and whether all of them were pimcc's own.
    pub fn run(&self, module: &mut Module, is_at_level_0: bool) -> Result<(Changed, bool)> {
        let carried = carried::passes(module)?;
        // Early passes have already run on code that pimcc compiled. Other code gets them here.
        let needs_early_passes = carried.is_none();
        let pipeline = self.pipeline(carried.unwrap_or_default(), is_at_level_0)?;
        if is_at_level_0 && is_only_marking(&pipeline) {
            declare_unoptimised(module)?;
        }
        let mut changed = Changed::No;
        if needs_early_passes {
            changed = pipeline.run(ExtensionPoint::Early, module)?;
        }
        changed = changed.max(pipeline.run(ExtensionPoint::Late, module)?);
        Ok((changed, is_only_marking(&pipeline)))
    }

    fn pipeline(&self, mut passes: Passes, is_at_level_0: bool) -> Result<Pipeline> {
        let asked = &self.request.passes;
        // Loading a plugin runs its code, and an input file may come from anyone.
        let is_given = |plugin: &Path| {
            asked
                .plugins
                .iter()
                .any(|given| is_same_plugin(given, plugin))
        };
        if let Some(plugin) = passes.plugins.iter().find(|plugin| !is_given(plugin)) {
            bail!(
                "it was compiled with a plugin, and a link loads only the plugins on its own line: \
                 add --pim-load={} to the link, if you trust that file",
                plugin.display()
            );
        }
        passes.add(Passes::of(asked)?);
        let mut pipelines = (self.pipelines.lock()).unwrap_or_else(PoisonError::into_inner);
        let key = (passes.names, is_at_level_0);
        if let Some(pipeline) = pipelines.get(&key) {
            return Ok(pipeline.clone());
        }
        let options = PipelineOptions {
            passes: key.0.clone(),
            ..asked.clone()
        };
        let marking = Marking {
            is_unoptimised: is_at_level_0 && !self.tunes_llvm,
            ..self.marking.clone()
        };
        let pipeline = pipeline_with(&self.request.registry, &options, marking.passes())?;
        Ok(pipelines.entry(key).or_insert(pipeline).clone())
    }
}

/// Gives functions `optnone`, as clang does at `-O0` and rustc does not. Markers in such a function
/// pass no values from block to block, which an unoptimised build would keep on the stack.
fn declare_unoptimised(module: &Module) -> Result<()> {
    for attributes in module.definitions().map(|function| function.attributes()) {
        if !["optsize", "minsize", "optdebug"]
            .iter()
            .any(|it| attributes.has(it))
        {
            attributes.remove("alwaysinline");
            attributes.insert("noinline")?;
            attributes.insert("optnone")?;
        }
    }
    Ok(())
}

/// A plugin may have moved since the compile, or be named through a symbolic link.
fn is_same_plugin(given: &Path, recorded: &Path) -> bool {
    given.file_name() == recorded.file_name()
        || given
            .canonicalize()
            .is_ok_and(|real| recorded.canonicalize().is_ok_and(|it| it == real))
}

/// Whether `pipeline` only marks. A user's pass may print, read files or change between links, so
/// its results are never cached.
fn is_only_marking(pipeline: &Pipeline) -> bool {
    let mut passes = pipeline.passes().iter();
    passes.all(|pass| *pass.origin() == Origin::BuiltIn && pass.runs_always())
}
