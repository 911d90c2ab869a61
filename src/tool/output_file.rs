//! Files that commands write.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempPath;

use crate::format::read_files;

/// A buffered output that replaces its destination only when [finished](Self::finish).
pub struct OutputFile {
    writer: BufWriter<File>,
    destination: PathBuf,
    /// Absent for a pipe or a device, which is written directly.
    temporary: Option<TempPath>,
}

impl OutputFile {
    /// Starts writing `path`, which must not be one of `inputs`, or any other file that is read
    /// before it is finished.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        inputs.iter().copied().for_each(read_files::note);
        ensure_not_read(path)?;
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
        ensure_not_read(&self.destination)?;
        let persist = |file: TempPath| file.persist(&self.destination).map_err(io::Error::from);
        self.writer
            .flush()
            .and_then(|()| self.temporary.map_or(Ok(()), persist))
            .with_context(|| format!("cannot write {}", self.destination.display()))
    }
}

fn ensure_not_read(path: &Path) -> Result<()> {
    if let Some(input) = read_files::same_as(path) {
        let (path, input) = (path.display(), input.display());
        bail!("writing {path} would overwrite the input {input}");
    }
    Ok(())
}

/// The format that the suffix of `path` stands for. A name without a suffix, such as `/dev/stdout`,
/// leaves that to `asked`, the value of `--format`. It is an error if the two disagree, or if the
/// suffix is unknown and no format was asked for.
pub fn format_for<F: Copy + PartialEq>(
    path: Option<&Path>,
    asked: Option<F>,
    suffixes: &[(&str, F)],
) -> Result<Option<F>> {
    let Some((path, suffix)) = path.and_then(|it| Some((it.display(), it.extension()?))) else {
        return Ok(asked);
    };
    let known = suffixes.iter().find(|it| suffix.eq_ignore_ascii_case(it.0));
    match (known, asked) {
        (Some(&(_, named)), Some(asked)) if named != asked => {
            bail!("{path}: its suffix stands for another format than --format asks for")
        }
        (Some(&(_, format)), _) | (None, Some(format)) => Ok(Some(format)),
        (None, None) => {
            let list = Vec::from_iter(suffixes.iter().map(|it| it.0)).join(", .");
            bail!("{path}: cannot write a file with this suffix; use one of .{list}")
        }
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
