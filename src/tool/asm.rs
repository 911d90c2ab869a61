//! `pimtool asm`: the instructions of each region.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressIterator};
use serde::ser::{SerializeMap, Serializer};

use super::progress;
use super::region_table::{RegionTable, Subject};
use super::table::{Cell, Format, FormatOption, printable};
use crate::binary::mca::{Batch, Throughput};
use crate::binary::{
    Binary, BinaryFunction, Code, Contents, Listing, MachineInstruction, Role, Syntax,
};

/// The width of an instruction's text, before the comment with its line.
const BLANKS: &str = "                                            ";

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
    /// Add llvm-mca's cycles and IPC for each region
    #[arg(long)]
    mca: bool,
    /// The processor that llvm-mca models, such as skylake or znver4
    #[arg(long, value_name = "NAME", default_value = "native", requires = "mca")]
    mcpu: String,
    #[command(flatten)]
    format: FormatOption,
}

/// What is shown of one region, or of the code of a function that is in none.
struct Block<'b, 'c> {
    function: &'b BinaryFunction<'b>,
    code: &'c Code,
    region: Option<usize>,
    instructions: Vec<&'c MachineInstruction>,
    markers: usize,
}

/// The chosen functions, with what the options ask to show of them.
struct Selection<'b> {
    args: &'b Args,
    binary: &'b Binary<'b>,
    functions: Vec<&'b BinaryFunction<'b>>,
    region: Option<usize>,
}

