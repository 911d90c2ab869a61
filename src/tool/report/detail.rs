//! What the page shows of one function: its blocks' assembly, and the source behind it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use serde::Serialize;

use super::excerpt::Excerpt;
use super::heat::Heat;
use crate::binary::profile::Profile;
use crate::binary::{
    Binary, Code, Listing, MachineInstruction, Position, Role, Source, SourceFinder,
};
use crate::format::decisions::Side;
use crate::tool::escape::printable;

#[derive(Default, Serialize)]
pub struct FunctionDetail<'a> {
    blocks: Vec<BlockFields<'a>>,
    files: Vec<Excerpt<'a>>,
    /// For each instruction: its address, how many frames it has, and each frame's file and line.
    code: Vec<u64>,
    /// The instructions' text, one a line.
    assembly: String,
}

/// The region's number, its successors, the headers of its loop and of the one around that, its
/// depth, count, heat and side, and how many instructions it has. Code in no region has no number.
type BlockFields<'a> = (
    Option<u32>,
    &'a [u32],
    Option<u32>,
    Option<u32>,
    u32,
    u64,
    Heat,
    Option<String>,
    usize,
);

/// Describes functions, on any thread.
pub struct DetailMaker<'a> {
    pub binary: &'a Binary<'a>,
    pub profile: &'a Profile,
    pub sides: &'a HashMap<Position, Side>,
    /// For each function, the heat that its lines get from the library functions that they call.
    pub library_heat: Vec<Vec<(Source<'a>, f64)>>,
    pub sources: Mutex<SourceFinder>,
}

/// Each file of a function, with the heat of its lines that have code.
#[derive(Default)]
struct HeatByFile<'a>(Vec<(Source<'a>, Vec<(u32, f64)>)>);

impl<'a> HeatByFile<'a> {
    /// Returns the file's index.
    fn add(&mut self, source: Source<'a>, heat: f64) -> usize {
        let known = self.0.iter().position(|(it, _)| it.file == source.file);
        let file = known.unwrap_or_else(|| {
            self.0.push((source, Vec::new()));
            self.0.len() - 1
        });
        match self.0[file].1.last_mut() {
            Some((line, sum)) if *line == source.line => *sum += heat,
            _ => self.0[file].1.push((source.line, heat)),
        }
        file
    }
}

impl<'a> DetailMaker<'a> {
    /// Reads and checks the functions' own files. All who need one would otherwise wait for it in turn.
    pub fn open_sources(&self) {
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        for source in self.binary.functions().iter().filter_map(|it| it.source()) {
            sources.open(source.file);
        }
    }

    /// Describes the function with this index, whose code is `code`.
    pub fn describe(&self, index: usize, code: &Code, listing: &mut Listing) -> FunctionDetail<'a> {
        let function = &self.binary.functions()[index];
        let (mut detail, mut files) = (FunctionDetail::default(), HeatByFile::default());
        // The function's own file comes first.
        let lines = function.source().map(|source| (source, 0.0)).into_iter();
        for (source, heat) in lines.chain(self.library_heat[index].iter().copied()) {
            files.add(source, heat);
        }
        for (region, mut own) in code.by_region().into_iter().enumerate() {
            own.retain(|it| it.role != Role::Marker);
            let block = self.block(
                Position {
                    function: index,
                    region,
                },
                own.len(),
            );
            if block.0.is_none() && own.is_empty() {
                continue;
            }
            let is_placed = |it: &MachineInstruction| {
                it.role == Role::Program && self.binary.source(it).is_some()
            };
            let share = match block.6 {
                Heat(0.0) => 0.0,
                Heat(heat) => heat / own.iter().filter(|it| is_placed(it)).count() as f64,
            };
            for instruction in own {
                let heat = if instruction.role == Role::Program {
                    share
                } else {
                    0.0
                };
                self.add_frames(instruction, heat, &mut detail.code, &mut files);
                (detail.assembly).push_str(&printable(listing.text(function, code, instruction)));
                detail.assembly.push('\n');
            }
            detail.blocks.push(block);
        }
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        let quote =
            |(source, heat): (Source<'a>, _)| Excerpt::new(source, sources.open(source.file), heat);
        detail.files = files.0.into_iter().map(quote).collect();
        detail
    }

    fn block(&self, at: Position, size: usize) -> BlockFields<'a> {
        let Some(region) = self.binary.functions()[at.function]
            .regions()
            .get(at.region)
        else {
            return (None, &[], None, None, 0, 0, Heat(0.0), None, size);
        };
        (
            Some(region.number),
            &region.successors,
            region.in_loop,
            region.parent_loop,
            region.loop_depth,
            self.profile.samples[at.function][at.region].count,
            Heat(self.profile.heat(at)),
            self.sides.get(&at).map(Side::to_string),
            size,
        )
    }

    /// The heat goes to the instruction's own line, and, if that is a library's, to the user's
    /// line that led there too.
    fn add_frames(
        &self,
        instruction: &MachineInstruction,
        heat: f64,
        code: &mut Vec<u64>,
        files: &mut HeatByFile<'a>,
    ) {
        code.extend([self.binary.address(instruction), 0]);
        let depth = code.len() - 1;
        let users = (heat > 0.0).then(|| self.binary.own_source(instruction));
        let mut users = users.flatten().filter(|it| !it.is_library);
        for source in self.binary.frames(instruction) {
            let is_charged = users.take_if(|it| *it == source).is_some() || code[depth] == 0;
            let file = files.add(source, if is_charged { heat } else { 0.0 });
            code.extend([file as u64, source.line.into()]);
            code[depth] += 1;
        }
    }
}
