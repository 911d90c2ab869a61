//! `pimtool init`: the files that point a build system at pimcc, and new plugin crates.

mod pass;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::installation;
use crate::toolchain::Llvm;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    wanted: Wanted,
}

#[derive(clap::Subcommand)]
enum Wanted {
    #[command(flatten)]
    File(File),
    /// Make a crate with one pass and one test, which builds a plugin
    Pass(pass::Args),
}

#[derive(Clone, Copy, clap::Subcommand)]
enum File {
    /// Print a CMake toolchain file
    Cmake,
    /// Print a Meson native file
    Meson,
    /// Print a cargo configuration
    Cargo,
    /// Print the C header pimcc.h
    Header,
    /// Print the script with which stock Sniper times the regions of --pim-marker=sniper
    Sniper,
}

impl File {
    /// The text, and the characters that need a backslash in its strings.
    fn template(self) -> (&'static str, &'static str) {
        match self {
            Self::Cmake => (include_str!("../../../wrappers/toolchain.cmake"), "\\\"$"),
            Self::Meson => (include_str!("../../../wrappers/meson.ini"), "\\'"),
            Self::Cargo => (include_str!("../../../wrappers/cargo-config.toml"), "\\\""),
            Self::Header => (include_str!("../../../wrappers/pimcc.h"), ""),
            Self::Sniper => (include_str!("../../../wrappers/sniper.py"), ""),
        }
    }
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        match self.wanted {
            Wanted::File(file) => file.print()?,
            Wanted::Pass(args) => args.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl File {
    fn print(self) -> Result<()> {
        let (template, special) = self.template();
        // The files do not use the links, such as pimcc++, so a failure to make them does not matter.
        _ = installation::create_links();
        let mut text = template.replace("@LLVM_BIN@", &escaped(Llvm::find()?.bin(), special)?);
        for name in ["pimcc", "pimcxx", "pimflang"] {
            let placeholder = format!("@{}@", name.to_uppercase());
            if text.contains(&placeholder) {
                text = text.replace(
                    &placeholder,
                    &escaped(&installation::program(name)?, special)?,
                );
            }
        }
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

fn escaped(path: &Path, special: &str) -> Result<String> {
    let text = (path
        .to_str()
        .filter(|text| !text.contains(char::is_control)))
    .with_context(|| format!("a build file cannot hold the path {path:?}"))?;
    let escape = |letter| {
        special
            .contains(letter)
            .then_some('\\')
            .into_iter()
            .chain([letter])
    };
    Ok(text.chars().flat_map(escape).collect())
}
