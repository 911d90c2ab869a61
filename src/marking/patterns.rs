//! The globs of `--pim-only`, `--pim-skip` and `--pim-roi`, and the names that they are held against.

use std::fmt;
use std::str::FromStr;

use globset::{Glob, GlobMatcher};

use crate::format::symbol;

/// The value of one flag: globs with commas between them.
#[derive(Clone, Debug)]
pub struct Patterns {
    text: String,
    patterns: Vec<Pattern>,
}

/// One glob.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    glob: GlobMatcher,
}

impl Patterns {
    /// Each glob, in the order given.
    pub fn iter(&self) -> impl Iterator<Item = &Pattern> {
        self.patterns.iter()
    }

    /// Parses names of functions, in which the `*` of a pointer or an operator is no wildcard.
    pub(super) fn of_functions(text: &str) -> Result<Self, String> {
        Self::parse(text, escape_pointers)
    }

    fn parse(text: &str, escape: fn(&str) -> String) -> Result<Self, String> {
        let patterns = split_outside_brackets(text).map(|text| {
            if text.is_empty() {
                return Err("a pattern is empty".to_owned());
            }
            let glob = Glob::new(&escape(text).replace("[]", r"\[\]"));
            Ok(Pattern {
                text: text.to_owned(),
                glob: glob.map_err(|error| error.to_string())?.compile_matcher(),
            })
        });
        Ok(Self {
            text: text.to_owned(),
            patterns: patterns.collect::<Result<_, _>>()?,
        })
    }
}

impl FromStr for Patterns {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, str::to_owned)
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Patterns {}

impl Pattern {
    /// The glob as it was typed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it matches one of `names` from end to end.
    pub fn matches(&self, names: &[impl AsRef<str>]) -> bool {
        (names.iter().map(AsRef::as_ref)).any(|name| name == self.text || self.glob.is_match(name))
    }

    /// Whether it has no wildcard, and so stands for one name.
    pub fn is_literal(&self) -> bool {
        let escaped = escape_pointers(&self.text).replace(r"\*", "");
        !escaped.replace("[]", "").contains(['*', '?', '[', '{'])
    }

    /// Whether it could single out functions by name, as a path, `*` and `*::*` cannot.
    pub fn may_single_out(&self) -> bool {
        self.text.contains(char::is_alphanumeric)
            && (!self.text.contains('/') || self.text.contains("operator"))
    }

    /// Whether it matches the function `symbol` for its own name's sake. A wildcard also matches
    /// the lambdas and outlined parts of a function, and templates that have it as an argument.
    pub fn singles_out(&self, symbol: &str) -> bool {
        if !self.may_single_out() || !self.may_match(symbol) || parent_of(symbol).is_some() {
            return false;
        }
        let names = spellings(symbol);
        let [.., generic] = &names;
        if self.is_literal() {
            return self.matches(&names);
        }
        let is_local = symbol.starts_with("_ZZ");
        let has_details = self.text.contains(['(', '<']) || self.text.starts_with("_Z");
        !is_local && (self.matches(&[generic]) || (has_details && self.matches(&names)))
    }

    /// Whether it names the function `symbol` itself, with or without its namespaces. A part
    /// that the compiler has outlined is another function.
    pub fn names(&self, symbol: &str) -> bool {
        if symbol == self.text {
            return true;
        }
        let symbol = without_version(without_copy_suffix(symbol));
        self.may_match(symbol)
            && parent_of(symbol).is_none()
            && spellings(symbol).iter().any(|name| {
                let scopes = name.match_indices("::").map(|(at, _)| &name[at + 2..]);
                self.matches(&scopes.chain([name.as_str()]).collect::<Vec<_>>())
            })
    }

    /// A quick test that spares demangling, which is slow. A mangled name holds the plain one.
    fn may_match(&self, symbol: &str) -> bool {
        let stem = self.text.split(['(', '<']).next().unwrap_or_default();
        let stem = stem.rsplit([':', ' ', '~']).next().unwrap_or_default();
        let is_plain = stem.chars().all(|it| it.is_alphanumeric() || it == '_');
        !is_plain || self.text.contains("operator") || symbol.contains(stem)
    }
}

fn split_outside_brackets(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let mut seen = 0;
    text.split(move |letter: char| {
        let is_operator = text[..seen].ends_with("operator");
        let is_operators_bracket = "<>".contains(letter)
            && text[..seen]
                .trim_end_matches(['<', '>', '-', '='])
                .ends_with("operator");
        seen += letter.len_utf8();
        if !is_operators_bracket {
            depth += i32::from("(<[{".contains(letter)) - i32::from(")>]}".contains(letter));
        }
        letter == ',' && depth <= 0 && !is_operator
    })
    .map(str::trim)
}

