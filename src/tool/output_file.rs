//! The rules for pimtool's outputs: none replaces an input, and its suffix names its format.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::format::read_files;
use crate::toolchain::output::StagedOutput;

/// An output that appears only once it is finished, and never replaces a file that was read.
pub struct OutputFile {
    writer: StagedOutput,
    path: PathBuf,
}

impl OutputFile {
    /// Starts writing `path`, which must not be one of `inputs`, or any other file that is read
    /// before it is finished.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        inputs.iter().copied().for_each(read_files::note);
        ensure_not_read(path)?;
        Ok(Self {
            writer: StagedOutput::updating(path).with_context(|| cannot_write(path))?,
            path: path.into(),
        })
    }

    /// Puts the file in place.
    pub fn finish(self) -> Result<()> {
        ensure_not_read(&self.path)?;
        self.writer
            .commit()
            .with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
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
