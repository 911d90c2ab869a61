//! Checks of settings that name parts of a program. Only the link sees all of it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::{Object, ObjectSection};

use super::fit;
use super::line::Line;
use crate::binary::{Binary, Contents};
use crate::format::block_map::{self, Unit};
use crate::marking::{self, Roi, Settings};
use crate::toolchain::report;

/// Checks the output that the linker has made from `line`.
pub fn check(line: &Line, settings: &Settings) -> Result<()> {
    let output = line.output();
    if line.has("r") || !output.is_file() {
        return Ok(());
    }
    // libtool drops flags from links, and users put them into CFLAGS alone.
    let recorded = settings
        .decisions
        .is_none()
        .then(|| unit_with_decisions(output))
        .flatten();
    let setting = |given: &Option<PathBuf>, name| {
        given
            .clone()
            .or_else(|| recorded.as_ref()?.setting(name).map(PathBuf::from))
    };
    let decisions = setting(&settings.decisions, "decisions");
    let is_target = match setting(&settings.program, "program") {
        Some(program) => is_named(output, &program),
        None => !line.has("shared"),
    };
    if !is_target || (decisions.is_none() && !matches!(settings.roi, Roi::Function(_))) {
        return Ok(());
    }

    let files = std::iter::once(output.to_owned()).chain(shared_libraries(line));
    let contents: Vec<Contents> = files
        .filter_map(|path| Contents::open(&path).ok())
        .collect();
    let binaries: Vec<Binary<'_>> = contents
        .iter()
        .filter_map(|it| Binary::parse(it).ok())
        .collect();
    let mut functions = binaries.iter().flat_map(Binary::functions);
    // Not an error, since a configure script's probes lack the function too.
    if let Roi::Function(name) = &settings.roi
        && !functions.any(|function| marking::is_named(function.symbol(), name))
    {
        report(format!(
            "pimcc: warning: {} has no marked function {name}, so --pim-roi never starts the \
             region of interest\n",
            output.display()
        ));
    }
    decisions.map_or(Ok(()), |file| fit::check(&file, output, &binaries))
}

fn unit_with_decisions(output: &Path) -> Option<Unit> {
    let contents = Contents::open(output).ok()?;
    let file = object::File::parse(contents.bytes()).ok()?;
    let section = file.section_by_name(block_map::SECTION)?.data().ok()?;
    memchr::memmem::find(section, b"--pim-decisions=")?;
    let units = block_map::read(section).ok()?;
    units
        .into_iter()
        .find(|unit| unit.setting("decisions").is_some())
}

/// Cargo links `my-tool` as `my_tool-HASH`, and libtool links a second copy as `lt-my-tool`.
fn is_named(output: &Path, program: &Path) -> bool {
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .replace('-', "_")
    };
    let (linked, wanted) = (name(output), name(program));
    let is_hash =
        |rest: &str| rest.len() == 16 && rest.bytes().all(|digit| digit.is_ascii_hexdigit());
    (linked
        .strip_prefix("lt_")
        .unwrap_or(&linked)
        .strip_prefix(&wanted))
    .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('_').is_some_and(is_hash))
}

/// The shared libraries that the link names. A simulation profiles them too.
fn shared_libraries(line: &Line) -> BTreeSet<PathBuf> {
    let is_library = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".so") || name.contains(".so.")
    };
    let paths = line.inputs().into_iter().map(|input| input.path);
    paths.filter(is_library).collect()
}
