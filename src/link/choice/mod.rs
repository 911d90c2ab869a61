//! Decides whether lld may link in place of GNU ld, which takes several times as long.
//!
//! The two can make different programs with no warning, so lld gets only links whose options and
//! inputs are all of listed kinds. They also choose archive members and `--as-needed` libraries by
//! different rules. This module *resolves* the link: it makes that choice by GNU ld's rules, and
//! hands lld the outcome. An error from this module is a reason to run GNU ld, and never fails the
//! link.

mod dependencies;
mod files;
mod library;
mod object_file;
mod options;
mod resolution;
mod script;
mod symbols;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::files::Files;
use self::options::KnownOptions;
use self::resolution::{Resolution, Taken};
use super::archive;
use super::line::Line;

/// A link from which lld makes the program that GNU ld would.
pub struct ResolvedLink {
    pub args: Vec<OsString>,
    /// The archives and scripts that were read, and that `args` no longer names.
    pub consulted: Vec<PathBuf>,
}

/// Checks the options of `line` alone.
pub fn check_options(line: &Line) -> Result<()> {
    KnownOptions::of(line).map(drop)
}

/// Resolves `line`. The archive members that it needs are copied to `folder`.
pub fn resolve(line: &Line, folder: &Path) -> Result<ResolvedLink> {
    let options = KnownOptions::of(line)?;
    let files = Files::read(line)?;
    let resolution = Resolution::of(&files, &options)?;
    dependencies::check(&resolution, &files, &options)?;

    let mut args = options.for_lld.clone();
    for (number, taken) in resolution.taken.iter().enumerate() {
        match taken {
            Taken::File(word) => args.push(word.into()),
            Taken::Archive(path) => args.extend(archive::as_whole(path)),
            Taken::Members(path, members) => {
                let name = path.file_name().unwrap_or_default().display();
                let copy = folder.join(format!("{number}-{name}"));
                archive::write(&copy, members.iter().copied())?;
                args.extend(archive::as_whole(&copy));
            }
        }
    }
    Ok(ResolvedLink {
        args,
        consulted: files.besides_objects().map(Path::to_owned).collect(),
    })
}