impl Args {
    /// Prints the listing.
    pub fn run(self) -> Result<ExitCode> {
        let contents = Contents::open(&self.binary)?;
        let mut binary = Binary::parse(&contents)?;
        binary.read_lines()?;
        let functions = match &self.function {
            Some(query) => vec![binary.choose(query)?],
            None => binary.functions().iter().collect(),
        };
        let region = self.block.map(|number| {
            let function = functions[0];
            (function.region_index(number))
                .with_context(|| format!("{:?} has no region {number}", function.name))
        });
        let selection = Selection {
            args: &self,
            binary: &binary,
            region: region.transpose()?,
            functions,
        };
        let estimates = if self.mca {
            selection.estimates()?
        } else {
            Vec::new()
        };
        match self.format.format {
            Format::Text => selection.print_listing(&estimates)?,
            Format::Json => selection.print_json(&estimates)?,
            format => selection.print_table(&estimates, format)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl<'b> Selection<'b> {
    fn for_each_block(
        &self,
        shows_progress: bool,
        mut visit: impl FnMut(Block<'b, '_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let bar = match shows_progress {
            true => progress::bar("Disassembling", self.functions.len()),
            false => ProgressBar::hidden(),
        };
        for &function in self.functions.iter().progress_with(bar) {
            let code = self.binary.code(function);
            for (index, mut instructions) in code.by_region().into_iter().enumerate() {
                let region = (index < function.regions().len()).then_some(index);
                let is_wanted = self.region.is_none() || self.region == region;
                if !is_wanted || (region.is_none() && instructions.is_empty()) {
                    continue;
                }
                let markers = instructions
                    .iter()
                    .filter(|it| it.role == Role::Marker)
                    .count();
                instructions.retain(|it| self.args.markers || it.role != Role::Marker);
                visit(Block {
                    function,
                    code: &code,
                    region,
                    instructions,
                    markers,
                })?;
            }
        }
        Ok(())
    }

    /// One for each block, in the order in which they are visited.
    fn estimates(&self) -> Result<Vec<Option<Throughput>>> {
        let mut batch = Batch::default();
        self.for_each_block(true, |block| {
            batch.push(&block.instructions);
            Ok(())
        })?;
        let _spinner = progress::spinner("Running llvm-mca");
        batch.run(&self.args.mcpu)
    }

    fn print_listing(&self, estimates: &[Option<Throughput>]) -> io::Result<()> {
        let binary = self.binary;
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let mut listing = Listing::new(binary, self.args.syntax);
        let mut estimates = estimates.iter().copied();
        let mut current = None;
        self.for_each_block(!io::stdout().is_terminal(), |block| {
            let Block { function, code, .. } = block;
            if current != Some(function.id) {
                let gap = current.replace(function.id).map_or("", |_| "\n");
                write!(out, "{gap}{}  {}", function.id, printable(&function.name))?;
                match code.instructions.first().and_then(|it| binary.member(it)) {
                    Some(member) => writeln!(out, "  in {}", printable(member))?,
                    None => writeln!(out)?,
                }
            }
            write_heading(&mut out, &block, estimates.next().flatten())?;
            let mut shown_source = None;
            for instruction in block.instructions {
                let text = printable(listing.text(function, code, instruction));
                write!(out, "  {:8x}  {text}", binary.address(instruction))?;
                let gap = BLANKS.get(text.len()..).unwrap_or_default();
                let source = binary.source(instruction);
                if instruction.role == Role::Marker {
                    write!(out, "{gap} # marker")?;
                } else if let Some(line) = source.filter(|_| source != shown_source) {
                    write!(out, "{gap} # {}", printable(&line.to_string()))?;
                    shown_source = source;
                }
                out.write_all(b"\n")?;
            }
            Ok(())
        })?;
        out.flush()
    }

    /// A row of lists for each block. Streaming them takes half the time of building a table.
    fn print_json(&self, estimates: &[Option<Throughput>]) -> io::Result<()> {
        let binary = self.binary;
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let mut listing = Listing::new(binary, self.args.syntax);
        let mut estimates = estimates.iter();
        let mut separator = "\n";
        out.write_all(b"[")?;
        self.for_each_block(!io::stdout().is_terminal(), |block| {
            out.write_all(std::mem::replace(&mut separator, ",\n").as_bytes())?;
            let subject = Subject::region(block.function, block.region);
            let each = || block.instructions.iter();
            let text = |it| listing.text(block.function, block.code, it).to_owned();
            let mut serializer = serde_json::Serializer::new(&mut out);
            let mut row = serializer.serialize_map(None)?;
            row.serialize_entry("function_id", &block.function.id.to_string())?;
            row.serialize_entry("block_id", &subject.block_id)?;
            row.serialize_entry("instructions", &Vec::from_iter(each().copied().map(text)))?;
            row.serialize_entry(
                "addresses",
                &Vec::from_iter(each().map(|it| binary.address(it))),
            )?;
            row.serialize_entry("lines", &Vec::from_iter(each().map(|it| binary.source(it))))?;
            row.serialize_entry("markers", &block.markers)?;
            if let Some(estimate) = estimates.next() {
                row.serialize_entry("cycles", &estimate.map(|it| it.cycles))?;
                row.serialize_entry("ipc", &estimate.map(|it| it.ipc))?;
            }
            row.serialize_entry("file", &subject.source.map(|it| it.file))?;
            row.serialize_entry("line", &subject.source.map(|it| it.line))?;
            row.serialize_entry("function", subject.name)?;
            Ok(row.end()?)
        })?;
        out.write_all(b"\n]\n")?;
        out.flush()
    }

    /// A row for each instruction.
    fn print_table(&self, estimates: &[Option<Throughput>], format: Format) -> io::Result<()> {
        let binary = self.binary;
        let mca = ["cycles", "ipc"].into_iter().filter(|_| self.args.mca);
        let columns = ["address", "instruction", "marker"].into_iter().chain(mca);
        let mut table = RegionTable::new(format, columns);
        let mut listing = Listing::new(binary, self.args.syntax);
        let mut estimates = estimates.iter();
        self.for_each_block(true, |block| {
            let subject = Subject::region(block.function, block.region);
            let estimate = estimates.next().map(|estimate| {
                [estimate.map(|it| it.cycles), estimate.map(|it| it.ipc)].map(Cell::from)
            });
            for instruction in block.instructions {
                let cells = [
                    format!("{:#x}", binary.address(instruction)).into(),
                    listing
                        .text(block.function, block.code, instruction)
                        .to_owned()
                        .into(),
                    u8::from(instruction.role == Role::Marker).into(),
                ];
                let cells = cells.into_iter().chain(estimate.iter().flatten().cloned());
                let source = binary.source(instruction);
                table.push(Subject { source, ..subject }, cells);
            }
            Ok(())
        })?;
        table.print()
    }
}

fn write_heading(
    out: &mut impl Write,
    block: &Block,
    estimate: Option<Throughput>,
) -> io::Result<()> {
    match block.region.map(|index| &block.function.regions()[index]) {
        None => write!(out, "no region:")?,
        Some(region) => {
            write!(out, "block {}:", region.number)?;
            if let Some(header) = region.in_loop {
                write!(out, "  loop {header}, depth {}", region.loop_depth)?;
            }
            for (index, successor) in region.successors.iter().enumerate() {
                write!(out, "{} {successor}", if index == 0 { "  ->" } else { "" })?;
            }
        }
    }
    match estimate {
        Some(Throughput { cycles, ipc }) => writeln!(out, "  ({cycles:.2} cycles, IPC {ipc:.2})"),
        None => writeln!(out),
    }
}
