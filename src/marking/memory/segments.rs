//! Cuts a function into segments: runs of instructions that no other marked code interrupts.

use rustc_hash::FxHashMap;

use super::words::short_comparison;
use crate::format::memory_tag::Tag;
use crate::ir::{Block, Function, Instruction, Opcode};
use crate::marking::site::real_call;
use crate::marking::x86_64::is_fixed_slot;
use crate::marking::{roi, tail_calls};

/// A longer segment is cut, so that its words fit one reservation.
const MAX_WEIGHT: usize = 100;
const RANGE_WEIGHT: usize = 4;
/// The most blocks that only jump which are followed to find a successor.
const MAX_EMPTY_BLOCKS: usize = 100;

pub struct IrSegment<'m> {
    pub first: Instruction<'m>,
    /// Its instructions, with the call or the terminator that ends it.
    pub body: Vec<Instruction<'m>>,
    /// The instruction before which its step is written.
    pub last: Instruction<'m>,
    /// Whether code that is not marked may have run just before it.
    pub follows_call: bool,
    /// All but the counts of its accesses.
    pub tag: Tag,
}

impl IrSegment<'_> {
    /// Whether `last` is its own, and not the start of the next because it was cut short.
    pub fn is_whole(&self) -> bool {
        self.body.last() == Some(&self.last)
    }
}

/// The segments of `function`, by number.
pub fn cut(function: Function<'_>) -> Vec<IrSegment<'_>> {
    let mut segments = Vec::new();
    let mut first_of = FxHashMap::default();
    for block in function.blocks() {
        let number = segments.len() as u32;
        cut_block(block, &mut segments);
        if segments.len() as u32 > number {
            first_of.insert(block, number);
        }
    }
    let first_from = |block: Block<'_>| {
        std::iter::successors(Some(block), |block| block.successors().next())
            .take(MAX_EMPTY_BLOCKS)
            .find_map(|block| first_of.get(&block).copied())
    };
    let successors: Vec<_> = (segments.iter())
        .map(|segment| {
            let to = |index| segment.last.successor(index).and_then(first_from);
            match segment.last.opcode() {
                Opcode::Br if segment.last.condition().is_some() => [to(1), to(0)],
                Opcode::Br | Opcode::Invoke | Opcode::CallBr => [to(0), None],
                _ => segment.tag.successors,
            }
        })
        .collect();
    for (segment, successors) in segments.iter_mut().zip(successors) {
        segment.tag.successors = successors;
    }
    segments
}

fn cut_block<'m>(block: Block<'m>, segments: &mut Vec<IrSegment<'m>>) {
    let (Some(terminator), Some(top)) = (block.terminator(), block.first_insertion_point()) else {
        return;
    };
    let mut instructions = std::iter::successors(Some(top), |it| it.next())
        .skip_while(|&it| is_fixed_slot(it))
        .peekable();
    let mut follows_call = segments.is_empty()
        || block.is_exception_pad()
        || block.predecessors().any(|it| {
            it.terminator()
                .is_some_and(|it| it.opcode() == Opcode::Invoke)
        });
    // The back end merges such a block away, unless a tag is in it.
    let only_jumps = terminator.opcode() == Opcode::Br && terminator.condition().is_none();
    if top == terminator && only_jumps && !follows_call {
        return;
    }
    // Nothing may come between a tail call and its return.
    let tail_call =
        (terminator.opcode() == Opcode::Ret).then(|| tail_calls::before_return(terminator));
    let end = tail_call.flatten().map_or(terminator, |call| *call);

    while let Some(&first) = instructions.peek() {
        let (mut body, mut weight, mut is_cut_short) = (Vec::new(), 0, false);
        let is_call =
            |it: Instruction<'_>| real_call(it).is_some() || roi::manual_event(it).is_some();
        let last = loop {
            let Some(&instruction) = instructions.peek() else {
                return;
            };
            weight += weight_of(instruction);
            if weight > MAX_WEIGHT && !body.is_empty() {
                is_cut_short = true;
                break instruction;
            }
            body.extend(instructions.next());
            if instruction == end || is_call(instruction) {
                break instruction;
            }
        };
        let number = segments.len() as u32;
        let goes_on = is_cut_short || last != end;
        let callee = real_call(last)
            .filter(|_| !is_cut_short)
            .map(|call| call.called_function());
        let tag = Tag {
            number,
            successors: [goes_on.then_some(number + 1), None],
            returns_to_next: goes_on && callee.is_some(),
            calls_out: callee
                .flatten()
                .is_some_and(|callee| callee.is_declaration())
                && short_comparison(last).is_none(),
            arithmetic: body
                .iter()
                .map(|&it| arithmetic(it))
                .fold(0, u32::saturating_add),
            ..Tag::default()
        };
        segments.push(IrSegment {
            first,
            body,
            last,
            follows_call: std::mem::replace(&mut follows_call, !is_cut_short),
            tag,
        });
        if !goes_on {
            return;
        }
    }
}

/// The instruction's share of a segment. It needs at most twice this many words.
fn weight_of(instruction: Instruction<'_>) -> usize {
    let weights =
        instruction
            .memory_accesses()
            .into_iter()
            .map(|access| match access.fixed_size() {
                _ if access.is_range() => RANGE_WEIGHT,
                Some(_) => 1,
                None => 64,
            });
    weights.sum::<usize>() + short_comparison(instruction).map_or(0, |_| 2 * RANGE_WEIGHT)
}

/// The operations that `instruction` does on numbers, counting each lane of a vector.
fn arithmetic(instruction: Instruction<'_>) -> u32 {
    use Opcode::*;
    const SINGLE: [&str; 14] = [
        "sqrt",
        "fsh",
        "vector.reduce",
        "smin",
        "smax",
        "umin",
        "umax",
        "minnum",
        "maxnum",
        "abs",
        "fabs",
        "ctpop",
        "ctlz",
        "cttz",
    ];
    let is_intrinsic = |names: &[&str]| {
        let callee = instruction.as_call().map(|call| call.callee().name());
        let name = callee.as_ref().and_then(|name| name.strip_prefix(b"llvm."));
        name.is_some_and(|name| names.iter().any(|it| name.starts_with(it.as_bytes())))
    };
    let each = match instruction.opcode() {
        FNeg | AtomicRMW => 1,
        opcode if opcode.is_binary() => 1,
        Call if is_intrinsic(&["fma.", "fmuladd"]) => 2,
        Call if is_intrinsic(&SINGLE) => 1,
        _ => return 0,
    };
    let lanes = instruction
        .operands()
        .filter_map(|it| it.ty().element_count());
    each * lanes.max().unwrap_or(1) as u32
}
