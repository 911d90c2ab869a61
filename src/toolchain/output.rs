//! An output that appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::interrupt::Guard;

/// A buffered file that takes its destination's place only when it is [committed](Self::commit).
/// A pipe or a device cannot be replaced, so it is written directly.
pub struct StagedOutput {
    writer: BufWriter<File>,
    staging: Option<(TempPath, Guard)>,
    destination: PathBuf,
}

impl StagedOutput {
    /// Writes as a compiler does: a new file replaces a file or a symbolic link, and `-` is stdout.
    pub fn replacing(path: &Path) -> io::Result<Self> {
        // A file may be writable in a folder that is not.
        Self::beside(path).or_else(|_| Ok(Self::new(File::create(path)?, None, path)))
    }

    /// Writes as an editor does: through a symbolic link, and with the old file's permissions.
    pub fn updating(path: &Path) -> io::Result<Self> {
        let real = is_replaceable(path).then(|| fs::canonicalize(path).ok());
        let Some(real) = real.flatten() else {
            return Self::beside(&std::path::absolute(path)?);
        };
        let output = Self::beside(&real)?;
        (output.writer.get_ref()).set_permissions(fs::metadata(real)?.permissions())?;
        Ok(output)
    }

    fn beside(path: &Path) -> io::Result<Self> {
        // Opened anew, it would have a position of its own, and the next command would write over it.
        if path == "-" || path == "/dev/stdout" {
            let stdout = io::stdout().as_fd().try_clone_to_owned()?;
            return Ok(Self::new(stdout.into(), None, path));
        }
        if !is_replaceable(path) {
            let stream = File::options().append(true).open(path)?;
            return Ok(Self::new(stream, None, path));
        }
        let (file, staging) = tempfile::Builder::new()
            .prefix(".pimcc")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(path))?
            .into_parts();
        let guard = Guard::path(&staging);
        Ok(Self::new(file, Some((staging, guard)), path))
    }

    fn new(file: File, staging: Option<(TempPath, Guard)>, destination: &Path) -> Self {
        Self {
            writer: BufWriter::with_capacity(1 << 16, file),
            staging,
            destination: destination.to_owned(),
        }
    }

    /// Puts the file in place.
    pub fn commit(mut self) -> io::Result<()> {
        self.writer.flush()?;
        match self.staging {
            Some((staging, _guard)) => Ok(staging.persist(&self.destination)?),
            None => Ok(()),
        }
    }
}

impl Write for StagedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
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
