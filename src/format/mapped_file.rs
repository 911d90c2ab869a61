//! Objects and archives, mapped into memory.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;

#[allow(unsafe_code)]
pub(crate) fn map(path: &Path) -> Result<Mmap> {
    super::read_files::note(path);
    let attempt = || {
        // Opening a named pipe would block.
        ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
        let file = File::open(path)?;
        // SAFETY: the mapping is only read. Linkers and archivers replace their outputs instead of
        // rewriting them, so the bytes do not change under it.
        Ok(unsafe { Mmap::map(&file) }?)
    };
    attempt().with_context(|| format!("cannot read {}", path.display()))
}
