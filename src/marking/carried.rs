//! Settings that travel with a function in bitcode, from its compile to the link that marks it.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::settings::Settings;
use crate::ir::{Function, Module};
use crate::passes::{Changed, Context, ModulePass, Pass, PipelineOptions};

/// The function attribute that holds the settings: a JSON array of the source file and the flags.
const SETTINGS: &str = "pimcc-settings-1";
/// The function attribute that holds [`Passes`], as JSON.
const PASSES: &str = "pimcc-passes-1";

const DAMAGED: &str = "the settings that the bitcode carries are damaged";

/// The user's passes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Passes {
    /// Their names, in order.
    pub names: Vec<String>,
    /// The absolute paths of the plugins that hold them.
    pub plugins: Vec<PathBuf>,
}

impl Passes {
    /// Those that `options` ask for, in a form that holds in any folder.
    pub fn of(options: &PipelineOptions) -> Result<Self> {
        let plugins = options.plugins.iter().map(std::path::absolute);
        Ok(Self {
            names: options.passes.clone(),
            plugins: plugins.collect::<Result<_, _>>()?,
        })
    }

    /// Adds those of `other` that are missing.
    pub fn add(&mut self, mut other: Self) {
        other.names.retain(|name| !self.names.contains(name));
        other.plugins.retain(|path| !self.plugins.contains(path));
        self.names.append(&mut other.names);
        self.plugins.append(&mut other.plugins);
    }
}

/// What the functions of one file carry.
#[derive(Clone, Debug)]
pub struct Luggage {
    flags: Vec<String>,
    passes: String,
}

impl Luggage {
    /// Packs the settings and the passes of a compile.
    pub fn new(settings: &Settings, passes: &Passes) -> Result<Self> {
        Ok(Self {
            flags: settings.flags(),
            passes: serde_json::to_string(passes).context("cannot record the plugins for -flto")?,
        })
    }

    /// The names and values of the attributes, for code from `source`.
    pub fn attributes(&self, source: &str) -> [(&'static str, String); 2] {
        let settings = serde_json::json!([source, self.flags]).to_string();
        [(SETTINGS, settings), (PASSES, self.passes.clone())]
    }

    /// An early pass that gives the attributes to functions that no front end gave them to.
    pub fn into_pass(self) -> Pass {
        let pass = Pass::module("carry-settings", self);
        pass.early().always().built_in()
    }
}

impl ModulePass for Luggage {
    fn run<'m>(&mut self, module: &'m Module, _: &Context<'m>) -> Result<Changed> {
        let attributes = self.attributes(&String::from_utf8_lossy(&module.source_file_name()));
        for function in module.definitions().filter(|&it| own(it).is_none()) {
            for (name, value) in &attributes {
                function.attributes().set_string(name, value);
            }
        }
        Ok(Changed::Yes)
    }
}

/// The passes that any file in `module` was compiled with, unless pimcc compiled none of it.
pub fn passes(module: &Module) -> Result<Option<Passes>> {
    let mut all: Option<Passes> = None;
    for text in distinct(module, PASSES) {
        (all.get_or_insert_default()).add(serde_json::from_slice(text).context(DAMAGED)?);
    }
    Ok(all)
}

/// Whether marking `module` may read a decision or region file.
pub fn names_decisions(module: &Module) -> bool {
    distinct(module, SETTINGS).any(Settings::flags_name_files)
}

fn distinct<'m>(module: &'m Module, attribute: &str) -> impl Iterator<Item = &'m [u8]> {
    let mut seen = HashSet::new();
    (module.definitions())
        .filter_map(move |function| function.attributes().get_string(attribute))
        .filter(move |&text| seen.insert(text))
}

/// What `function` carries, which is the same for all code from one file.
pub(super) fn own(function: Function<'_>) -> Option<&[u8]> {
    function.attributes().get_string(SETTINGS)
}

/// Tells what each function of `module` carries. The start-up code that sanitizers and coverage
/// add after the front end goes with the module's other code.
pub(super) fn in_module<'m>(module: &'m Module) -> impl Fn(Function<'m>) -> Option<&'m [u8]> {
    let first = module.definitions().find_map(own);
    move |function| {
        let is_added = |_: &&[u8]| {
            let name = function.name();
            name.starts_with(b"__llvm_") || memmem::find(&name, b".module_").is_some()
        };
        own(function).or_else(|| first.filter(is_added))
    }
}

/// The settings and the source file.
pub(super) fn decode(text: &[u8]) -> Result<(Settings, String)> {
    let (source, flags): (String, Vec<String>) = serde_json::from_slice(text).context(DAMAGED)?;
    Ok((Settings::from_flags(&flags).context(DAMAGED)?, source))
}
