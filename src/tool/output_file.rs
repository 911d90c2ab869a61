//! Files that commands write.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempPath;

/// A buffered output that replaces its destination only when [finished](Self::finish).
pub struct OutputFile {
    writer: BufWriter<File>,
    destination: PathBuf,
    /// Absent for a pipe or a device, which is written directly.
    temporary: Option<TempPath>,
}

impl OutputFile {
    /// Starts writing `path`, which must not be one of `inputs`.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let identity = |path: &Path| {
            fs::metadata(path)
                .ok()
                .filter(|file| file.is_file())
                .map(|file| (file.dev(), file.ino()))
        };
        if let Some(input) = inputs
            .iter()
            .find(|input| identity(input).is_some_and(|input| identity(path) == Some(input)))
        {
            bail!(
                "writing {} would overwrite the input {}",
                path.display(),
                input.display()
            );
        }
        Self::open(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let is_stream = path.starts_with("/dev/fd")
            || ["/dev/stdout", "/dev/stderr"]
                .map(Path::new)
                .contains(&path);
        if is_stream || existing.as_ref().is_some_and(|file| !file.is_file()) {
            let writer = BufWriter::new(File::options().append(true).open(path)?);
            return Ok(Self {
                writer,
                destination: path.into(),
                temporary: None,
            });
        }
        // Through a symbolic link, not over it.
        let destination = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let permissions = existing.map_or(Permissions::from_mode(0o666), |file| file.permissions());
        let folder = destination.parent().unwrap_or(&destination);
        let (file, temporary) = tempfile::Builder::new()
            .permissions(permissions)
            .tempfile_in(folder)?
            .into_parts();
        Ok(Self {
            writer: BufWriter::with_capacity(1 << 16, file),
            destination,
            temporary: Some(temporary),
        })
    }

    /// Puts the file in place.
    pub fn finish(mut self) -> Result<()> {
        let persist = |file: TempPath| file.persist(&self.destination).map_err(io::Error::from);
        self.writer
            .flush()
            .and_then(|()| self.temporary.map_or(Ok(()), persist))
            .with_context(|| format!("cannot write {}", self.destination.display()))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
