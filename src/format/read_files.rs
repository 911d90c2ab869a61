//! Records the files that this process has read, so that no output overwrites one.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

static READ: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Reads a whole file, and [notes](note) it.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    note(path);
    fs::read(path)
}

/// Notes that `path` is an input.
pub fn note(path: &Path) {
    paths().push(path.into());
}

/// The input that is the same file as `path`, under any name.
pub fn same_as(path: &Path) -> Option<PathBuf> {
    let identity = |path: &Path| {
        let file = fs::metadata(path).ok().filter(|it| it.is_file())?;
        Some((file.dev(), file.ino()))
    };
    let wanted = identity(path)?;
    (paths().iter().find(|it| identity(it) == Some(wanted))).cloned()
}

fn paths() -> MutexGuard<'static, Vec<PathBuf>> {
    READ.lock().unwrap_or_else(PoisonError::into_inner)
}
