//! Writes the block map's record of a function.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::Settings;
use super::regions::Regions;
use crate::format::block_map::{self, Name, Place, Unit};
use crate::format::ids::FunctionId;
use crate::ir::{Function, Instruction, Opcode, SourceLocation};

/// Builds one unit of the map.
pub struct Describer<'m> {
    pub unit: Unit,
    symbols: HashMap<Function<'m>, Name>,
    files: HashMap<(&'m [u8], &'m [u8]), Name>,
}

impl<'m> Describer<'m> {
    pub fn new(settings: &Settings) -> Self {
        Self {
            unit: Unit {
                settings: settings.flags(),
                ..Unit::default()
            },
            symbols: HashMap::new(),
            files: HashMap::new(),
        }
    }

    pub fn add(&mut self, function: Function<'m>, id: FunctionId, regions: Option<&Regions<'m>>) {
        let place = function.location().map(|location| self.place(location));
        let mut described = regions.map_or_else(Vec::new, |regions| self.regions(regions));
        if let Some(first) = described.first_mut()
            && (first.place.is_none() || regions.is_some_and(|regions| !regions.are_blocks()))
        {
            first.place = place;
        }
        let symbol = self.symbol(function);
        self.unit.functions.push(block_map::Function {
            id: id.0,
            symbol,
            place,
            regions: described,
        });
    }

    fn regions(&mut self, regions: &Regions<'m>) -> Vec<block_map::Region> {
        let forest = regions.forest();
        let mut described: BTreeMap<usize, block_map::Region> = BTreeMap::new();
        for number in regions.numbers() {
            let in_loop = forest.loop_of(number);
            // An unmarked loop between two marked ones has no number to refer to.
            let header = |id| Some(regions.owner(forest.header(id)) as u32).filter(|&n| n != 0);
            let region = block_map::Region {
                number: number as u32,
                loop_depth: forest.depth_of(number) as u32,
                in_loop: in_loop.and_then(header),
                parent_loop: in_loop.and_then(|id| forest.parent(id)).and_then(header),
                ..block_map::Region::default()
            };
            described.insert(number, region);
        }
        for (number, block) in regions.cfg.blocks().iter().enumerate() {
            let owner = regions.owner(number);
            let region = described.entry(owner).or_default();
            let successors = regions.cfg.graph().successors(number).iter();
            let leaves = |&next: &usize| next != owner || regions.are_blocks();
            let successors = successors.map(|&next| regions.owner(next)).filter(leaves);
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

    fn count(&mut self, region: &mut block_map::Region, instruction: Instruction<'m>) {
        use Opcode::*;
        let opcode = instruction.opcode();
        if region.place.is_none() && opcode != Phi {
            let in_function = instruction.inlined_locations().last();
            region.place = in_function
                .filter(|at| at.line > 0)
                .map(|at| self.place(at));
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
        let computes = matches!(
            opcode,
            FNeg | Add
                | FAdd
                | Sub
                | FSub
                | Mul
                | FMul
                | UDiv
                | SDiv
                | FDiv
                | URem
                | SRem
                | FRem
                | Shl
                | LShr
                | AShr
                | And
                | Or
                | Xor
        ) || is(&[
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
    }

    fn symbol(&mut self, function: Function<'m>) -> Name {
        *self.symbols.entry(function).or_insert_with(|| {
            let name = String::from_utf8_lossy(&function.name()).into_owned();
            push(&mut self.unit, name.trim_start_matches('\x01').to_owned())
        })
    }

    fn place(&mut self, at: SourceLocation<'m>) -> Place {
        let file = *self
            .files
            .entry((at.directory, at.file))
            .or_insert_with(|| {
                let [directory, file] = [at.directory, at.file].map(String::from_utf8_lossy);
                push(
                    &mut self.unit,
                    Path::new(&*directory).join(&*file).display().to_string(),
                )
            });
        Place {
            file,
            line: at.line,
        }
    }
}

fn push(unit: &mut Unit, name: String) -> Name {
    unit.names.push(name);
    (unit.names.len() - 1) as Name
}
