//! Tells make and compiler caches about the files that pimcc reads and clang does not: the
//! decision file and plugins.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_128;

use super::cc1::Cc1;
use super::options::Options;
use super::prescan;
use crate::toolchain::process::CommandLine;
use crate::toolchain::response;

/// Whether a call that only preprocesses still has something to be added to it.
pub fn need_jobs(args: &[OsString], options: &Options) -> bool {
    options.dependencies().next().is_some()
        && prescan::find(args, "-E -M -MM").is_some()
        && prescan::find(args, "-###").is_none()
}

/// Lists the files in the depfile of `job`, if it writes one.
pub fn add_to_depfile(job: &mut CommandLine, options: &Options) {
    if !job.args.iter().any(|arg| arg == "-dependency-file") {
        return;
    }
    for file in options.dependencies() {
        let mut entry = OsString::from("-fdepfile-entry=");
        entry.push(file);
        job.args.insert(1, entry);
    }
}

/// ccache hashes preprocessed text, and watches the files that its line markers name. So the
/// output of `-E` ends with markers for each file and for its content.
pub fn add_to_preprocessed(job: &Cc1, options: &Options) -> Result<()> {
    let has_line_markers = job.action().is_some_and(|action| action == "-E") && !job.has("-P");
    let Some(output) = job.output().filter(|_| has_line_markers) else {
        return Ok(());
    };
    for file in options.dependencies() {
        let content = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let mut markers = b"# 1 ".to_vec();
        response::push_quoted(&mut markers, file.as_os_str());
        writeln!(markers, "\n# 1 \"<pimcc {:032x}>\"", xxh3_128(&content))?;
        append(&output, &markers).with_context(|| format!("cannot write {}", output.display()))?;
    }
    Ok(())
}

fn append(output: &Path, text: &[u8]) -> io::Result<()> {
    if output == "-" {
        io::stdout().write_all(text)
    } else {
        OpenOptions::new()
            .append(true)
            .open(output)?
            .write_all(text)
    }
}
