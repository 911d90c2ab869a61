//! The options of a link that bear on its bitcode. lld applies those of the optimiser itself.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};

use crate::link::line::{Line, is_listed};
use crate::link::rust;

/// Options that work only if the linker generates the code itself.
const UNSUPPORTED: [&str; 7] = [
    "emit-asm",
    "emit-llvm",
    "thinlto-distributor",
    "thinlto-single-module",
    "thinlto-prefix-replace",
    "thinlto-object-suffix-replace",
    "thinlto-emit-index-files",
];

/// Options that change no object.
const ABOUT_THE_RUN: &str = "cache-dir cache-policy jobs thinlto thinlto-cache-dir \
    thinlto-cache-policy thinlto-jobs";
/// Options whose whole effect on an object follows from their value, or the file that it names.
const REPEATABLE: &str = "CGO0 CGO1 CGO2 CGO3 O0 O1 O2 O3 basic-block-address-map \
    basic-block-sections dwo_dir mcpu sample-profile whole-program-visibility";
/// How the linker's own options for LTO start.
const PREFIXES: [&str; 4] = ["lto-", "thinlto-", "opt-remarks-", "load-pass-plugin"];

pub fn check_supported(line: &Line) -> Result<()> {
    match UNSUPPORTED.iter().find(|it| line.lto_option(it).is_some()) {
        Some(name) => bail!("the linker's option {name} would leave bitcode unmarked: remove it"),
        None => Ok(()),
    }
}

pub fn level(line: &Line) -> &OsStr {
    line.lto_option("O").unwrap_or("2".as_ref())
}

pub fn job_limit(line: &Line) -> Option<NonZero<usize>> {
    let limit = line.lto_option("thinlto-jobs").or(line.lto_option("jobs"));
    limit?.to_str()?.parse().ok()
}

pub fn splits_functions(line: &Line) -> bool {
    line.lto_option("basic-block-sections").is_some()
        || for_llvm(line).any(|option| option == "-split-machine-functions")
}

pub fn emulates_tls(line: &Line) -> bool {
    for_llvm(line).any(|option| option == "-emulated-tls" || option == "-emulated-tls=1")
}

/// The flags with which llc generates the code that lld would, after optimising at `level`.
pub fn for_llc(line: &Line, level: &OsStr) -> Vec<OsString> {
    let machine_level = match line.lto_option("CGO") {
        Some(level) => level,
        // At level 0, clang gives each function the attribute `optnone`. rustc does not, so its
        // code needs `-O0` here.
        None if level == "3" || (level == "0" && rust::kind(line).is_some()) => level,
        None => "2".as_ref(),
    };
    let is_fixed = !(line.has("pie pic-executable") || line.is_shared() || line.is_partial());
    let model = if is_fixed { "static" } else { "pic" };
    let mut flags = vec![
        joined("-O", machine_level),
        joined("-relocation-model=", model.as_ref()),
    ];
    flags.extend(["-function-sections", "-data-sections", "-addrsig"].map(Into::into));
    flags.extend((machine_level != "0").then(|| "-emit-call-site-info".into()));
    flags.extend(line.lto_option("mcpu").map(|cpu| joined("-mcpu=", cpu)));
    let sections = line.lto_option("basic-block-sections");
    flags.extend(sections.map(|which| joined("-basic-block-sections=", which)));
    let address_map = line.lto_option("basic-block-address-map");
    flags.extend(address_map.map(|_| "-basic-block-address-map".into()));
    flags.extend(for_llvm(line).map(Into::into));
    flags
}

/// The options' part of a cache key, or `None` if the effects of some option are not known.
pub fn key(line: &Line) -> Option<Vec<u8>> {
    let mut key = format!("{:?}", for_llc(line, level(line))).into_bytes();
    for argument in line.arguments() {
        let (name, value) = (argument.name, argument.value.as_bytes());
        let (name, value) = match name {
            b"mllvm" | b"plugin-opt" => match memchr::memchr(b'=', value) {
                Some(at) => (&value[..at], &value[at + 1..]),
                None => (value, &[][..]),
            },
            _ if PREFIXES.iter().any(|it| name.starts_with(it.as_bytes())) => {
                (name.strip_prefix(b"lto-").unwrap_or(name), value)
            }
            _ => continue,
        };
        if is_listed(ABOUT_THE_RUN, name) {
            continue;
        }
        if !name.starts_with(b"-") && !is_listed(REPEATABLE, name) {
            return None;
        }
        let content = fs::read(OsStr::from_bytes(value)).unwrap_or_default();
        key.extend([name, b"=", value, &content.len().to_le_bytes(), &content].concat());
    }
    Some(key)
}

/// The options that go to LLVM itself.
pub fn for_llvm(line: &Line) -> impl Iterator<Item = &OsStr> {
    (line.values("mllvm plugin-opt")).filter(|option| option.as_bytes().starts_with(b"-"))
}

pub fn joined(flag: &str, value: &OsStr) -> OsString {
    [flag.as_ref(), value].join(OsStr::new(""))
}
