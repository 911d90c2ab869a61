//! Checks the settings that name parts of a program, such as `--pim-only`. Only the link sees the
//! whole program, so only it can tell that a name matches nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::{Object, ObjectSection};

use super::fit;
use super::line::Line;
use crate::format::block_map::{self, Unit};
use crate::format::elf::{self, Contents, MarkedCode, MarkedFunction};
use crate::marking::{Marker, Roi, Settings};
use crate::toolchain::report;

/// Checks the output that the linker has made from `line`, under the link's own `settings`.
pub fn check(line: &Line, settings: &Settings) -> Result<()> {
    let output = line.output();
    if line.is_partial() || !output.is_file() {
        return Ok(());
    }
    let is_asked = settings.marker != Marker::None && names_parts(&settings.flags().concat());
    if !is_asked && !records_named_parts(output) {
        return Ok(());
    }
    let files = std::iter::once(output.to_owned()).chain(shared_libraries(line));
    let contents: Vec<_> = files.filter_map(|it| Contents::open(&it).ok()).collect();
    let units: Vec<_> = (contents
        .iter()
        .map(|it| elf::map_units(it).unwrap_or_default()))
    .collect();

    // The settings that the objects record count too, since the link may lack them: libtool drops
    // flags from links, and users put them into CFLAGS alone.
    let recorded: BTreeSet<_> = units
        .iter()
        .take(1)
        .flatten()
        .map(|it| &it.settings)
        .collect();
    let mut all = Vec::from_iter(is_asked.then(|| settings.clone()));
    all.extend((recorded.into_iter()).filter_map(|flags| Settings::from_flags(flags).ok()));
    let is_target = match [settings]
        .into_iter()
        .chain(&all)
        .find_map(|it| it.program.as_ref())
    {
        Some(program) => is_named(output, program),
        None => !line.is_shared(),
    };
    if !is_target {
        return Ok(());
    }

    let code: Vec<_> = (contents.iter().filter_map(|it| MarkedCode::read(it).ok())).collect();
    let functions: Vec<_> = code.iter().flat_map(|it| &it.functions).collect();
    // These are only warnings, since a configure script's probes lack the functions too.
    let mut warnings = unmatched_patterns(&all, &units.concat());
    warnings.extend(missing_roi(&all, &functions));
    for warning in warnings {
        report(format!("pimcc: warning: {} {warning}\n", output.display()));
    }
    if let Some(file) = all.iter().find_map(|it| it.regions.as_ref()) {
        let own = code.first().map_or(&[][..], |it| &it.functions);
        fit::check_regions(file, output, &functions, own)?;
    }
    match all.iter().find_map(|it| it.decisions.as_ref()) {
        Some(file) => fit::check_decisions(file, output, &functions),
        None => Ok(()),
    }
}

/// Whether `text` holds a stored flag that names some part of a program.
fn names_parts(text: &(impl AsRef<[u8]> + ?Sized)) -> bool {
    let text = text.as_ref();
    memchr::memmem::find_iter(text, "--pim-").any(|at| {
        let is = |flag: &str| text[at + "--pim-".len()..].starts_with(flag.as_bytes());
        // The value ends where the next flag starts, or at a length byte of the block map.
        let is_roi = |value: &str| {
            let next = text.get(at + "--pim-roi=".len() + value.len());
            is(&format!("roi={value}")) && next.is_none_or(|it| *it == b'-' || *it < b' ')
        };
        ["decisions=", "regions=", "only=", "skip=", "offload="]
            .into_iter()
            .any(is)
            || (is("roi=") && !is_roi("main") && !is_roi("none"))
    })
}

/// Whether the block map of `output` holds such a flag. Most links need no check, so this searches
/// the map's bytes without decoding them.
fn records_named_parts(output: &Path) -> bool {
    let search = || {
        let contents = Contents::open(output).ok()?;
        let file = object::File::parse(contents.bytes()).ok()?;
        Some(names_parts(
            file.section_by_name(block_map::SECTION)?.data().ok()?,
        ))
    };
    search().unwrap_or(false)
}

/// Describes each glob of `--pim-only`, `--pim-skip` and `--pim-offload` that matched nothing in
/// any file.
fn unmatched_patterns(all: &[Settings], units: &[Unit]) -> Vec<String> {
    let patterns_of = |settings: &Settings| -> Vec<(&str, String)> {
        let lists = [
            ("only", &settings.only),
            ("skip", &settings.skip),
            ("offload", &settings.offload),
        ]
        .into_iter();
        let patterns = lists.flat_map(|(flag, lists)| {
            (lists.iter().flat_map(|it| it.iter())).map(move |it| (flag, it.text().to_owned()))
        });
        patterns.collect()
    };
    let (mut given, mut matched) = (BTreeSet::new(), BTreeSet::new());
    let distinct: BTreeSet<_> = units
        .iter()
        .map(|it| (&it.settings, &it.unmatched))
        .collect();
    for (flags, unmatched) in distinct {
        for pattern in Settings::from_flags(flags).iter().flat_map(patterns_of) {
            if !unmatched.contains(&pattern.1) {
                matched.insert(pattern.clone());
            }
            given.insert(pattern);
        }
    }
    let asked: BTreeSet<_> = all.iter().flat_map(patterns_of).collect();
    let describe = |pattern @ (flag, glob): &(&str, String)| match given.contains(pattern) {
        true => format!(
            "has no function or file that matches --pim-{flag}={glob}; check the spelling, and \
             whether the function was inlined"
        ),
        false => format!("has no file that was compiled with --pim-{flag}={glob}"),
    };
    asked.difference(&matched).map(describe).collect()
}

/// Describes each glob of `--pim-roi` that matches no function which was compiled with it.
fn missing_roi(all: &[Settings], functions: &[&MarkedFunction<'_>]) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    for settings in all {
        let Roi::Function(names) = &settings.roi else {
            continue;
        };
        let flag = names.to_string();
        let with_flag = || (functions.iter()).filter(|it| it.unit.setting("roi") == Some(&flag));
        let missing = (names.iter()).filter(|name| !with_flag().any(|it| name.names(it.symbol())));
        warnings.extend(missing.map(|name| {
            format!(
                "has no marked function {}, so --pim-roi never starts the region of interest there",
                name.text()
            )
        }));
    }
    warnings
}

/// Whether `output` is `program`. Cargo links `my-tool` as `my_tool-HASH`, and libtool links a
/// second copy as `lt-my-tool`.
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
