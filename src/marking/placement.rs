//! Where a function's regions start and end. This is the same for every kind of marker.
//!
//! A frame's state is the list of what it holds open. Placement says what that list is at each
//! point, and the events follow from the differences.

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::regions::FunctionRegions;
use super::site::{MarkerEvent, MarkerSite, MarkerStep, real_call};
use super::x86_64::is_fixed_slot;
use super::{roi, tail_calls};
use crate::format::frame_notes::{NotedRegion, Open};
use crate::ir::{Block, Function, Instruction, Opcode, TailCall};

/// What is to be marked in one function.
pub struct Coverage<'a, 'm> {
    pub function: Function<'m>,
    /// What is open for the whole call.
    pub base: Vec<Open>,
    /// The blocks or loops, if they get markers.
    pub regions: Option<&'a FunctionRegions<'m>>,
    pub region: &'a dyn Fn(usize) -> NotedRegion,
    /// Whether returns wait for calls in tail position.
    pub outlasts_tail_calls: bool,
    /// The calls that end the program, before which the region of interest ends.
    pub program_ends: &'a [Instruction<'m>],
    /// Whether the support ends a frame's blocks and loops before a landing pad runs.
    pub unwinder_ends_regions: bool,
    /// Whether the note at the entry [can hold for all blocks](super::sparing).
    pub has_one_state: bool,
}

/// The sites of `plan`'s function in the order of its blocks. The first is at its entry.
pub fn place<'m>(plan: &Coverage<'_, 'm>) -> Result<Vec<MarkerSite<'m>>> {
    let blocks: Vec<Block<'m>> = plan.function.blocks().collect();
    let mut only_predecessors = FxHashMap::default();
    for &block in &blocks {
        for target in block.successors() {
            let only = only_predecessors.entry(target).or_insert(Some(block));
            *only = only.filter(|&first| first == block);
        }
    }
    let mut placer = Placer {
        plan,
        only_predecessors,
        sites: FxHashMap::default(),
    };
    // Edges first: their steps come before those of the block that they lead to.
    let deferred =
        (blocks.iter().map(|&block| placer.place_edges(block))).collect::<Result<Vec<_>>>()?;
    for (&block, after) in blocks.iter().zip(deferred) {
        placer.place_block(block, after)?;
    }
    let in_order = plan
        .function
        .blocks()
        .filter_map(|block| placer.sites.remove(&block));
    Ok(in_order.flatten().collect())
}

struct Placer<'a, 'm> {
    plan: &'a Coverage<'a, 'm>,
    /// For each block, the one block that leads to it, if there is just one.
    only_predecessors: FxHashMap<Block<'m>, Option<Block<'m>>>,
    sites: FxHashMap<Block<'m>, Vec<MarkerSite<'m>>>,
}

