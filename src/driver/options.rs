//! The `--pim-*` flags. clap sees these alone; every other argument is clang's.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::{ArgAction, Parser};

use super::prescan;
use crate::codegen::Split;
use crate::marking::{MarkingFlags, Settings};

/// clang, with simulator markers and Rust passes. Every other argument goes to clang.
#[derive(Clone, Debug, Parser)]
#[command(
    name = "pimcc",
    version,
    no_binary_name = true,
    args_override_self = true
)]
#[command(override_usage = "pimcc [--pim-FLAG...] [CLANG ARGUMENT...]")]
#[command(disable_help_flag = true, disable_version_flag = true)]
pub struct Options {
    #[command(flatten)]
    pub marking: MarkingFlags,

    /// What those flags and the environment amount to.
    #[arg(skip)]
    pub settings: Settings,

    /// Passes to run before the markers, in order
    #[arg(long = "pim-passes", value_name = "A,B", require_equals = true)]
    #[arg(value_delimiter = ',')]
    pub passes: Vec<String>,

    /// A plugin that holds more passes; may be repeated
    #[arg(long = "pim-load", value_name = "LIBRARY", require_equals = true)]
    pub load: Vec<PathBuf>,

    /// Print the IR on stderr after these passes
    #[arg(long = "pim-print-after", value_name = "NAME|all")]
    #[arg(require_equals = true, value_delimiter = ',')]
    pub print_after: Vec<String>,

    /// Print the time that each pass takes on stderr
    #[arg(long = "pim-time-passes")]
    pub time_passes: bool,

    /// When to generate a module's code in parts, which can use several cores
    #[arg(long = "pim-split", value_name = "WHEN", require_equals = true)]
    #[arg(value_enum, default_value_t)]
    pub split: Split,

    /// Print what would run, and why, without running it
    #[arg(long = "pim-explain")]
    pub explain: bool,

    /// Print pimcc's version
    #[arg(long = "pim-version", action = ArgAction::Version)]
    version: (),

    /// Print this list
    #[arg(long = "pim-help", action = ArgAction::Help)]
    help: (),
}

impl Options {
    /// Takes pimcc's flags out of `args`, and returns them with the rest.
    pub fn split(args: Vec<OsString>) -> Result<(Self, Vec<OsString>), clap::Error> {
        let (mut ours, mut clangs) = (Vec::new(), Vec::new());
        let is_option: Vec<bool> = prescan::option_positions(&args).collect();
        for (arg, is_option) in args.into_iter().zip(is_option) {
            if is_option && arg.as_bytes().starts_with(b"--pim") {
                ours.push(arg);
            } else {
                clangs.push(arg);
            }
        }
        Ok((Self::try_parse_from(ours)?, clangs))
    }

    /// The files, besides the sources, that an object is made from.
    pub fn dependencies(&self) -> impl Iterator<Item = &Path> {
        (self.settings.files()).chain(self.load.iter().map(PathBuf::as_path))
    }
}
