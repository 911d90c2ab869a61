//! Names for functions that are short, and still tell the functions of one binary apart.

use rustc_hash::{FxHashMap, FxHashSet};

use super::function::BinaryFunction;
use crate::format::symbol::{demangle, demangle_without_signature, with_template_depth};

/// The most characters that a name may have before its place or its id is added.
const MAX_WIDTH: usize = 56;
const CLONE: &str = " [clone ";

/// The demangled name of `symbol`. Only a full one has template arguments and parameters.
pub fn readable_name(symbol: &str, is_full: bool) -> String {
    if is_full {
        demangle(symbol)
    } else {
        plain_name(symbol)
    }
}

/// The name of a function without its template arguments and parameters.
pub(super) fn plain_name(symbol: &str) -> String {
    let (name, part) = split_part(&bare_name(symbol));
    // In a name that was never mangled, angle brackets do not enclose template arguments.
    let depth = if symbol.starts_with(&name) {
        usize::MAX
    } else {
        0
    };
    cut(&with_template_depth(&name, depth)) + &part
}

/// A distinct name for each function. Functions that would share one add the first of these that
/// tells them apart: their template arguments or parameters, their place, their id.
pub(super) fn short_names(functions: &[BinaryFunction]) -> Vec<String> {
    let mut names: Vec<String> = functions.iter().map(|it| plain_name(it.symbol())).collect();
    let mut namesakes: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    for (index, name) in names.iter().enumerate() {
        namesakes.entry(name).or_default().push(index);
    }
    let mut taken: FxHashSet<String> = namesakes.keys().map(|&it| it.to_owned()).collect();
    let mut groups: Vec<_> = namesakes.into_values().filter(|it| it.len() > 1).collect();
    groups.sort_unstable();
    for group in groups {
        let forms = group
            .iter()
            .map(|&it| longer_forms(&functions[it], &names[it]));
        let forms: Vec<_> = forms.collect();
        let mut uses: FxHashMap<&str, usize> = FxHashMap::default();
        for own in &forms {
            for form in FxHashSet::from_iter(own) {
                *uses.entry(form).or_default() += 1;
            }
        }
        for (&index, own) in group.iter().zip(&forms) {
            let free = (own.iter()).find(|it| uses[it.as_str()] == 1 && !taken.contains(*it));
            names[index] = match free {
                Some(form) => form.clone(),
                None => format!("{} #{}", names[index], functions[index].id),
            };
            taken.insert(names[index].clone());
        }
    }
    names
}

fn longer_forms(function: &BinaryFunction, plain: &str) -> Vec<String> {
    let (bare, part) = split_part(&bare_name(function.symbol()));
    let (full, _) = split_part(&function.name);
    let parameters = with_template_depth(parameters(&full), 0);
    let [base, shallow, deep] = [0, 1, 2].map(|depth| with_template_depth(&bare, depth));
    let forms = [
        shallow.clone(),
        base + &parameters,
        shallow + &parameters,
        deep,
    ];
    let fitting = forms
        .into_iter()
        .filter(|it| it.chars().count() <= MAX_WIDTH);
    let mut forms: Vec<_> = fitting.map(|form| form + &part).collect();
    forms.extend(function.source().map(|place| format!("{plain} at {place}")));
    // The first six digits of an id come from the name, so they outlast changes to the code.
    forms.push(format!("{plain} #{:.6}", function.id.to_string()));
    forms
}

fn bare_name(symbol: &str) -> String {
    demangle_without_signature(symbol).replace("(anonymous namespace)::", "")
}

/// The last parenthesis of a C++ function's name, with the qualifiers after it.
fn parameters(full_name: &str) -> &str {
    let signature = full_name.split(" requires ").next().unwrap_or_default();
    let mut depth = 0;
    let start = signature.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        c == '(' && depth == 0
    });
    start.map_or("", |start| &signature[start..])
}

/// Splits off the suffix that the compiler gives to a part of a function, and says it in words.
fn split_part(name: &str) -> (String, String) {
    let (parent, suffix) = match (name.split_once(CLONE), name.find(".omp")) {
        (Some((parent, suffix)), _) => (parent, suffix.trim_end_matches(']')),
        (None, Some(at)) => name.split_at(at),
        (None, None) => return (name.into(), String::new()),
    };
    let part = match suffix {
        _ if !suffix.contains(".omp") => suffix.trim_start_matches('.'),
        _ if suffix.contains("reduction") => "OpenMP reduction",
        _ if suffix.contains("task") => "OpenMP task",
        _ => "OpenMP",
    };
    let parent = parent.trim_end_matches('.');
    let gap = if parent.is_empty() { "" } else { " " };
    (parent.into(), format!("{gap}[{part}]"))
}

/// Drops the start of a long name, since its end says most.
fn cut(name: &str) -> String {
    let Some((start, _)) = name.char_indices().nth_back(MAX_WIDTH) else {
        return name.into();
    };
    let end = &name[start..];
    format!("…{}", &end[end.find("::").unwrap_or(0)..])
}
