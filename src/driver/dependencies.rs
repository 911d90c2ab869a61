//! Tells make and compiler caches about the files that pimcc reads and clang does not: the
//! decision file, the region file and plugins.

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
use crate::toolchain::{Tool, response};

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

/// Compiler caches hash preprocessed text, and ccache watches the files that its line markers name.
/// So the output of `-E` ends with markers for each file and for its content. Under `-P`, which
/// sccache uses, the hash of the content is spelled in spaces and tabs, which any reader skips.
pub fn add_to_preprocessed(job: &Cc1, options: &Options) -> Result<()> {
    let is_preprocessing =
        job.action().is_some_and(|action| action == "-E") && job.tool() == Tool::Clang;
    let Some(output) = job.output().filter(|_| is_preprocessing) else {
        return Ok(());
    };
    for file in options.dependencies() {
        let content = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let hash = xxh3_128(&content);
        let mut text = Vec::new();
        if job.has("-P") {
            text.extend((0..u128::BITS).map(|bit| if hash >> bit & 1 == 0 { b' ' } else { b'\t' }));
            text.push(b'\n');
        } else {
            text.extend(b"# 1 ");
            response::push_quoted(&mut text, file.as_os_str());
            writeln!(text, "\n# 1 \"<pimcc {hash:032x}>\"")?;
        }
        append(&output, &text).with_context(|| format!("cannot write {}", output.display()))?;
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
