//! `pimtool machine`: prints a built-in machine, to be edited.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;

use crate::format::machine::BUILT_IN;

/// The options of `pimtool machine`.
#[derive(clap::Args)]
pub struct Args {
    /// The built-in machine to print
    #[arg(value_parser = PossibleValuesParser::new(BUILT_IN.map(|(name, _)| name)))]
    name: String,
}

impl Args {
    /// Prints the machine's file.
    pub fn run(self) -> Result<ExitCode> {
        let found = BUILT_IN.iter().find(|(name, _)| *name == self.name);
        io::stdout().write_all(found.context("there is no such machine")?.1.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
