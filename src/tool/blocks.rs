//! `pimtool blocks`: the table of regions.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::destination::TableOptions;
use super::escape::printable;
use super::progress;
use super::region_table::Subject;
use super::table::Cell;
use crate::binary::{Binary, BinaryFunction, Code, Contents, MachineInstruction, readable_name};
use crate::format::ids::RegionId;

const COLUMNS: [&str; 6] = [
    "loop_depth",
    "loop",
    "instructions",
    "loads",
    "stores",
    "arithmetic",
];
/// The columns that text has only with `--wide`, since they make it hard to read.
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
    #[arg(long, conflicts_with_all = ["wide", "format", "output"])]
    settings: bool,
    #[command(flatten)]
    table: TableOptions,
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
        let mut out = self.table.open()?;
        let is_wide = self.wide || !out.format.is_for_people();
        let has_full_names = out.has_full_names;
        let wanted = FxHashSet::from_iter(functions.iter().map(|it| it.id));
        let spinner = progress::spinner("Disassembling");
        let rows = binary.map_code(
            |index| wanted.contains(&binary.functions()[index].id),
            |index, code| {
                let function = &binary.functions()[index];
                rows(&binary, function, code, is_wide, has_full_names)
            },
        );
        drop(spinner);
        let work_ids = binary.work_ids()?;
        let work_column = (!work_ids.is_empty()).then_some("work_id");
        let details = DETAILS.into_iter().filter(|_| is_wide);
        let mut table = out.region_table(COLUMNS.into_iter().chain(details).chain(work_column));
        for (subject, cells) in rows.into_iter().flatten() {
            let id = subject
                .block_id
                .map(|block| RegionId::new(subject.function_id, block));
            let work_id = work_column.map(|_| id.and_then(|it| work_ids.get(&it).copied()).into());
            table.push(subject, cells.into_iter().chain(work_id));
        }
        table.write(&mut out)?;
        out.finish()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A row for each region. A wide one has the [`DETAILS`] too.
fn rows<'a>(
    binary: &'a Binary,
    function: &'a BinaryFunction,
    code: &Code,
    is_wide: bool,
    has_full_names: bool,
) -> Vec<(Subject<'a>, Vec<Cell<'a>>)> {
    let (sizes, groups) = (code.sizes(), is_wide.then(|| code.by_region()));
    let name = |symbol| readable_name(symbol, has_full_names);
    let rows = function
        .regions()
        .iter()
        .enumerate()
        .map(|(index, region)| {
            let mut cells = vec![
                region.loop_depth.into(),
                region.in_loop.into(),
                sizes[index].into(),
                region.loads.into(),
                region.stores.into(),
                region.arithmetic.into(),
            ];
            if let Some(groups) = &groups {
                let instructions = &groups[index];
                cells.extend([
                    region.parent_loop.into(),
                    region.successors.clone().into(),
                    Vec::from_iter(function.callees(index).map(name)).into(),
                    ranges(binary, instructions),
                    instructions.first().and_then(|it| binary.member(it)).into(),
                ]);
            }
            (Subject::region(function, Some(index)), cells)
        });
    rows.collect()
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
