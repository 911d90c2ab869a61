//! Which functions `--pim-only`, `--pim-skip` and the attributes of pimcc.h select.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use super::patterns::{self, Pattern, Patterns};
use super::settings::Settings;
use super::{carried, offload, roles};
use crate::ir::{Function, Linkage, Module};

/// The functions that carry each attribute of pimcc.h.
#[derive(Default)]
pub struct Annotations<'m> {
    only: HashSet<Function<'m>>,
    skip: HashSet<Function<'m>>,
    /// The files that chose functions, since LTO merges them with files that did not.
    choosing_files: HashSet<Option<&'m [u8]>>,
}

impl<'m> Annotations<'m> {
    pub fn of(module: &'m Module) -> Self {
        let mut found = Self::default();
        let list = module.global_variable("llvm.global.annotations");
        let entries = list.and_then(|list| list.initializer()).into_iter();
        for entry in entries.flat_map(|entries| entries.operands()) {
            let function = entry.operand(0).and_then(|value| value.as_function());
            let text = (entry.operand(1))
                .and_then(|text| text.as_global_variable()?.initializer()?.constant_data());
            match text {
                Some(b"pimcc_only\0") => found.only.extend(function),
                Some(b"pimcc_skip\0") => found.skip.extend(function),
                _ => {}
            }
        }
        found.choosing_files = found.only.iter().copied().map(carried::own).collect();
        found
    }
}

/// Applies the patterns of one file to its functions.
pub struct Filter<'a> {
    settings: &'a Settings,
    /// The names that the file goes by.
    file: Vec<&'a str>,
    matched: HashSet<&'a str>,
}

impl<'a> Filter<'a> {
    pub fn new(settings: &'a Settings, source: &'a str) -> Self {
        Self {
            settings,
            file: patterns::file_names(source),
            matched: HashSet::new(),
        }
    }

    /// Whether `function` gets regions. Skipping wins over choosing.
    pub fn selects<'m>(&mut self, function: Function<'m>, annotations: &Annotations<'m>) -> bool {
        let Settings { only, skip, .. } = self.settings;
        let offload = &self.settings.offload;
        let names = match only.is_empty() && skip.is_empty() && offload.is_empty() {
            true => Vec::new(),
            false => patterns::function_names(&roles::symbol_of(function)),
        };
        let is_chosen = self.matches(only, &names) || annotations.only.contains(&function);
        let is_skipped = self.matches(skip, &names) || annotations.skip.contains(&function);
        let is_narrowed =
            !only.is_empty() || annotations.choosing_files.contains(&carried::own(function));
        let is_wanted = (is_chosen || !is_narrowed) && !offload::marks_nothing_else(self.settings);
        (self.matches(offload, &names) || is_wanted) && !is_skipped
    }

    /// The position of the first glob of `--pim-offload` that matches `function`.
    pub fn offload_position(&self, function: Function<'_>) -> Option<usize> {
        self.settings.offload.first()?;
        let names = patterns::function_names(&roles::symbol_of(function));
        each(&self.settings.offload).position(|it| it.matches(&names) || it.matches(&self.file))
    }

    /// The patterns that have matched no function so far.
    pub fn unmatched(&self) -> Vec<String> {
        let all = naming(self.settings).chain(each(&self.settings.skip));
        let texts: BTreeSet<_> = all.map(Pattern::text).collect();
        let unmatched = texts.into_iter().filter(|it| !self.matched.contains(it));
        unmatched.map(str::to_owned).collect()
    }

    fn matches(&mut self, lists: &'a [Patterns], names: &[String]) -> bool {
        let matching = each(lists).filter(|it| it.matches(names) || it.matches(&self.file));
        matching.map(|it| self.matched.insert(it.text())).count() > 0
    }
}

fn each(lists: &[Patterns]) -> impl Iterator<Item = &Pattern> {
    lists.iter().flat_map(Patterns::iter)
}

/// The globs of `--pim-only` and `--pim-offload`.
fn naming(settings: &Settings) -> impl Iterator<Item = &Pattern> {
    each(&settings.only).chain(each(&settings.offload))
}

/// Whether `--pim-only` could name a function, which must then be [protected](protect).
pub fn may_name_functions(settings: &Settings) -> bool {
    naming(settings).any(Pattern::may_single_out)
}

/// Keeps the functions that `--pim-only` names from being inlined into code without markers.
pub fn protect(module: &Module, settings: &Settings, source: &str) -> Result<()> {
    let annotations = Annotations::of(module);
    let mut filter = Filter::new(settings, source);
    for function in module.definitions() {
        let symbol = roles::symbol_of(function);
        // Such a function may only compile when it is inlined, so a wildcard leaves it alone.
        let needs_full_name = function.attributes().has("alwaysinline");
        let is_named = naming(settings)
            .any(|it| (it.is_literal() || !needs_full_name) && it.singles_out(&symbol));
        if is_named && filter.selects(function, &annotations) {
            roles::forbid_inlining(function)?;
            // This body was only here to be inlined, and the program may have no other.
            if function.linkage() == Linkage::AvailableExternally {
                function.set_linkage(Linkage::LinkOnceOdr);
            }
        }
    }
    Ok(())
}
