//! The passes that can be asked for by name.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};

use super::pass::{Body, Origin, Pass};
use super::suggestion::suggest_or_list;
use super::{builtin, plugin};

/// A set of named passes.
#[derive(Clone, Debug)]
pub struct Registry {
    pub(super) passes: Vec<Pass>,
    pub(super) survey: Option<Pass>,
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl Registry {
    /// The built-in passes.
    pub fn new() -> Self {
        Self {
            passes: builtin::all().into_iter().map(Pass::built_in).collect(),
            survey: None,
        }
    }

    /// Adds a pass. A bad or repeated name is reported when a pipeline is built.
    pub fn add(&mut self, pass: Pass) -> &mut Self {
        match pass.body {
            Body::Survey(_) => self.survey = Some(pass),
            _ => self.passes.push(pass),
        }
        self
    }

    /// Adds the passes of a plugin, which runs its code. Loading a file again does nothing.
    pub fn load(&mut self, path: &Path) -> Result<()> {
        let mut load = || {
            let origin = Origin::Plugin(path.canonicalize()?);
            if let Origin::Plugin(file) = &origin
                && self.passes.iter().all(|pass| pass.origin != origin)
            {
                self.passes.extend(plugin::load(file)?);
            }
            self.check_names()
        };
        load().with_context(|| format!("cannot load plugin {}", path.display()))
    }

    /// Every pass, in the order in which they were added.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// The pass with this name. The error suggests a similar one.
    pub fn find(&self, name: &str) -> Result<&Pass> {
        self.passes
            .iter()
            .find(|pass| pass.name == name)
            .ok_or_else(|| {
                let names = self.passes.iter().map(Pass::name);
                anyhow!(
                    "unknown pass `{name}`: {}",
                    suggest_or_list(name, "passes", names)
                )
            })
    }

    pub(super) fn check_names(&self) -> Result<()> {
        let mut origins = HashMap::new();
        for Pass { name, origin, .. } in &self.passes {
            let is_plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
            ensure!(
                *origin == Origin::Llvm
                    || (!name.is_empty() && name != "all" && name.chars().all(is_plain)),
                "{name:?} cannot name a pass: use letters, digits, `-`, `_` and `.`, and not `all`"
            );
            if let Some(first) = origins.insert(name, origin) {
                bail!("two passes are named `{name}`: one from {first} and one from {origin}");
            }
        }
        Ok(())
    }
}
