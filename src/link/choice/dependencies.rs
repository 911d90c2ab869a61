//! Checks the indirect libraries: those that a program's shared libraries need in turn. GNU ld
//! reads them, to export the symbols that they use and to report those that they lack. lld does not
//! read them, so it may link only if they make no difference.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use rustc_hash::FxHashSet;

use super::files::{FileKind, Files};
use super::library::{Library, LibraryUse};
use super::options::KnownOptions;
use super::resolution::Resolution;
use crate::format::mapped_file::map;
use crate::link::line::GNU_LD_FOLDERS;

pub fn check(resolution: &Resolution<'_>, files: &Files, options: &KnownOptions<'_>) -> Result<()> {
    if options.is_shared {
        return Ok(());
    }
    let indirect = open_indirect(resolution, files, options)?;
    let mut indirect_symbols = Vec::new();
    for (path, content) in &indirect {
        for (name, usage) in Library::parse(content)?.symbols()? {
            let state = resolution.symbols.get(name);
            // Position-independent code leaves a weak reference to the loader under both linkers.
            let is_open = state.is_used_by_object
                && !state.is_defined()
                && usage == LibraryUse::Defines
                && !options.is_position_independent;
            ensure!(
                state.is_hidden || !(state.is_in_object || is_open),
                "the program shares {} with {}, which it does not link itself",
                name.escape_ascii(),
                path.display()
            );
            indirect_symbols.push((name, usage));
        }
    }

    let direct_symbols = resolution
        .libraries
        .iter()
        .flat_map(|linked| &linked.symbols);
    let is_lacking = |name: &&[u8]| {
        let state = resolution.symbols.get(name);
        !state.has_version_in_library && (!state.is_in_object || state.is_hidden)
    };
    let mut lacking: FxHashSet<_> = (direct_symbols.chain(&indirect_symbols))
        .filter(|(_, usage)| matches!(usage, LibraryUse::Needs | LibraryUse::NeedsVersion))
        .map(|&(name, _)| name)
        .filter(is_lacking)
        .collect();
    for (name, usage) in &indirect_symbols {
        if matches!(usage, LibraryUse::Defines | LibraryUse::DefinesOldVersion) {
            lacking.remove(name);
        }
    }
    match lacking.into_iter().min() {
        Some(name) => anyhow::bail!(
            "a shared library needs {}, which is undefined",
            name.escape_ascii()
        ),
        None => Ok(()),
    }
}

/// A library's name, and the folders in the run path of the one that needs it.
type Need = (Vec<u8>, Vec<PathBuf>);

fn open_indirect(
    resolution: &Resolution<'_>,
    files: &Files,
    options: &KnownOptions<'_>,
) -> Result<Vec<(PathBuf, Mmap)>> {
    let linked = resolution.libraries.iter();
    let mut seen: FxHashSet<_> = linked.clone().map(|it| it.name.to_vec()).collect();
    let mut needs: Vec<Need> = linked
        .flat_map(|it| needs_of(&it.library, it.path))
        .collect();
    let variable = env::var_os("LD_LIBRARY_PATH");
    let lists = options.run_paths.iter().copied().chain(variable.as_deref());
    let named: Vec<_> = lists.flat_map(env::split_paths).collect();

    let mut opened = Vec::new();
    while let Some((name, run_path)) = needs.pop() {
        if !seen.insert(name.clone()) {
            continue;
        }
        let folders = named.iter().chain(&run_path).map(PathBuf::as_path);
        let folders = folders.chain(GNU_LD_FOLDERS.iter().map(Path::new));
        let path = (dropped_library(files, &name).into_iter())
            .chain(folders.map(|folder| folder.join(OsStr::from_bytes(&name))))
            .find(|path| path.is_file())
            .with_context(|| {
                format!(
                    "a shared library needs {}, which is not in the usual folders",
                    name.escape_ascii()
                )
            })?;
        let content = map(&path)?;
        let library = Library::parse(&content).with_context(|| path.display().to_string())?;
        needs.extend(needs_of(&library, &path));
        opened.push((path, content));
    }
    Ok(opened)
}

/// The library with this soname, if the line names it and `--as-needed` has dropped it.
fn dropped_library(files: &Files, name: &[u8]) -> Option<PathBuf> {
    let mut libraries = files
        .all
        .iter()
        .filter(|file| file.kind == FileKind::Library);
    let file = libraries
        .find(|file| Library::parse(file.content()).is_ok_and(|it| it.soname == Some(name)))?;
    Some(file.input.path.clone())
}

fn needs_of(library: &Library<'_>, path: &Path) -> Vec<Need> {
    let list = library.run_path.map(OsStr::from_bytes);
    let folders: Vec<_> = (list.into_iter().flat_map(env::split_paths))
        .map(|folder| match folder.strip_prefix("$ORIGIN") {
            Ok(rest) => path.with_file_name("").join(rest),
            Err(_) => folder,
        })
        .collect();
    let needed = library.needed.iter();
    needed
        .map(|name| (name.to_vec(), folders.clone()))
        .collect()
}
