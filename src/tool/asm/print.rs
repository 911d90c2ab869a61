//! Writing the instructions of some functions as a listing, as JSON or as a table.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::ProgressBar;
use rustc_hash::FxHashMap;
use serde::ser::{SerializeMap, Serializer};

use crate::binary::mca::{Batch, Throughput};
use crate::binary::{
    Binary, BinaryFunction, Code, Listing, MachineInstruction, Role, Source, Syntax, parallel,
};
use crate::format::ids::FunctionId;
use crate::tool::destination::Destination;
use crate::tool::escape::printable;
use crate::tool::progress;
use crate::tool::region_table::Subject;
use crate::tool::table::Cell;

/// Pads an instruction's text, so that the comments with the source lines line up.
const BLANKS: &str = "                                            ";
/// How many functions' text is held in memory at a time.
const BATCH_FUNCTIONS: usize = 256;

/// The chosen functions, with what the options ask to show of them.
pub struct Printer<'b> {
    pub binary: &'b Binary<'b>,
    pub functions: Vec<&'b BinaryFunction<'b>>,
    /// The only region to show.
    pub region: Option<usize>,
    pub syntax: Syntax,
    pub has_markers: bool,
    pub has_all_frames: bool,
    pub has_full_names: bool,
    pub throughputs: Option<FxHashMap<(FunctionId, Option<usize>), Throughput>>,
}

/// What is shown of one region, or of the code of a function that is in none.
struct Block<'b, 'c> {
    function: &'b BinaryFunction<'b>,
    code: &'c Code,
    region: Option<usize>,
    instructions: Vec<&'c MachineInstruction>,
    markers: usize,
}

impl<'b> Printer<'b> {
    /// Has llvm-mca estimate each block on `cpu`.
    pub fn estimate(&mut self, cpu: &str) -> Result<()> {
        let _spinner = progress::spinner("Running llvm-mca");
        let (mut batch, mut keys) = (Batch::default(), Vec::new());
        for &function in &self.functions {
            for block in self.blocks(function, &self.binary.code(function)) {
                batch.push(&block.instructions);
                keys.push((function.id, block.region));
            }
        }
        let known = keys.into_iter().zip(batch.run(cpu)?);
        self.throughputs = Some(known.filter_map(|(key, it)| Some((key, it?))).collect());
        Ok(())
    }

    pub fn write_listing(&self, out: &mut Destination) -> io::Result<()> {
        self.write_each(out, b"\n", |out, listing, function, code| {
            let name = Subject::region(function, None).label(self.has_full_names);
            write!(out, "{}  {}", function.id, printable(&name))?;
            match code
                .instructions
                .first()
                .and_then(|it| self.binary.member(it))
            {
                Some(member) => writeln!(out, "  in {}", printable(member))?,
                None => writeln!(out)?,
            }
            (self.blocks(function, code)).try_for_each(|block| self.list(out, listing, &block))
        })
    }

    /// Writes an object for each block, with lists of its instructions, addresses and lines.
    pub fn write_json(&self, out: &mut Destination) -> io::Result<()> {
        out.write_all(b"[\n")?;
        self.write_each(out, b",\n", |out, listing, function, code| {
            for block in self.blocks(function, code) {
                out.write_all(if out.is_empty() { b"" } else { b",\n" })?;
                self.serialize(out, listing, &block)?;
            }
            Ok(())
        })?;
        out.write_all(b"\n]\n")
    }

    /// A row for each instruction.
    pub fn write_table(&self, out: &mut Destination) -> io::Result<()> {
        let binary = self.binary;
        let mca = (["cycles", "ipc"].into_iter()).filter(|_| self.throughputs.is_some());
        let columns = ["address", "instruction", "marker"].into_iter().chain(mca);
        let mut table = out.region_table(columns.chain(["own_source"]));
        let mut listing = self.listing();
        let _spinner = progress::spinner("Disassembling");
        for &function in &self.functions {
            for block in self.blocks(function, &binary.code(function)) {
                let subject = Subject::region(function, block.region);
                let throughput = (self.throughput(&block))
                    .map(|it| [it.map(|it| it.cycles), it.map(|it| it.ipc)].map(Cell::from));
                for instruction in block.instructions {
                    let text = listing.text(function, block.code, instruction);
                    let cells = [
                        format!("{:#x}", binary.address(instruction)).into(),
                        text.to_owned().into(),
                        u8::from(instruction.role == Role::Marker).into(),
                    ];
                    let own = binary.own_source(instruction).map(Cell::text).into();
                    let cells = cells
                        .into_iter()
                        .chain(throughput.iter().flatten().cloned());
                    let source = binary.source(instruction);
                    table.push(Subject { source, ..subject }, cells.chain([own]));
                }
            }
        }
        table.write(out)
    }

