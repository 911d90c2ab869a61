//! What a link line tells about the Rust crate that it is for.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs};

use anyhow::{Result, ensure};
use memchr::memmem;

use super::archive::{ArchiveMember, members};
use super::line::Line;
use crate::format::mapped_file::map;
use crate::ir::Module;
use crate::toolchain::report;

const ADD_THE_FLAG: &str = "add -Clinker-plugin-lto to rustflags, or to rustdocflags for a doctest. \
    `pimtool init cargo` puts it under [build], which cargo ignores if there is a RUSTFLAGS \
    variable or rustflags under [target]";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Crate {
    /// Code that the user will run.
    Product,
    /// A build script, a program that one compiles, or a procedural macro. It runs on the real
    /// machine, where markers may be illegal instructions or leave files behind.
    BuildTool,
}

/// What is being linked, if rustc asked for the link.
pub fn kind(line: &Line) -> Option<Crate> {
    let is_rustcs = |file: &[u8]| is_code_unit(file) || file.ends_with(b".rlib");
    if !line.files().any(|file| is_rustcs(file.as_bytes())) {
        return None;
    }
    let is_tool = is_build_script(line.output()) || is_macro(line) || is_for_build_script(line);
    Some(if is_tool {
        Crate::BuildTool
    } else {
        Crate::Product
    })
}

fn is_code_unit(name: &[u8]) -> bool {
    name.ends_with(b".rcgu.o")
}

/// Fails if rustc has compiled the crate to machine code, whatever else the link holds.
pub fn check_is_bitcode(line: &Line) -> Result<()> {
    for path in line.files().map(Path::new) {
        let is_library = path.extension().is_some_and(|it| it == "rlib");
        let is_prebuilt = path.ancestors().any(|folder| folder.ends_with("rustlib"));
        let is_rustcs = is_code_unit(path.as_os_str().as_bytes()) || (is_library && !is_prebuilt);
        let Some(content) = is_rustcs.then(|| map(path).ok()).flatten() else {
            continue;
        };
        let is_machine_code = |unit: &ArchiveMember<'_>| {
            unit.name.is_none_or(is_code_unit) && !Module::is_bitcode(unit.bytes())
        };
        if !members(path, &content).iter().any(is_machine_code) {
            continue;
        }
        ensure!(
            is_library,
            "rustc handed over machine code, which cannot be marked: {ADD_THE_FLAG}. To leave \
             the Rust code unmarked, add -Clink-arg=--pim-marker=none"
        );
        // This is only a warning, since rustc makes no bitcode of a `#![no_builtins]` crate.
        report(format!(
            "pimcc: warning: {} is machine code, and stays unmarked: {ADD_THE_FLAG}\n",
            path.display()
        ));
    }
    Ok(())
}

fn is_build_script(output: &Path) -> bool {
    let name = output.file_name().unwrap_or_default().as_bytes();
    let mut near = output.ancestors().skip(2).take(3);
    name.starts_with(b"build_script_") && near.any(|folder| folder.ends_with("build"))
}

/// Whether the link is of a procedural macro. Any library may link `proc_macro`, so this looks for
/// a symbol that only a macro exports.
fn is_macro(line: &Line) -> bool {
    (line.values("version-script"))
        .filter_map(|script| fs::read(script).ok())
        .any(|script| memmem::find(&script, b"__rustc_proc_macro_decls_").is_some())
}

/// Whether a running build script asked rustc for this program, as it may to see what works. A
/// program that the script builds through cargo counts as a product.
fn is_for_build_script(line: &Line) -> bool {
    env::var_os("NUM_JOBS").is_some()
        && env::var_os("OUT_DIR").is_some_and(|folder| line.output().starts_with(folder))
        && cargo_folder(line).is_none()
}

/// Whether rustc optimised `module`. Only then does it tell LLVM that values are initialised.
pub fn was_optimised(module: &Module) -> bool {
    module.definitions().any(|function| {
        let mut parameters = (0..).map_while(|index| function.parameter_attributes(index));
        parameters.any(|attributes| attributes.has("noundef"))
    })
}

/// The folder of cargo's profile, such as `target/release`, if the output is in one.
pub fn cargo_folder(line: &Line) -> Option<&Path> {
    let folder = line.output().parent()?;
    (folder.parent()).filter(|_| folder.ends_with("deps") || folder.ends_with("examples"))
}
