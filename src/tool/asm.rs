//! `pimtool asm`: the instructions of each region.

mod print;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::destination::TableOptions;
use super::table::Format;
use crate::binary::{Binary, Contents, Syntax};
use print::Printer;

/// The options of `pimtool asm`.
#[derive(clap::Args)]
pub struct Args {
    /// An executable, shared library, object or archive built with pimcc
    binary: PathBuf,
    /// The function's id, name or part of its name [default: every marked function]
    function: Option<String>,
    /// Only the region with this block id
    #[arg(short, long, value_name = "N", requires = "function")]
    block: Option<u32>,
    /// The assembly dialect
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    syntax: Syntax,
    /// Show the markers' instructions too
    #[arg(long)]
    markers: bool,
    /// Show every inlined call that leads to an instruction, those inside libraries too
    #[arg(long)]
    frames: bool,
    /// Add llvm-mca's cycles and IPC for each region
    #[arg(long)]
    mca: bool,
    /// The processor that llvm-mca models, such as skylake or znver4
    #[arg(long, value_name = "NAME", default_value = "native", requires = "mca")]
    mcpu: String,
    #[command(flatten)]
    table: TableOptions,
}

impl Args {
    /// Prints the listing.
    pub fn run(self) -> Result<ExitCode> {
        let mut out = self.table.open()?;
        let contents = Contents::open(&self.binary)?;
        let mut binary = Binary::parse(&contents)?;
        let chosen = self.function.as_ref().map(|query| binary.choose(query));
        let chosen = chosen.transpose()?.map(|function| function.id);
        let is_wanted = Vec::from_iter(
            (binary.functions().iter()).map(|it| chosen.is_none_or(|id| id == it.id)),
        );
        binary.read_lines_of(|index| is_wanted[index])?;
        let functions = binary.functions().iter().zip(is_wanted);
        let functions =
            Vec::from_iter(functions.filter_map(|(it, is_wanted)| is_wanted.then_some(it)));
        let region = self.block.map(|number| {
            let function = functions[0];
            (function.region_index(number))
                .with_context(|| format!("{:?} has no region {number}", function.short_name))
        });
        let mut printer = Printer {
            binary: &binary,
            region: region.transpose()?,
            functions,
            syntax: self.syntax,
            has_markers: self.markers,
            has_all_frames: self.frames,
            has_full_names: out.has_full_names,
            throughputs: None,
        };
        if self.mca {
            printer.estimate(&self.mcpu)?;
        }
        match out.format {
            Format::Text => printer.write_listing(&mut out)?,
            Format::Json => printer.write_json(&mut out)?,
            _ => printer.write_table(&mut out)?,
        }
        out.finish()?;
        Ok(ExitCode::SUCCESS)
    }
}
