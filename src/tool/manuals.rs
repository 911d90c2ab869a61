//! `pimtool manuals`: man pages, made from the help texts.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// The options of `pimtool manuals`.
#[derive(clap::Args)]
pub struct Args {
    /// The folder to write them to, such as ~/.local/share/man/man1
    folder: PathBuf,
}

impl Args {
    /// Writes a page for each of `programs`, and for each of their commands.
    pub fn run(self, programs: [clap::Command; 2]) -> Result<ExitCode> {
        let write = |program| clap_mangen::generate_to(program, &self.folder);
        fs::create_dir_all(&self.folder)
            .and_then(|()| programs.into_iter().try_for_each(write))
            .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        Ok(ExitCode::SUCCESS)
    }
}
