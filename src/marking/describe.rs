//! Writes the block map's records of a file's functions.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::group::FileGroup;
use super::regions::FunctionRegions;
use super::survey::{Findings, FunctionFinding};
use super::x86_64::MAX_INLINE_BYTES;
use super::{debug_body, roles};
use crate::format::block_map::{self, FunctionRecord, Name, Place, RegionRecord, Unit};
use crate::format::decisions::{Decision, Decisions, Side};
use crate::graph::LoopId;
use crate::ir::{Block, Call, Function, Instruction, Opcode, SourceLocation};

/// The map keeps only so many parts of the source's path, to tell files of one name apart.
const SOURCE_PARTS: usize = 3;

/// The entry among the block map's settings that says which decisions the code was given.
pub fn decisions_setting(decisions: &Decisions) -> String {
    let hash = |row: &Decision| {
        let side = u64::from(row.side == Side::Pim);
        xxh3_64_with_seed(&row.region.offload_id().to_le_bytes(), side)
    };
    let digest = decisions.rows().iter().map(hash).fold(0, u64::wrapping_add);
    format!("--pim-decisions-digest={digest:016x}")
}

/// Builds one unit of the map.
#[derive(Default)]
pub struct Describer<'m> {
    unit: Unit,
    symbols: HashMap<Function<'m>, Name>,
    /// The names of library functions, and of those that were inlined.
    other_names: HashMap<&'m [u8], Name>,
    /// By folder and file, its name and whether it is a library's.
    files: HashMap<[&'m [u8]; 2], (Name, bool)>,
}

impl<'m> Describer<'m> {
    pub fn describe(group: &FileGroup<'m>, findings: &Findings<'m>) -> Unit {
        let mut describer = Self::default();
        findings.functions.iter().for_each(|it| describer.add(it));
        let digest = group.decisions.as_ref().map(decisions_setting);
        let cut = group.source.rmatch_indices('/').nth(SOURCE_PARTS - 1);
        Unit {
            settings: group.settings.flags().into_iter().chain(digest).collect(),
            source: group.source[cut.map_or(0, |(slash, _)| slash + 1)..].to_owned(),
            unmatched: findings.unmatched.clone(),
            ..describer.unit
        }
    }

    fn add(&mut self, found: &FunctionFinding<'m>) {
        // flang gives an OpenMP body no line of its own.
        let starts = found
            .function
            .instructions()
            .filter_map(|it| it.inlined_locations().last());
        let start = (found.function.location()).map(|own| {
            let mut places = std::iter::once(own).chain(starts);
            places.find(|at| at.line != 0).unwrap_or(own)
        });
        let place = start.map(|at| self.place(at).0);
        let regions = found.regions.as_ref();
        let mut described = regions.map_or_else(Vec::new, |regions| self.regions(regions));
        if let Some(first) = described.first_mut().filter(|first| first.number == 0)
            && (first.place.is_none() || regions.is_some_and(|regions| !regions.are_blocks()))
        {
            first.place = place;
        }
        let symbol = self.symbol(found.function);
        self.unit.functions.push(FunctionRecord {
            id: found.identity.id.0,
            former: found.identity.former,
            symbol,
            place,
            regions: described,
        });
    }

