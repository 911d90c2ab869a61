//! Markers that count starts, with one plain increment each. `runtime/counters/` gives every thread
//! its own counters.
//!
//! A base register points to the function's counters. A fiber may come back from any call on another
//! thread, so the base is found again after calls.

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::asm::Asm;
use super::kind::{FunctionToMark, Kind, RoiCode, Spot, Writer};
use crate::format::counts;
use crate::format::frame_notes::{Note, NotedRegion, Protocol};
use crate::format::ids::RegionId;
use crate::ir::{Block, Function, Instruction, Value};
use crate::marking::support::{Piece, Runtime, SharedSection};

pub const KIND: Kind = Kind {
    protocol: Protocol::Silent,
    roi: Some(RoiCode {
        start: "call __pimcc2_count_roi_start",
        end: "call __pimcc2_count_roi_end",
    }),
    writer: Some(|subject, runtime| Box::new(Counters::new(subject, runtime))),
    needs_support: true,
};

/// The base register points this far into the counters, so that 32 of them need a one-byte offset.
const BIAS: i64 = 128;

/// A thread-local word with the distance from the table to the thread's counters, or 0.
const OFFSET: &str = "__pimcc2_counter_offset";

struct Counters<'m> {
    function: Function<'m>,
    numbers: Vec<u64>,
    /// The assembly that puts the base into its operand.
    lookup: String,
    /// For each block, the block whose base still holds at its top. That may be itself.
    sources: FxHashMap<Block<'m>, Block<'m>>,
    bases: FxHashMap<Block<'m>, Value<'m>>,
}

impl<'m> Counters<'m> {
    fn new(subject: &FunctionToMark<'m>, runtime: &mut Runtime) -> Self {
        let label = format!(".Lpimcc_regions.{}", subject.id);
        let entry = counts::table_entry(subject.id, &subject.numbers);
        let bytes: Vec<u8> = entry.iter().flat_map(|word| word.to_le_bytes()).collect();
        runtime.include(Piece::Counters);
        runtime.add_data(counts::TABLE_SECTION, "a", Some(&label), &bytes);
        let place = format!(
            "{label}+{}+{BIAS}",
            8 * (entry.len() - subject.numbers.len())
        );
        // `dlopen` may have no room for a library that reaches a thread-local word this quickly.
        let lookup = if runtime.is_shared() {
            format!("call __pimcc2_find_counters\nlea {place}(%rip),$0\nadd %r11,$0")
        } else {
            runtime.define_shared(OFFSET, SharedSection::ThreadZeros, ".zero 8");
            format!(
                "mov {OFFSET}@gottpoff(%rip),%r11\ncmpq $$0,%fs:(%r11)\njne 1f\n\
                 call __pimcc2_store_counters\n1: lea {place}(%rip),$0\nadd %fs:(%r11),$0"
            )
        };
        Self {
            function: subject.function,
            numbers: subject.numbers.clone(),
            lookup,
            sources: sources(subject.function),
            bases: FxHashMap::default(),
        }
    }

    fn base(&mut self, asm: &mut Asm<'m>, before: Instruction<'m>) -> Result<Value<'m>> {
        let block = before.block();
        let follows_call =
            std::iter::successors(before.previous(), |it| it.previous()).any(may_change_threads);
        let source = (!follows_call).then(|| self.sources.get(&block).copied().unwrap_or(block));
        if let Some(&base) = source.and_then(|source| self.bases.get(&source)) {
            return Ok(base);
        }
        asm.note(&Note::MarkerCode);
        asm.line(&self.lookup);
        let position = asm.output("=r", 64);
        asm.clobber("={r11w}");
        asm.clobber_flags();
        let base = (asm.flush()?.get(position)?).context("a function has no counters")?;
        if source == Some(block) {
            self.bases.insert(block, base);
        }
        Ok(base)
    }
}

impl<'m> Writer<'m> for Counters<'m> {
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        spot: &Spot<'m>,
        region: NotedRegion,
        ends: bool,
    ) -> Result<()> {
        if ends || region.id == RegionId::MAIN {
            return Ok(());
        }
        let base = self.base(asm, spot.before)?;
        let index = self
            .numbers
            .partition_point(|&number| number < region.id.block);
        asm.line(format_args!("incq {}($0)", 8 * index as i64 - BIAS));
        asm.input("r", base);
        asm.clobber_flags();
        Ok(())
    }

    fn flush(&mut self, asm: &mut Asm<'m>) -> Result<()> {
        // The back end does not know that these statements call the support.
        if Some(asm.builder.block()) == self.function.entry() {
            self.function.attributes().insert("noredzone")?;
        }
        asm.flush().map(drop)
    }
}

/// Whether `instruction` is a call, or the user's assembly that touches the stack pointer.
fn may_change_threads(instruction: Instruction<'_>) -> bool {
    instruction
        .as_call()
        .is_some_and(|call| match call.inline_asm() {
            Some(asm) => memchr::memmem::find(asm.text, b"rsp").is_some(),
            None => !call.is_intrinsic(),
        })
}

/// Finds for each block the one that all paths to it come from, with no call on the way.
fn sources(function: Function<'_>) -> FxHashMap<Block<'_>, Block<'_>> {
    /// Blocks are nearly always in an order that settles in three rounds.
    const MOST_ROUNDS: usize = 8;
    let blocks: Vec<_> = function.blocks().collect();
    let has_call = |block: &Block<'_>| block.instructions().any(may_change_threads);
    let with_calls: FxHashSet<_> = blocks.iter().copied().filter(has_call).collect();
    let mut sources: FxHashMap<_, _> = function
        .entry()
        .map(|entry| (entry, entry))
        .into_iter()
        .collect();
    for _ in 0..MOST_ROUNDS {
        let mut is_settled = true;
        for &block in &blocks {
            let mut offered =
                block
                    .predecessors()
                    .filter_map(|from| match with_calls.contains(&from) {
                        true => Some(block),
                        false => sources.get(&from).copied(),
                    });
            let Some(first) = offered.next() else {
                continue;
            };
            let agree = sources.get(&block) != Some(&block) && offered.all(|other| other == first);
            drop(offered);
            let source = if agree { first } else { block };
            is_settled &= sources.insert(block, source) == Some(source);
        }
        if is_settled {
            return sources;
        }
    }
    FxHashMap::default()
}