/// A `*` stays a wildcard outside brackets, and where it starts a parameter or template argument.
fn escape_pointers(name: &str) -> String {
    let (mut escaped, mut depth) = (String::new(), 0);
    for (at, letter) in name.char_indices() {
        depth += i32::from("(<".contains(letter)) - i32::from(")>".contains(letter));
        let before = name[..at].trim_end();
        let follows_type = depth > 0 && !before.ends_with(['(', '<', ',']);
        if letter == '*' && (follows_type || before.ends_with("operator")) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}

/// The symbol without what LLVM appends to a renamed or specialised copy of a function.
fn without_copy_suffix(symbol: &str) -> &str {
    let suffixes = [".llvm.", ".specialized.", ".__uniq."];
    let end = suffixes.iter().filter_map(|it| symbol.find(it)).min();
    let symbol = &symbol[..end.unwrap_or(symbol.len())];
    match symbol.rsplit_once('.') {
        Some((name, counter)) if counter.bytes().all(|it| it.is_ascii_digit()) => name,
        _ => symbol,
    }
}

/// The symbol without what clang appends to each version of a function that has one for each
/// kind of processor: `default`, an architecture, features, or the letter of `cpu_specific`.
fn without_version(symbol: &str) -> &str {
    const STARTS: &str =
        "default arch_ aes amx avx bmi cmov fma gfni mmx pclmul popcnt sse ssse vpclmul xop";
    let is_version = |suffix: &str| {
        let is_known = suffix.len() == 1 || STARTS.split(' ').any(|it| suffix.starts_with(it));
        // `sse4.2` has a dot of its own. A letter after a dot starts the name of an outlined part.
        is_known
            && (suffix.split('.').skip(1)).all(|it| it.starts_with(|it: char| it.is_ascii_digit()))
    };
    let parts = symbol
        .split_once('.')
        .filter(|(_, suffix)| is_version(suffix));
    parts.map_or(symbol, |(name, _)| name)
}

/// The function that `symbol` was outlined from. The compiler names such parts `parent.something`.
fn parent_of(symbol: &str) -> Option<&str> {
    // Rust's older mangling has dots of its own, all before the hash.
    let hash = (symbol.rfind("17h")).filter(|_| symbol.starts_with("_ZN") && symbol.contains('$'));
    let from = hash.unwrap_or(0);
    symbol[from..].find('.').map(|dot| &symbol[..from + dot])
}

/// The names by which `--pim-only` and `--pim-skip` know a function: its own and its parent's.
pub fn function_names(symbol: &str) -> Vec<String> {
    (parent_of(symbol).into_iter().chain([symbol]))
        .flat_map(spellings)
        .collect()
}

/// The path `source`, and each end of it that starts after a slash.
pub fn file_names(source: &str) -> Vec<&str> {
    let tails = source.match_indices('/').map(|(at, _)| &source[at + 1..]);
    tails.chain([source]).collect()
}

/// A symbol as it is, demangled, without its signature, and without template arguments.
fn spellings(symbol: &str) -> [String; 4] {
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
    [symbol.to_owned(), symbol::demangle(symbol), bare, generic]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(pattern: &str, symbol: &str) -> bool {
        let patterns = Patterns::of_functions(pattern).unwrap();
        patterns.iter().any(|pattern| pattern.names(symbol))
    }

    #[test]
    fn a_region_of_interest_is_named_by_glob() {
        for pattern in ["run", "r?n", "app::*", "ru*", "other,run", "run(*)"] {
            assert!(names(pattern, "_ZN3app3runEPd"), "{pattern}");
        }
        assert!(names("kern*", "kernel.llvm.12") && names("kernel", "kernel.specialized.1"));
        for version in [
            "default.3",
            "avx2.0",
            "sse4.2.1",
            "arch_skylake.2",
            "avx2_fma",
            "S",
        ] {
            assert!(names("kernel", &format!("kernel.{version}")), "{version}");
        }
        assert!(
            !names("kernel", "kernel.resolver") && !names("kernel", "kernel.avx2.0.omp_outlined")
        );
        assert!(!names("kern*", "kernel.omp_outlined") && !names("un", "_ZN3app3runEPd"));
    }

    #[test]
    fn pointers_and_operators_are_no_wildcards() {
        assert!(names("run(double*)", "_Z3runPd") && !names("run(double*)", "_Z3runPPd"));
        assert!(names("operator*", "_ZN1AmlEi") && !names("operator*", "_ZN1AplEi"));
        assert!(names("A::operator,", "_ZN1AcmEi") && names("operator[]", "_ZN1AixEi"));
        for operator in ["<", "<<", "<=", ">", "->", "<=>"] {
            let list = format!("operator{operator},f<int, int>,run");
            assert_eq!(split_outside_brackets(&list).count(), 3, "{list}");
        }
    }
}