    fn regions(&mut self, regions: &FunctionRegions<'m>) -> Vec<RegionRecord> {
        let forest = regions.forest();
        let mut described: BTreeMap<usize, RegionRecord> = BTreeMap::new();
        for number in regions.numbers() {
            let in_loop = forest.loop_of(number);
            // An unmarked loop between two marked ones has no number to refer to.
            let header = |id| Some(regions.owner(forest.header(id))? as u32).filter(|&n| n != 0);
            let mut region = RegionRecord {
                number: number as u32,
                loop_depth: forest.depth_of(number) as u32,
                in_loop: in_loop.and_then(header),
                parent_loop: in_loop.and_then(|id| forest.parent(id)).and_then(header),
                ..RegionRecord::default()
            };
            if let Some(id) = in_loop.filter(|&id| forest.header(id) == number) {
                self.describe_loop(&mut region, regions, id);
            }
            described.insert(number, region);
        }
        for (number, block) in regions.cfg.blocks().iter().enumerate() {
            let Some(owner) = regions.owner(number) else {
                continue;
            };
            let region = described.entry(owner).or_default();
            let successors = regions.cfg.graph().successors(number).iter();
            let leaves = |&next: &usize| next != owner || regions.are_blocks();
            let successors = (successors.filter_map(|&next| regions.owner(next))).filter(leaves);
            region.successors.extend(successors.map(|next| next as u32));
            for instruction in block.instructions() {
                self.count(region, instruction);
            }
        }
        let mut described: Vec<_> = described.into_values().collect();
        for list in described
            .iter_mut()
            .flat_map(|r| [&mut r.successors, &mut r.callees])
        {
            list.sort_unstable();
            list.dedup();
        }
        described
    }

    fn describe_loop(
        &mut self,
        header: &mut RegionRecord,
        regions: &FunctionRegions<'m>,
        id: LoopId,
    ) {
        let (forest, graph) = (regions.forest(), regions.cfg.graph());
        let branches = |blocks: Vec<usize>| {
            (blocks.into_iter()).filter_map(|number| regions.cfg.blocks()[number].terminator())
        };
        let latches = || branches(forest.latches(graph, id));
        // clang says where a loop starts. For other compilers' loops, the test stands in.
        let frame =
            (latches().find_map(|it| self.users_frame(it.loop_locations()))).or_else(|| {
                let mut tests = branches(forest.exiting(graph, id)).chain(latches());
                tests.find_map(|it| self.users_frame(it.inlined_locations()))
            });
        let own = regions.cfg.blocks()[0]
            .function()
            .location()
            .map(|it| it.function);
        // An OpenMP body counts as the function itself.
        let inlined_from = (frame.map(|(_, at)| at.function))
            .filter(|&it| Some(it) != own && !debug_body::is_named(it));
        header.loop_place = frame.map(|(place, start)| {
            let end = latches().find_map(|it| it.loop_end());
            let end = end.filter(|end| end.function == start.function);
            let line = end.and_then(|end| line_after_pragma(regions, id, end));
            Place {
                line: line.unwrap_or(place.line),
                ..place
            }
        });
        header.loop_function = inlined_from.map(|name| self.other_name(name));
        header.lacks_room = !regions.has_room_for_markers(id);
        if !regions.are_blocks() {
            header.place = header.loop_place;
        }
    }

    /// The innermost of `frames` that is not in a library's source, or else the outermost.
    fn users_frame(
        &mut self,
        frames: impl Iterator<Item = SourceLocation<'m>>,
    ) -> Option<(Place, SourceLocation<'m>)> {
        let mut found = None;
        for frame in frames {
            // Line 0 is code merged from several lines. The call that inlined it would mislead.
            if frame.line == 0 {
                found = None;
                if !self.place(frame).1 {
                    break;
                }
                continue;
            }
            let (place, is_library) = self.place(frame);
            found = Some((place, frame));
            if !is_library {
                break;
            }
        }
        found
    }