impl<'m> Placer<'_, 'm> {
    fn blocks_are_regions(&self) -> bool {
        self.plan.regions.is_some_and(FunctionRegions::are_blocks)
    }

    /// Whether what is open at a place depends on the notes near it.
    fn needs_notes_throughout(&self) -> bool {
        !self.plan.has_one_state && (!self.plan.base.is_empty() || self.plan.regions.is_some())
    }

    fn inside(&self, block: Block<'m>) -> Vec<Open> {
        let nest = (self.plan.regions).and_then(|all| Some(all.nest(all.cfg.number(block)?)));
        let nest = nest
            .into_iter()
            .flatten()
            .map(|number| Open::Region((self.plan.region)(number)));
        self.plan.base.iter().copied().chain(nest).collect()
    }

    /// The state in which control must arrive at `block`.
    fn on_arrival(&self, block: Block<'m>) -> Vec<Open> {
        if self.blocks_are_regions() {
            self.plan.base.clone()
        } else {
            self.inside(block)
        }
    }

    /// Places the changes on the edges out of `block`. Returns the state that the block itself
    /// must reach before its terminator, if it is left to do that.
    fn place_edges(&mut self, block: Block<'m>) -> Result<Option<Vec<Open>>> {
        let last = block.terminator().context("a block has no terminator")?;
        let is_invoke = last.opcode() == Opcode::Invoke;
        if self.blocks_are_regions() && !is_invoke {
            return Ok(Some(self.plan.base.clone()));
        }
        let from = self.inside(block);
        let mut hosts = FxHashSet::default();
        for (index, target) in last.successors().enumerate() {
            let to = self.on_arrival(target);
            if from == to || target.is_exception_pad() || hosts.contains(&target) {
                continue;
            }
            if last.opcode() == Opcode::Br && last.successor_count() == 1 {
                return Ok(Some(to));
            }
            let host = if self.only_predecessors.get(&target) == Some(&Some(block)) {
                target
            } else {
                block.split_edge(index)?
            };
            hosts.insert(host);
            self.change(
                top_of(host).context("an edge has no room for a marker")?,
                &from,
                &to,
            );
        }
        Ok(None)
    }

    fn place_block(&mut self, block: Block<'m>, on_leaving: Option<Vec<Open>>) -> Result<()> {
        let (Some(top), Some(last)) = (top_of(block), block.terminator()) else {
            return Ok(());
        };
        let inside = self.inside(block);
        let exit = self.exit_of(last);
        let body = || {
            std::iter::successors(Some(top), |instruction| instruction.next())
                .take_while(|&instruction| exit.as_ref().is_none_or(|(at, _)| instruction != *at))
        };

        let is_entry = Some(block) == self.plan.function.entry();
        let restarts =
            block.is_exception_pad() && self.plan.unwinder_ends_regions && !self.plan.has_one_state;
        if is_entry {
            self.change(top, &[], &inside);
        } else if self.blocks_are_regions() || restarts {
            self.change(top, &self.plan.base, &inside);
        } else if self.needs_notes_throughout()
            && !self.sites.contains_key(&block)
            && !only_branches(top)
        {
            // The back end orders blocks as it likes, so each says what is open in it.
            self.change(top, &inside, &inside);
        }

        let mut may_have_left_block = false;
        for instruction in body() {
            if self.plan.program_ends.contains(&instruction) {
                self.push(instruction, Some(MarkerEvent::End(Open::Roi)), &inside);
            } else if let Some(event) = roi::manual_event(instruction) {
                self.push(instruction, Some(event), &inside);
            } else if let Some(call) =
                real_call(instruction).filter(|_| self.needs_notes_throughout())
            {
                if std::mem::take(&mut may_have_left_block) && self.plan.unwinder_ends_regions {
                    self.change(instruction, &inside, &inside);
                }
                // The back end may merge equal calls from different regions. Block markers prevent
                // that, but loop markers are too far apart.
                if !self.blocks_are_regions() {
                    call.attributes().insert("nomerge")?;
                }
            }
            may_have_left_block |= !stays_in_one_machine_block(instruction);
        }

        match (&exit, on_leaving) {
            (Some((before, left_open)), _) => {
                self.change_if_needed(*before, &inside, left_open);
                if self.plan.has_one_state {
                    // This is for whichever block comes after the return.
                    self.change(*before, &inside, &inside);
                }
            }
            // Nothing runs here. The note keeps the next code from inheriting this block's.
            _ if last.opcode() == Opcode::Unreachable && self.blocks_are_regions() => {
                self.change(last, &self.plan.base, &self.plan.base);
            }
            (None, Some(after)) => self.change_if_needed(last, &inside, &after),
            (None, None) => {}
        }
        if self.blocks_are_regions() && !body().any(needs_rcx) {
            self.sites
                .entry(block)
                .or_default()
                .iter_mut()
                .for_each(|site| site.spares_rcx = true);
        }
        Ok(())
    }

    /// Where the frame ends, if it does so at `last`, and what must stay open past that.
    fn exit_of(&self, last: Instruction<'m>) -> Option<(Instruction<'m>, Vec<Open>)> {
        // The `main` that flang writes has a return after the call that exits.
        let ends = self.plan.program_ends.iter();
        let end = ends.copied().find(|end| end.block() == last.block());
        match last.opcode() {
            Opcode::Ret if self.plan.base.contains(&Open::Roi) && end.is_some() => {
                end.map(|call| (call, Vec::new()))
            }
            Opcode::Ret if end.is_some() => Some((last, Vec::new())),
            Opcode::Resume => Some((last, Vec::new())),
            Opcode::Ret => Some(match tail_calls::before_return(last) {
                // The region of interest cannot wait for such a call, so it stays open.
                Some(call) if call.tail_call() == TailCall::MustTail => (
                    *call,
                    self.plan
                        .base
                        .iter()
                        .copied()
                        .take_while(|&o| o == Open::Roi)
                        .collect(),
                ),
                Some(call) if !self.plan.outlasts_tail_calls => (*call, Vec::new()),
                _ => (last, Vec::new()),
            }),
            _ => None,
        }
    }

    fn change_if_needed(&mut self, before: Instruction<'m>, from: &[Open], to: &[Open]) {
        if from != to {
            self.change(before, from, to);
        }
    }

    fn change(&mut self, before: Instruction<'m>, from: &[Open], to: &[Open]) {
        if from == to {
            self.push(before, None, to);
        }
        let shared = from
            .iter()
            .zip(to)
            .take_while(|(old, new)| old == new)
            .count();
        for depth in (shared..from.len()).rev() {
            self.push(before, Some(MarkerEvent::End(from[depth])), &from[..depth]);
        }
        for depth in shared..to.len() {
            self.push(before, Some(MarkerEvent::Start(to[depth])), &to[..=depth]);
        }
    }

    fn push(&mut self, before: Instruction<'m>, event: Option<MarkerEvent>, open: &[Open]) {
        let step = MarkerStep {
            event,
            open: open.to_vec(),
        };
        let sites = self.sites.entry(before.block()).or_default();
        match sites.last_mut() {
            Some(site) if site.before == before => site.steps.push(step),
            _ => sites.push(MarkerSite {
                before,
                steps: vec![step],
                spares_rcx: false,
            }),
        }
    }
}

