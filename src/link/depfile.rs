//! Corrects the file of `--dependency-file`. The linker lists the temporary files that pimcc gave
//! it, where make must see the files that they came from.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use memchr::memmem;

use super::line::Line;

/// If `line` asks for a dependency file, lists `files` there in place of the files in the folder
/// `temporary`.
pub fn correct<'a>(
    line: &Line,
    temporary: &Path,
    files: impl Iterator<Item = &'a Path>,
) -> Result<()> {
    let Some(path) = line.values("dependency-file").last() else {
        return Ok(());
    };
    let cannot_update = || format!("cannot update {}", path.display());
    let old = fs::read(path).with_context(cannot_update)?;
    let folder = temporary.file_name().unwrap_or_default().as_bytes();
    let mut lines = old.split_inclusive(|&byte| byte == b'\n');
    let mut new = lines.next().unwrap_or_default().to_vec();
    let rule_for = |line: &[u8]| line.strip_suffix(b":\n").map(<[u8]>::to_vec);
    let mut listed: HashSet<_> = lines.clone().filter_map(rule_for).collect();
    let mut rules = Vec::new();
    for file in files.map(escaped) {
        if listed.insert(file.clone()) {
            new.extend([b" ", &*file, b" \\\n"].concat());
            rules.extend([b"\n", &*file, b":\n"].concat());
        }
    }
    new.extend(
        lines
            .filter(|line| memmem::find(line, folder).is_none())
            .flatten(),
    );
    fs::write(path, [new, rules].concat()).with_context(cannot_update)
}

fn escaped(file: &Path) -> Vec<u8> {
    let mut text = Vec::new();
    for &byte in file.as_os_str().as_bytes() {
        match byte {
            b' ' | b'#' => text.push(b'\\'),
            b'$' => text.push(b'$'),
            _ => {}
        }
        text.push(byte);
    }
    text
}
