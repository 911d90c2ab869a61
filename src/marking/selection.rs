//! Which functions are marked, and which is the region of interest.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use globset::{Glob, GlobSet};

use super::{Settings, carried};
use crate::format::symbol;
use crate::ir::{Function, Module};

/// The value of one `--pim-only` or `--pim-skip`: globs with commas between them.
#[derive(Clone, Debug)]
pub struct Patterns {
    text: String,
    globs: GlobSet,
}

impl FromStr for Patterns {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let globs = split_outside_brackets(text)
            .map(|pattern| match pattern {
                "" => Err("a pattern is empty".to_owned()),
                _ => Glob::new(&pattern.replace("[]", r"\[\]")).map_err(|error| error.to_string()),
            })
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            text: text.to_owned(),
            globs: GlobSet::new(globs).map_err(|error| error.to_string())?,
        })
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn split_outside_brackets(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |letter| {
        depth += i32::from("(<[{".contains(letter)) - i32::from(")>]}".contains(letter));
        letter == ',' && depth <= 0
    })
    .map(str::trim)
}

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

    /// Whether `function` from the file `source` gets regions. Skipping wins over choosing.
    pub fn selects(&self, settings: &Settings, function: Function<'m>, source: &str) -> bool {
        let has_patterns = !(settings.only.is_empty() && settings.skip.is_empty());
        let mut names = Vec::new();
        if has_patterns {
            // The compiler names the parts that it outlines `parent.something`.
            let symbol = String::from_utf8_lossy(&function.name()).into_owned();
            let parent = symbol.split('.').next().filter(|parent| *parent != symbol);
            names.extend(parent.into_iter().chain([&*symbol]).flat_map(spellings));
            let tails = source
                .match_indices('/')
                .map(|(slash, _)| &source[slash + 1..]);
            names.extend(tails.chain([source]).map(str::to_owned));
        }
        let matches = |lists: &[Patterns]| {
            (lists.iter()).any(|list| names.iter().any(|name| list.globs.is_match(name)))
        };
        let is_narrowed =
            !settings.only.is_empty() || self.choosing_files.contains(&carried::own(function));
        (!is_narrowed || self.only.contains(&function) || matches(&settings.only))
            && !(self.skip.contains(&function) || matches(&settings.skip))
    }
}

/// Whether `name` is the symbol's, in any spelling and with or without its namespace.
pub fn is_named(symbol: impl AsRef<[u8]>, name: &str) -> bool {
    let symbol = String::from_utf8_lossy(symbol.as_ref());
    // Demangling every function of a module is slow, and any mangled name holds the plain one.
    let stem = name.split(['(', '<']).next().unwrap_or(name);
    let stem = stem.rsplit([':', ' ', '~']).next().unwrap_or(stem);
    (symbol.contains(stem) || stem.starts_with("operator"))
        && spellings(&symbol).iter().any(|spelling| {
            (spelling.strip_suffix(name))
                .is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
        })
}

/// A symbol as it is, demangled, without its signature, and without template arguments.
fn spellings(symbol: &str) -> Vec<String> {
    let bare = symbol::demangle_without_signature(symbol).replace("(anonymous namespace)::", "");
    let mut depth = 0;
    let generic = (bare.chars())
        .filter(|&letter| {
            depth += i32::from(letter == '<');
            let is_outside = depth == 0;
            depth -= i32::from(letter == '>' && depth > 0);
            is_outside
        })
        .collect();
    vec![symbol.to_owned(), symbol::demangle(symbol), bare, generic]
}