    fn listing(&self) -> Listing<'b> {
        Listing::new(self.binary, self.syntax).with_full_names(self.has_full_names)
    }

    /// Has `write` make the text of each function, on all cores, and writes those texts in order.
    fn write_each(
        &self,
        out: &mut Destination,
        separator: &[u8],
        write: impl Fn(&mut Vec<u8>, &mut Listing, &'b BinaryFunction<'b>, &Code) -> io::Result<()>
        + Sync,
    ) -> io::Result<()> {
        let bar = match out.is_terminal() {
            true => ProgressBar::hidden(),
            false => progress::bar("Disassembling", self.functions.len()),
        };
        let text_of = |listing: &mut Listing, &function: &&'b BinaryFunction<'b>| {
            let code = self.binary.code(function);
            let mut text = Vec::with_capacity(32 * code.instructions.len());
            write(&mut text, listing, function, &code).map(|()| text)
        };
        let mut gap = &[][..];
        for batch in self.functions.chunks(BATCH_FUNCTIONS) {
            for text in parallel::map(batch, || self.listing(), text_of) {
                out.write_all(std::mem::replace(&mut gap, separator))?;
                out.write_all(&text?)?;
            }
            bar.inc(batch.len() as u64);
        }
        Ok(())
    }

    fn blocks<'c>(
        &self,
        function: &'b BinaryFunction<'b>,
        code: &'c Code,
    ) -> impl Iterator<Item = Block<'b, 'c>> {
        let groups = code.by_region().into_iter().enumerate();
        groups.filter_map(move |(index, mut instructions)| {
            let region = (index < function.regions().len()).then_some(index);
            let is_wanted = self.region.is_none() || self.region == region;
            if !is_wanted || (region.is_none() && instructions.is_empty()) {
                return None;
            }
            let markers = instructions
                .iter()
                .filter(|it| it.role == Role::Marker)
                .count();
            instructions.retain(|it| self.has_markers || it.role != Role::Marker);
            Some(Block {
                function,
                code,
                region,
                instructions,
                markers,
            })
        })
    }

    /// `None` unless llvm-mca ran, and `Some(None)` if it has no estimate for the block.
    fn throughput(&self, block: &Block) -> Option<Option<Throughput>> {
        Some(
            (self
                .throughputs
                .as_ref()?
                .get(&(block.function.id, block.region)))
            .copied(),
        )
    }

    /// The instruction's line, and the inlined calls that lead to it.
    fn chain(&self, instruction: &MachineInstruction) -> impl Iterator<Item = Source<'b>> {
        let sources = self.binary.frames(instruction).enumerate();
        (sources.filter(|(depth, it)| self.has_all_frames || *depth == 0 || !it.is_library))
            .map(|it| it.1)
    }

    fn list(&self, out: &mut Vec<u8>, listing: &mut Listing, block: &Block) -> io::Result<()> {
        write_heading(out, block, self.throughput(block).flatten())?;
        let (mut chain, mut shown) = (Vec::new(), Vec::new());
        for &instruction in &block.instructions {
            let text = printable(listing.text(block.function, block.code, instruction));
            write!(out, "  {:8x}  {text}", self.binary.address(instruction))?;
            let gap = BLANKS.get(text.len()..).unwrap_or_default();
            chain.clear();
            chain.extend(self.chain(instruction));
            if instruction.role == Role::Marker {
                write!(out, "{gap} # marker")?;
            } else if !chain.is_empty() && chain != shown {
                out.write_all(gap.as_bytes())?;
                for (depth, source) in chain.iter().enumerate() {
                    let sign = if depth == 0 { '#' } else { '<' };
                    write!(
                        out,
                        " {sign} {}:{}",
                        printable(source.short_file),
                        source.line
                    )?;
                }
                std::mem::swap(&mut chain, &mut shown);
            }
            out.push(b'\n');
        }
        Ok(())
    }

    fn serialize(&self, out: &mut Vec<u8>, listing: &mut Listing, block: &Block) -> io::Result<()> {
        let binary = self.binary;
        let subject = Subject::region(block.function, block.region);
        let each = || block.instructions.iter().copied();
        let text = |it| listing.text(block.function, block.code, it).to_owned();
        let callers = |it| Vec::from_iter(binary.frames(it).skip(1));
        let mut serializer = serde_json::Serializer::new(out);
        let mut row = serializer.serialize_map(None)?;
        row.serialize_entry("function_id", &block.function.id.to_string())?;
        row.serialize_entry("block_id", &subject.block_id)?;
        row.serialize_entry("instructions", &Vec::from_iter(each().map(text)))?;
        row.serialize_entry(
            "addresses",
            &Vec::from_iter(each().map(|it| binary.address(it))),
        )?;
        row.serialize_entry("lines", &Vec::from_iter(each().map(|it| binary.source(it))))?;
        row.serialize_entry("inlined_at", &Vec::from_iter(each().map(callers)))?;
        row.serialize_entry("markers", &block.markers)?;
        if let Some(throughput) = self.throughput(block) {
            row.serialize_entry("cycles", &throughput.map(|it| it.cycles))?;
            row.serialize_entry("ipc", &throughput.map(|it| it.ipc))?;
        }
        row.serialize_entry("file", &subject.source.map(|it| it.file))?;
        row.serialize_entry("line", &subject.source.map(|it| it.line))?;
        row.serialize_entry("function", subject.name)?;
        Ok(row.end()?)
    }
}

fn write_heading(
    out: &mut impl Write,
    block: &Block,
    throughput: Option<Throughput>,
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
    match throughput {
        Some(Throughput { cycles, ipc }) => writeln!(out, "  ({cycles:.2} cycles, IPC {ipc:.2})"),
        None => writeln!(out),
    }
}
