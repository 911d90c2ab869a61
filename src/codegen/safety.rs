//! What a module and llc's flags may hold for a split to be invisible. Every list here names what
//! is known to be safe, so a feature that nobody thought of keeps its module whole.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail, ensure};

use super::assembly;
use crate::ir::{Global, Linkage, Module};

/// Flags that act on one function or variable at a time. A name that ends in `=` takes any value.
const LLC_FLAGS: &str = "-O0 -O1 -O2 -O3 -addrsig -asm-verbose= -data-sections -debugger-tune= \
    -discard-value-names -emit-call-site-info -enable-no-infs-fp-math -enable-no-nans-fp-math \
    -enable-no-signed-zeros-fp-math -fp-contract= -function-sections -mattr= -mcpu= \
    -relocation-model=pic -relocation-model=static -use-ctors";

/// Module flags that each part may repeat.
const MODULE_FLAGS: [&str; 19] = [
    "Debug Info Version",
    "Dwarf Version",
    "EnableSplitLTOUnit",
    "PIC Level",
    "PIE Level",
    "RtLibUseGOT",
    "ThinLTO",
    "UnifiedLTO",
    "Virtual Function Elim",
    "cf-protection-branch",
    "cf-protection-return",
    "debug-info-assignment-tracking",
    "direct-access-external-data",
    "frame-pointer",
    "openmp",
    "override-stack-alignment",
    "SemanticInterposition",
    "uwtable",
    "wchar_size",
];

/// Named metadata that each part may repeat.
const NAMED_METADATA: [&str; 5] = [
    "llvm.dbg.cu",
    "llvm.errno.tbaa",
    "llvm.ident",
    "llvm.linker.options",
    "llvm.module.flags",
];

/// Metadata on functions and variables that ties them to no other.
const ATTACHMENTS: [&str; 6] = [
    "callback",
    "dbg",
    "prof",
    "section_prefix",
    "type",
    "vcall_visibility",
];

/// LLVM's own variables that the first part can emit alone.
pub const CONSTRUCTOR_LISTS: [&str; 2] = ["llvm.global_ctors", "llvm.global_dtors"];

/// The first of llc's flags that is not known to be safe.
pub fn unknown_llc_flag(flags: &[OsString]) -> Option<&OsString> {
    flags.iter().find(|flag| {
        let flag = flag.as_bytes();
        !(LLC_FLAGS.split(' ').map(str::as_bytes))
            .any(|name| flag == name || (name.ends_with(b"=") && flag.starts_with(name)))
    })
}

/// Fails with the reason unless all that `module` holds outside its instructions is known.
///
/// In a shared library, a `dso_local` export is reached through a label that only its own part has.
/// LLVM's C interface does not show `dso_local`, so `may_bind_exports` says whether there may be any.
pub fn check(module: &Module, may_bind_exports: bool) -> Result<()> {
    let triple = module.triple();
    ensure!(
        triple.starts_with("x86_64-") && triple.contains("-linux") && !triple.ends_with("x32"),
        "the target is {triple}"
    );
    ensure!(!module.has_ifuncs(), "it has an ifunc");
    ensure!(
        assembly::may_stay_in_first_part(&module.asm()),
        "it has file-scope assembly"
    );
    let flags = module.flag_names();
    ensure!(
        !may_bind_exports || flags.iter().any(|flag| flag == b"PIE Level"),
        "a shared library may bind its exports locally"
    );
    check_names(&flags, &MODULE_FLAGS)?;
    check_names(&module.metadata_names(), &NAMED_METADATA)?;

    let attachments = ATTACHMENTS.map(|name| module.attachment_kind(name));
    for global in definitions(module) {
        let is_known = global
            .attachment_kinds()
            .iter()
            .all(|kind| attachments.contains(kind))
            && !global.as_function().is_some_and(|it| it.has_side_data())
            && has_known_name(global);
        ensure!(is_known, "{} is unusual", global.display_name());
    }
    Ok(())
}

/// The functions, variables and aliases that the object will define.
pub fn definitions(module: &Module) -> impl Iterator<Item = Global<'_>> {
    // Such variables emit nothing. Every part keeps `llvm.used`, which sets flags on sections.
    let is_emitted = |global: &Global<'_>| {
        !global.is_declaration()
            && global.linkage() != Linkage::AvailableExternally
            && global.section() != Some(b"llvm.metadata")
    };
    (module.functions().map(|function| *function))
        .chain(module.global_variables().map(|variable| *variable))
        .chain(module.aliases())
        .filter(is_emitted)
}

fn check_names(names: &[Vec<u8>], known: &[&str]) -> Result<()> {
    for name in names {
        if !name.starts_with(b"pimcc") && !known.iter().any(|known| known.as_bytes() == name) {
            bail!("it has the metadata \"{}\"", name.escape_ascii());
        }
    }
    Ok(())
}

/// Whether the symbol is spelled as the IR names it, and means nothing special to the assembler.
fn has_known_name(global: Global<'_>) -> bool {
    let name = global.name();
    if name.starts_with(b"llvm.") {
        return CONSTRUCTOR_LISTS.iter().any(|list| list.as_bytes() == name);
    }
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_.$-".contains(byte);
    name.iter().all(is_plain) && (global.linkage() == Linkage::Private || !name.starts_with(b".L"))
}
