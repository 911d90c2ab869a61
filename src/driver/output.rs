//! An output that appears whole or not at all, as clang's do.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::toolchain::interrupt::Guard;

/// A file that a tool writes, and that takes the output's place once it is complete.
pub struct StagedOutput {
    staging: TempPath,
    destination: PathBuf,
    /// Devices, pipes and stdout must be written to, not replaced.
    can_rename: bool,
    _guard: Guard,
}

impl StagedOutput {
    pub fn new(destination: &Path, scratch: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(".pimcc")
            .permissions(Permissions::from_mode(0o666));
        let beside = (destination.parent())
            .filter(|_| is_replaceable(destination))
            .and_then(|folder| builder.tempfile_in(folder).ok());
        let can_rename = beside.is_some();
        let staging = (beside.map_or_else(|| builder.tempfile_in(scratch), Ok)?).into_temp_path();
        Ok(Self {
            _guard: Guard::path(&staging),
            staging,
            destination: destination.to_owned(),
            can_rename,
        })
    }

    pub fn path(&self) -> &Path {
        &self.staging
    }

    pub fn commit(self) -> io::Result<()> {
        if self.can_rename {
            return Ok(self.staging.persist(&self.destination)?);
        }
        let mut staged = File::open(&self.staging)?;
        if self.destination == Path::new("-") {
            io::copy(&mut staged, &mut io::stdout().lock())?;
            return io::stdout().flush();
        }
        io::copy(&mut staged, &mut File::create(&self.destination)?).map(drop)
    }
}

/// Whether `path` is an ordinary file, or nothing yet. `/dev/stdout` is neither, even when it
/// leads to one.
pub fn is_replaceable(path: &Path) -> bool {
    let names_a_stream = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
        .iter()
        .any(|prefix| path.starts_with(prefix));
    path != "-" && !names_a_stream && !fs::metadata(path).is_ok_and(|found| !found.is_file())
}

/// Removes what a failed job leaves at `path`, which make would take as up to date.
pub fn remove_stale(path: &Path) {
    if is_replaceable(path) {
        _ = fs::remove_file(path);
    }
}
