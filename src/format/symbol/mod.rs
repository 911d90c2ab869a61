//! Symbol names as people read them.

mod itanium;
mod short;

use std::fmt::{self, Write};

pub use short::with_template_depth;

/// Longer names stay mangled. Back-references let a short symbol stand for gigabytes.
const MAX_LENGTH: usize = 1 << 16;

/// The source-level name of a C++, Rust or Fortran symbol. Any other name comes back as it is.
///
/// Rust's hash and ThinLTO's `.llvm.N` are dropped. Other suffixes tell a function's parts apart,
/// so they stay: `_Z1fv.resume` is `f() [clone .resume]`.
pub fn demangle(symbol: impl AsRef<[u8]>) -> String {
    demangle_with(symbol.as_ref(), true)
}

/// Like [`demangle`], without a C++ function's parameters, return type, ABI tags and module.
pub fn demangle_without_signature(symbol: impl AsRef<[u8]>) -> String {
    demangle_with(symbol.as_ref(), false)
}

fn demangle_with(symbol: &[u8], has_signature: bool) -> String {
    let symbol = String::from_utf8_lossy(symbol);
    let (name, version) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    let name = without_thin_lto_suffix(name);
    let (mangled, clone) = name.split_at(
        rust_legacy_length(&name)
            .or(name.find('.'))
            .unwrap_or(name.len()),
    );
    match (demangle_bare(mangled, has_signature), clone) {
        (None, _) => format!("{name}{version}"),
        (Some(readable), "") => readable + version,
        (Some(readable), _) => format!("{readable} [clone {clone}]{version}"),
    }
}

fn demangle_bare(mangled: &str, has_signature: bool) -> Option<String> {
    if mangled.len() > MAX_LENGTH {
        None
    } else if mangled.starts_with("_R") || rust_legacy_length(mangled).is_some() {
        let mut readable = Bounded(String::new());
        let parsed = rustc_demangle::try_demangle(mangled).ok()?;
        write!(readable, "{parsed:#}").ok()?;
        Some(readable.0)
    } else if mangled.starts_with("_Z") {
        let readable = itanium::demangle(mangled, has_signature, MAX_LENGTH)?;
        Some(match has_signature {
            true => readable,
            false => short::without_attachments(&readable),
        })
    } else {
        demangle_fortran(mangled.strip_prefix("_Q")?)
    }
}

/// flang writes names in lower case, each after a capital that says what it is: a module, a
/// submodule, a host procedure, and last a procedure or a variable.
fn demangle_fortran(mangled: &str) -> Option<String> {
    if mangled == "Qmain" {
        return Some("MAIN".into());
    }
    let kinds: String = mangled.matches(char::is_uppercase).collect();
    let is_known = mangled.starts_with(char::is_uppercase)
        && matches!(kinds.trim_start_matches(['M', 'S', 'F']), "P" | "E" | "EC");
    let names = mangled
        .split(char::is_uppercase)
        .filter(|it| !it.is_empty());
    let readable = Vec::from_iter(names).join("::");
    (is_known && !readable.is_empty()).then_some(readable)
}

fn without_thin_lto_suffix(name: &str) -> String {
    match name.split_once(".llvm.") {
        Some((before, after)) if after.starts_with(|c: char| c.is_ascii_digit()) => {
            format!(
                "{before}{}",
                after.trim_start_matches(|c: char| c.is_ascii_digit())
            )
        }
        _ => name.to_owned(),
    }
}

/// Where a name in Rust's older mangling ends. It looks like C++ but for the hash, and may hold dots.
fn rust_legacy_length(name: &str) -> Option<usize> {
    const HASH_LENGTH: usize = "17h0123456789abcdefE".len();
    name.strip_prefix("_ZN")?;
    name.rmatch_indices("17h").find_map(|(at, _)| {
        let (hash, rest) = name[at..].split_at_checked(HASH_LENGTH)?;
        let digits = hash[3..].strip_suffix('E')?;
        (digits.bytes().all(|byte| byte.is_ascii_hexdigit())
            && (rest.is_empty() || rest.starts_with('.')))
        .then_some(at + HASH_LENGTH)
    })
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_LENGTH {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::{demangle, demangle_without_signature};

    #[test]
    fn each_language_and_suffix() {
        for (symbol, readable) in [
            ("main", "main"),
            ("i", "i"),
            ("step.llvm.123", "step"),
            ("step.cold.1", "step.cold.1"),
            ("_Z", "_Z"),
            ("_ZN1a1fEi", "a::f(int)"),
            ("_ZN12_GLOBAL__N_11xE", "(anonymous namespace)::x"),
            ("_Z1fv.llvm.42.resume", "f() [clone .resume]"),
            ("_Z1fv@plt", "f()@plt"),
            ("_ZN1a1f17h0123456789abcdefE.llvm.7", "a::f"),
            (
                "_ZN13_$LT$a..B$GT$1f17h0123456789abcdefE.cold",
                "<a::B>::f [clone .cold]",
            ),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("_QQmain", "MAIN"),
            ("_QMheatFsolvePstep", "heat::solve::step"),
            ("_QFPinner..omp_par", "inner [clone ..omp_par]"),
            ("_QQcl.2E", "_QQcl.2E"),
        ] {
            assert_eq!(demangle(symbol), readable);
        }
        assert_eq!(demangle(b"a\xff"), "a\u{fffd}");
    }

    #[test]
    fn constraints_modules_and_tags_are_read() {
        for (symbol, bare) in [
            (
                "_ZN6solver5relaxITkSt8integraliEET_S1_",
                "solver::relax<int>",
            ),
            ("_ZN3geoW4mathW4base4Grid4stepEi", "geo::Grid::step"),
            ("_Z4nameB5cxx11v", "name"),
            ("_ZN1aixEi", "a::operator[]"),
        ] {
            assert_eq!(demangle_without_signature(symbol), bare);
        }
    }

    #[test]
    fn hostile_names_stay_mangled() {
        let digits = ('0'..='9').chain('A'..='Z');
        let doubling: String = digits.map(|n| format!("S_IS{n}_S{n}_E")).collect();
        let mut names = vec![format!("_Z1f1aIiE{doubling}")];
        for unit in [
            "P", "1aI", "N1aI", "Z", "F", "A1_", "DTcl", "1aIX", "1aIL_Z", "Ncv", "IJ", "DTsr1aI",
        ] {
            names.extend(
                [40, 1020 / unit.len(), 60_000 / unit.len()]
                    .map(|depth| format!("_Z1f{}", unit.repeat(depth))),
            );
        }
        names.push(format!("_R{}", "Nv".repeat(5000)));
        names.push(format!("_Z1f{}i", "PK".repeat(32_000)));
        for name in names {
            assert!(demangle(&name) == name, "{name:.60}");
        }
    }
}
