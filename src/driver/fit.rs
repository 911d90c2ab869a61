//! Checks that a linked program has taken every decision of its decision file. Only the link sees
//! the whole program, so no earlier step can.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use object::{Object, ObjectSection};

use super::options::Options;
use crate::binary::{Binary, Contents, Function};
use crate::format::block_map::{self, Unit};
use crate::format::decisions::Decisions;
use crate::format::ids::RegionId;
use crate::marking;

const MAX_NAMED: usize = 10;

/// Checks `output`, which the linker has made from `link_args`.
pub fn check(output: &Path, link_args: &[OsString], options: &Options) -> Result<()> {
    let has = |option: &str| link_args.iter().any(|arg| arg == option);
    if has("-r") || !output.is_file() {
        return Ok(());
    }
    // libtool drops flags from links, and users put them into CFLAGS alone.
    let recorded = options
        .settings
        .decisions
        .is_none()
        .then(|| unit_with_decisions(output))
        .flatten();
    let from_map = |name| recorded.as_ref()?.setting(name).map(PathBuf::from);
    let Some(file) = (options.settings.decisions.clone()).or_else(|| from_map("decisions")) else {
        return Ok(());
    };
    let is_target = match options
        .settings
        .program
        .clone()
        .or_else(|| from_map("program"))
    {
        Some(program) => is_named(output, &program),
        None => !has("-shared"),
    };
    if !is_target {
        return Ok(());
    }

    let decisions = Decisions::read(&file)?;
    let files = [output.to_owned()]
        .into_iter()
        .chain(shared_libraries(link_args));
    let contents: Vec<Contents> = files
        .filter_map(|path| Contents::open(&path).ok())
        .collect();
    let binaries: Vec<Binary<'_>> = contents
        .iter()
        .filter_map(|it| Binary::parse(it).ok())
        .collect();
    let functions: Vec<&Function<'_>> = binaries.iter().flat_map(Binary::functions).collect();
    let misfit = Misfit::find(&decisions, &binaries, &functions);
    if misfit.unfit == 0 {
        return Ok(());
    }
    bail!(
        "{} {}\n  Profile this build again, with the same flags, and solve anew. If the file is for \
         another program of the build, name that one with --pim-program=NAME.",
        file.display(),
        misfit.describe(output)
    )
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
fn shared_libraries(link_args: &[OsString]) -> Vec<PathBuf> {
    let values = |option: &'static [u8]| {
        (link_args
            .iter()
            .filter_map(move |arg| arg.as_bytes().strip_prefix(option)))
        .map(OsStr::from_bytes)
    };
    let searched = values(b"-l").filter_map(|name| {
        let file = format!("lib{}.so", name.display());
        values(b"-L")
            .map(|folder| Path::new(folder).join(&file))
            .find(|path| path.is_file())
    });
    let is_library = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".so") || name.contains(".so.")
    };
    let libraries: BTreeSet<_> = link_args
        .iter()
        .map(PathBuf::from)
        .filter(is_library)
        .chain(searched)
        .collect();
    libraries.into_iter().collect()
}

#[derive(Default)]
struct Misfit {
    fit: usize,
    unfit: usize,
    /// Functions that have other code, or other regions, than when they were profiled.
    changed: BTreeSet<String>,
    /// Functions that were compiled without this version of the file.
    stale: BTreeSet<String>,
    missing: BTreeSet<String>,
}

impl Misfit {
    fn find(decisions: &Decisions, binaries: &[Binary<'_>], functions: &[&Function<'_>]) -> Self {
        let digest = marking::decisions_setting(decisions);
        let by_name: HashMap<_, _> = functions
            .iter()
            .map(|function| (function.id.name_bits(), &function.name))
            .collect();
        let mut misfit = Self::default();
        for row in decisions.rows() {
            if [RegionId::OUTSIDE, RegionId::MAIN].contains(&row.region) {
                continue;
            }
            let found = (binaries.iter()).find_map(|binary| {
                Some(&binary.functions()[binary.position(row.region)?.function])
            });
            let id = row.region.function;
            match (found, by_name.get(&id.name_bits())) {
                (Some(function), _) if function.settings().contains(&digest) => {
                    misfit.fit += 1;
                    continue;
                }
                (Some(function), _) => misfit.stale.insert(function.name.clone()),
                (None, Some(&name)) => misfit.changed.insert(name.clone()),
                (None, None) => misfit.missing.insert(id.to_string()),
            };
            misfit.unfit += 1;
        }
        misfit
    }

    fn describe(&self, output: &Path) -> String {
        let (output, unfit, all) = (output.display(), self.unfit, self.fit + self.unfit);
        let mut text = match self.fit {
            0 => {
                format!("does not fit {output} at all: none of its {all} regions got its decision")
            }
            _ => format!(
                "fits {output} only in part: {unfit} of its {all} regions did not get their decision"
            ),
        };
        for (reason, names) in [
            (
                "changed since the profile, or marked at another granularity",
                &self.changed,
            ),
            (
                "compiled without these decisions, so rebuild them",
                &self.stale,
            ),
            ("not in the program, or not marked", &self.missing),
        ] {
            let mut shown: Vec<_> = names.iter().take(MAX_NAMED).cloned().collect();
            shown.extend(
                (names.len() > MAX_NAMED).then(|| format!("and {} more", names.len() - MAX_NAMED)),
            );
            if !shown.is_empty() {
                text += &format!("\n  {reason}: {}", shown.join(", "));
            }
        }
        text
    }
}
