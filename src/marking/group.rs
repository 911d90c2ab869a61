//! A module's functions by the file that they came from. After LTO a module holds several files,
//! each with its own settings.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::settings::Settings;
use super::{carried, roles};
use crate::format::chosen::ChosenRegions;
use crate::format::decisions::Decisions;
use crate::ir::{Function, Module};

/// Functions that came from one source file, with that file's settings.
pub struct FileGroup<'m> {
    pub settings: Settings,
    pub source: String,
    pub decisions: Option<Decisions>,
    pub chosen: Option<ChosenRegions>,
    pub functions: Vec<Function<'m>>,
}

/// The groups of the functions that can be marked. Those that carry no settings get `defaults`.
pub fn all<'m>(module: &'m Module, defaults: &Settings) -> Result<Vec<FileGroup<'m>>> {
    let origin_of = carried::in_module(module);
    let mut by_origin: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for function in module.definitions().filter(|&it| roles::can_be_marked(it)) {
        by_origin
            .entry(origin_of(function))
            .or_default()
            .push(function);
    }
    let group = |(origin, functions)| {
        let (settings, source) = match origin {
            Some(text) => carried::decode(text)?,
            None => (defaults.clone(), source_of(module)),
        };
        Ok(FileGroup {
            decisions: (settings.decisions.as_deref().map(Decisions::read))
                .transpose()
                .context("the decision file, from --pim-decisions or PIMPROFDECISION")?,
            chosen: (settings.regions.as_deref().map(ChosenRegions::read)).transpose()?,
            settings,
            source,
            functions,
        })
    };
    by_origin.into_iter().map(group).collect()
}

/// The file that `module` was compiled from, as the user named it.
pub fn source_of(module: &Module) -> String {
    String::from_utf8_lossy(&module.source_file_name()).into_owned()
}
