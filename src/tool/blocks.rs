//! `pimtool blocks`: the table of regions.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::ProgressIterator;

use super::progress;
use super::region_table::{RegionTable, Subject};
use super::table::{Cell, Format, FormatOption, printable};
use crate::binary::{Binary, BinaryFunction, Contents, MachineInstruction};
use crate::format::symbol::demangle;

const COLUMNS: [&str; 6] = [
    "loop_depth",
    "loop",
    "instructions",
    "loads",
    "stores",
    "arithmetic",
];
/// These would make aligned text too wide to read.
const DETAILS: [&str; 5] = ["parent_loop", "successors", "callees", "ranges", "member"];

/// The options of `pimtool blocks`.
#[derive(clap::Args)]
pub struct Args {
    /// An executable, shared library, object or archive built with pimcc
    binary: PathBuf,
    /// Only the functions with this id, name or part of a name
    function: Option<String>,
    /// Add successors, callees and address ranges, which JSON and CSV always have
    #[arg(short, long)]
    wide: bool,
    /// Print the flags that the code was marked with instead, one line for each set
    #[arg(long, conflicts_with_all = ["wide", "format"])]
    settings: bool,
    #[command(flatten)]
    format: FormatOption,
}

impl Args {
    /// Prints the table.
    pub fn run(self) -> Result<ExitCode> {
        let contents = Contents::open(&self.binary)?;
        let binary = Binary::parse(&contents)?;
        let functions = match &self.function {
            Some(query) => binary.matching(query)?,
            None => binary.functions().iter().collect(),
        };
        if self.settings {
            print_settings(&functions)?;
            return Ok(ExitCode::SUCCESS);
        }
        let format = self.format.format;
        let is_wide = self.wide || format != Format::Text;
        let details = DETAILS.into_iter().filter(|_| is_wide);
        let mut table = RegionTable::new(format, COLUMNS.into_iter().chain(details));
        let bar = progress::bar("Disassembling", functions.len());
        for function in functions.into_iter().progress_with(bar) {
            let code = binary.code(function);
            let groups = is_wide.then(|| code.by_region());
            let sizes = code.sizes();
            for (index, region) in function.regions().iter().enumerate() {
                let cells = [
                    region.loop_depth.into(),
                    region.in_loop.into(),
                    sizes[index].into(),
                    region.loads.into(),
                    region.stores.into(),
                    region.arithmetic.into(),
                ];
                let details = groups.as_ref().map(|groups| {
                    let instructions = &groups[index];
                    [
                        region.parent_loop.into(),
                        region.successors.clone().into(),
                        Vec::from_iter(function.callees(index).map(demangle)).into(),
                        ranges(&binary, instructions),
                        instructions.first().and_then(|it| binary.member(it)).into(),
                    ]
                });
                let cells = cells.into_iter().chain(details.into_iter().flatten());
                table.push(Subject::region(function, Some(index)), cells);
            }
        }
        table.print()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn ranges(binary: &Binary, instructions: &[&MachineInstruction]) -> Cell<'static> {
    let runs = instructions.chunk_by(|first, second| second.follows(first));
    let ranges = runs.map(|run| {
        let start = binary.address(run[0]);
        let end = start + run.iter().map(|it| it.size()).sum::<u64>();
        format!("{start:#x}-{end:#x}").into()
    });
    Cell::List(ranges.collect())
}

fn print_settings(functions: &[&BinaryFunction]) -> io::Result<()> {
    let mut distinct: Vec<_> = functions.iter().map(|it| it.settings()).collect();
    distinct.sort_unstable();
    distinct.dedup();
    let mut out = io::stdout().lock();
    (distinct.iter()).try_for_each(|flags| writeln!(out, "{}", printable(&flags.join(" "))))
}