    fn count(&mut self, region: &mut RegionRecord, instruction: Instruction<'m>) {
        use Opcode::*;
        let opcode = instruction.opcode();
        if region.place.is_none() && opcode != Phi {
            let frame = self.users_frame(instruction.inlined_locations());
            region.place = frame.map(|(place, _)| place);
        }
        let callee = instruction
            .as_call()
            .and_then(|call| call.called_function());
        let intrinsic = callee.filter(|callee| callee.is_intrinsic());
        let is = |names: &[&str]| {
            intrinsic.is_some_and(|callee| names.iter().any(|name| callee.name_starts_with(name)))
        };
        let both =
            matches!(opcode, AtomicRMW | AtomicCmpXchg) || is(&["llvm.memcpy", "llvm.memmove"]);
        let reads = opcode == Load || is(&["llvm.masked.load", "llvm.masked.gather"]);
        let writes =
            opcode == Store || is(&["llvm.memset", "llvm.masked.store", "llvm.masked.scatter"]);
        let computes = opcode.is_binary()
            || opcode == FNeg
            || is(&[
                "llvm.fma",
                "llvm.fmuladd",
                "llvm.sqrt",
                "llvm.fsh",
                "llvm.vector.reduce",
            ]);
        region.loads += u32::from(reads || both);
        region.stores += u32::from(writes || both);
        region.arithmetic += u32::from(computes);
        if let (Some(callee), None) = (callee, intrinsic) {
            region.callees.push(self.symbol(callee));
        }
        let library_call = intrinsic.and_then(|_| library_call(instruction.as_call()?));
        (region.callees).extend(library_call.map(|name| self.other_name(name.as_bytes())));
    }

    fn symbol(&mut self, function: Function<'m>) -> Name {
        *(self.symbols.entry(function))
            .or_insert_with(|| push(&mut self.unit, roles::symbol_of(function)))
    }

    fn other_name(&mut self, name: &'m [u8]) -> Name {
        *(self.other_names.entry(name))
            .or_insert_with(|| push(&mut self.unit, String::from_utf8_lossy(name).into_owned()))
    }

    /// The place, and whether it is in a library's source.
    fn place(&mut self, at: SourceLocation<'m>) -> (Place, bool) {
        let (file, is_library) =
            *(self.files.entry([at.directory, at.file])).or_insert_with(|| {
                let [directory, file] = [at.directory, at.file].map(String::from_utf8_lossy);
                let path = Path::new(&*directory).join(&*file).display().to_string();
                let is_library = block_map::is_library_path(&path);
                (push(&mut self.unit, path), is_library)
            });
        (
            Place {
                file,
                line: at.line,
            },
            is_library,
        )
    }
}

/// clang gives an OpenMP loop the lines of its pragma, so that most of its code lies past their
/// `end`. In that case, this is the line of the loop itself.
fn line_after_pragma(
    regions: &FunctionRegions<'_>,
    id: LoopId,
    end: SourceLocation<'_>,
) -> Option<u32> {
    let lines = |block: &Block<'_>| -> Vec<u32> {
        let is_beside =
            |at: &SourceLocation<'_>| at.function == end.function && at.file == end.file;
        let frames = block
            .instructions()
            .filter_map(|it| it.inlined_locations().find(is_beside));
        frames.map(|at| at.line).filter(|&line| line > 0).collect()
    };
    // The header is enough to tell, and looking at whole nests would take quadratic time.
    let blocks = regions.cfg.blocks();
    let in_header = lines(&blocks[regions.forest().header(id)]);
    let later = in_header.iter().filter(|&&line| line > end.line).count();
    let is_pragma =
        2 * later > in_header.len() || (later > 0 && debug_body::is_named(end.function));
    (is_pragma.then(|| {
        blocks
            .iter()
            .flat_map(lines)
            .filter(|&line| line > end.line)
            .min()
    }))
    .flatten()
}

/// The function of the C library that the back end turns the intrinsic `call` into.
fn library_call(call: Call<'_>) -> Option<&'static str> {
    let name = call.callee().name();
    let name = name.strip_prefix(b"llvm.")?;
    let function = ["memcpy", "memmove", "memset"].into_iter().find(|it| {
        (name.strip_prefix(it.as_bytes())).is_some_and(|types| types.starts_with(b".p0"))
    })?;
    let length = call.arguments().nth(2)?.as_u64();
    (length.is_none_or(|bytes| bytes > MAX_INLINE_BYTES)).then_some(function)
}

fn push(unit: &mut Unit, name: String) -> Name {
    unit.names.push(name);
    (unit.names.len() - 1) as Name
}
