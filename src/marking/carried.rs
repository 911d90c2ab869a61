//! Settings that travel with a function in bitcode, from its compile to the link that marks it.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::settings::{Marker, Settings};
use crate::ir::{Function, Module, UseListOrder};
use crate::passes::{Changed, Context, ModulePass, Pass, PipelineOptions};

/// The function attribute that holds the settings: a JSON array of the source file and the flags.
const SETTINGS: &str = "pimcc-settings-1";
/// The function attribute that holds [`Passes`], as JSON.
const PASSES: &str = "pimcc-passes-1";

/// Another linker would compile the bitcode without markers. It fails instead, since the guard
/// refers to this symbol, which nothing defines. Marking removes the guard.
pub const GUARD_SYMBOL: &str = "bitcode_from_pimcc_must_be_linked_by_pimcc_to_be_marked";
/// clang warns if the guard's module has another layout than the file's.
const X86_64_LAYOUT: &str =
    "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128";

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
    asks_for_markers: bool,
}

impl Luggage {
    /// Packs the settings and the passes of a compile.
    pub fn new(settings: &Settings, passes: &Passes) -> Result<Self> {
        Ok(Self {
            flags: settings.flags(),
            asks_for_markers: settings.marker != Marker::None,
            passes: serde_json::to_string(passes).context("cannot record the plugins for -flto")?,
        })
    }

    /// The options that make `clang -cc1` pack this, for `source`. They may name a file in `scratch`.
    pub fn front_end_options(
        &self,
        source: &str,
        triple: &str,
        scratch: &Path,
    ) -> Result<Vec<OsString>> {
        let mut options = Vec::new();
        for (name, value) in self.attributes(source) {
            options.extend([
                "-default-function-attr".into(),
                format!("{name}={value}").into(),
            ]);
        }
        if self.needs_guard(triple) {
            let text = format!("target datalayout = {X86_64_LAYOUT:?}");
            let module = Module::parse(text.as_bytes(), "the guard")?;
            module.append_asm(guard());
            let file = scratch.join("guard.bc");
            // A front end that has a head start may be reading it already.
            if !file.exists() {
                fs::write(&file, module.to_bitcode(UseListOrder::Drop))
                    .with_context(|| format!("cannot write {}", file.display()))?;
            }
            options.extend(["-mlink-bitcode-file".into(), file.into()]);
        }
        Ok(options)
    }

    fn needs_guard(&self, triple: &str) -> bool {
        self.asks_for_markers && triple.contains("-linux")
    }

    /// The names and values of the attributes, for code from `source`.
    fn attributes(&self, source: &str) -> [(&'static str, String); 2] {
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
        if self.needs_guard(&module.triple()) {
            remove_guard(module);
            module.append_asm(guard());
        }
        Ok(Changed::Yes)
    }
}

/// A line of assembly. Its section outlives `--gc-sections`, and its symbol is hidden so that a
/// shared library cannot leave it undefined.
fn guard() -> String {
    format!(
        ".pushsection .data.pimcc_guard,\"awR\"; .hidden {GUARD_SYMBOL}; .quad {GUARD_SYMBOL}; .popsection\n"
    )
}

/// Lets `module` be linked, now that pimcc is to mark it.
pub fn remove_guard(module: &Module) -> Changed {
    let (asm, guard) = (module.asm(), guard());
    let mut kept = Vec::new();
    for line in asm.split_inclusive(|&byte| byte == b'\n') {
        if line == guard.as_bytes() {
            // Full LTO starts each file's assembly with this line.
            kept.pop_if(|last| *last == b".lto_discard\n");
        } else {
            kept.push(line);
        }
    }
    let kept = kept.concat();
    if kept == asm {
        return Changed::No;
    }
    module.set_asm(&kept);
    Changed::Yes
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
pub fn names_files(module: &Module) -> bool {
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
