//! What the page shows of one function: its blocks' assembly, and the source behind it.

use serde::Serialize;

use super::sources::{Excerpt, Sources};
use super::{Facts, Heat};
use crate::binary::{Binary, BinaryFunction, Code, Listing, Role};
use crate::format::decisions::Side;
use crate::tool::table::printable;

#[derive(Serialize)]
pub struct Detail<'a> {
    blocks: Vec<Block<'a>>,
    files: Vec<Excerpt<'a>>,
    /// For each file, the heat that instructions add to its lines.
    #[serde(skip)]
    heat: Vec<(&'a str, Vec<(u32, f64)>)>,
    /// The instructions of all blocks.
    code: Vec<Line>,
    /// Their text, one a line.
    assembly: String,
}

/// The region's number, its successors, its loop's header and depth, its count, its heat, its side
/// and how many instructions it has. Code that is in no region has no number.
type Block<'a> = (
    Option<u32>,
    &'a [u32],
    Option<u32>,
    u32,
    u64,
    Heat,
    Option<&'static str>,
    usize,
);

/// An instruction's address, and the index of its file and its line, which may be 0.
type Line = (u64, usize, u32);

impl<'a> Detail<'a> {
    pub fn new(
        binary: &'a Binary,
        function: &'a BinaryFunction,
        code: &Code,
        facts: &[Facts],
        listing: &mut Listing,
    ) -> Self {
        // Each file with the heat of its lines that have code, the function's own file first.
        let mut files: Vec<(&str, Vec<(u32, f64)>)> = Vec::new();
        files.extend(function.source().map(|it| (it.file, vec![(it.line, 0.0)])));
        let mut blocks = Vec::with_capacity(facts.len());
        let mut placed_code = Vec::with_capacity(code.instructions.len());
        let mut assembly = String::with_capacity(16 * code.instructions.len());
        let mut with_lines = Vec::new();
        for (index, own) in code.by_region().into_iter().enumerate() {
            let own = own.into_iter().filter(|it| it.role != Role::Marker);
            with_lines.extend(own.map(|it| (it, binary.source(it))));
            let placed = with_lines
                .iter()
                .filter(|(_, source)| source.is_some())
                .count();
            let share = facts.get(index).map_or(0.0, |it| it.heat / placed as f64);
            let lines = with_lines.drain(..).map(|(instruction, source)| {
                let (file, line) = source.map_or((0, 0), |source| {
                    let known = files.iter().position(|&(file, _)| file == source.file);
                    let file = known.unwrap_or_else(|| {
                        files.push((source.file, Vec::new()));
                        files.len() - 1
                    });
                    files[file].1.push((source.line, share));
                    (file, source.line)
                });
                assembly.push_str(&printable(listing.text(function, code, instruction)));
                assembly.push('\n');
                (binary.address(instruction), file, line)
            });
            let size = lines.len();
            placed_code.extend(lines);
            match function.regions().get(index).zip(facts.get(index)) {
                Some((region, facts)) => blocks.push((
                    Some(region.number),
                    &region.successors[..],
                    region.in_loop,
                    region.loop_depth,
                    facts.count,
                    Heat(facts.heat),
                    facts
                        .side
                        .map(|side| if side == Side::Pim { "PIM" } else { "CPU" }),
                    size,
                )),
                None if size == 0 => {}
                None => blocks.push((None, &[], None, 0, 0, Heat(0.0), None, size)),
            }
        }
        Self {
            blocks,
            files: Vec::new(),
            heat: files,
            code: placed_code,
            assembly,
        }
    }

    /// Adds the text of the lines.
    pub fn quote(&mut self, sources: &mut Sources) {
        let excerpts = self
            .heat
            .drain(..)
            .map(|(file, heat)| sources.excerpt(file, heat));
        self.files.extend(excerpts);
    }
}