/// The first place for a marker: after phis, an exception pad, and the frame's fixed slots.
fn top_of(block: Block<'_>) -> Option<Instruction<'_>> {
    std::iter::successors(block.first_insertion_point(), |instruction| {
        instruction.next()
    })
    .find(|&instruction| !is_fixed_slot(instruction))
}

fn only_branches(top: Instruction<'_>) -> bool {
    matches!(top.opcode(), Opcode::Br | Opcode::Switch)
        && !top.successors().any(|to| to == top.block())
}

fn needs_rcx(instruction: Instruction<'_>) -> bool {
    match instruction.opcode() {
        Opcode::Shl | Opcode::LShr | Opcode::AShr => instruction
            .operand(1)
            .is_some_and(|distance| !distance.is_constant()),
        _ => instruction
            .as_call()
            .is_some_and(|call| !call.is_intrinsic() || call.callee().name_starts_with("llvm.mem")),
    }
}

/// Whether the back end is sure to emit `instruction` without branches. After any other, the rest
/// of the block may be laid out far from the block's note.
fn stays_in_one_machine_block(instruction: Instruction<'_>) -> bool {
    use Opcode::*;
    match instruction.opcode() {
        Load | Store | GetElementPtr | Add | Sub | Mul | And | Or | Xor | Shl | LShr | AShr
        | ICmp | FCmp | FAdd | FSub | FMul | FDiv | FNeg | Trunc | ZExt | SExt | PtrToInt
        | IntToPtr | BitCast | ExtractValue | InsertValue => true,
        Alloca => is_fixed_slot(instruction),
        Call => {
            let expands = ["memcmp", "bcmp", "sqrt", "llvm."];
            let callee = instruction.as_call().map(|call| call.callee());
            let starts = |prefix| callee.is_some_and(|callee| callee.name_starts_with(prefix));
            tail_calls::is_hint(instruction)
                || starts("llvm.mem")
                || !expands.into_iter().any(starts)
        }
        _ => false,
    }
}
