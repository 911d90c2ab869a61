//! Edges: terminators, phis, and splitting.

use anyhow::{Context, Result, ensure};

use super::ffi::*;
use super::{Block, Builder, Instruction, Opcode, Phi, Value};

impl<'m> Phi<'m> {
    fn entry(self, index: usize) -> Option<(Value<'m>, Block<'m>)> {
        let value = self.operand(index)?;
        // SAFETY: it is a live phi with this entry.
        Some((
            value,
            self.module
                .block(unsafe { LLVMGetIncomingBlock(self.raw, index as u32) }),
        ))
    }

    /// The phi's values, each with the block that it comes from.
    pub fn incoming(self) -> std::vec::IntoIter<(Value<'m>, Block<'m>)> {
        Vec::from_iter((0..self.operand_count()).filter_map(|index| self.entry(index))).into_iter()
    }

    fn index_of(self, from: Block<'m>) -> Option<usize> {
        (0..self.operand_count())
            .find(|&index| self.entry(index).is_some_and(|(_, block)| block == from))
    }

    /// The value that the phi takes when control comes from `from`.
    pub fn incoming_from(self, from: Block<'m>) -> Option<Value<'m>> {
        self.operand(self.index_of(from)?)
    }

    /// Adds the value for one edge from `from`.
    pub fn add_incoming(self, value: impl Into<Value<'m>>, from: Block<'m>) -> Result<()> {
        let value = value.into();
        let (mut raw, mut from) = (self.module.usable(value)?, self.block().sibling(from)?);
        ensure!(
            value.ty() == self.ty(),
            "a phi of type {} cannot take a {}",
            self.ty(),
            value.ty()
        );
        // SAFETY: it is a live phi, and gets one live value and block.
        unsafe { LLVMAddIncoming(self.edit(), &mut raw, &mut from, 1) };
        Ok(())
    }

    /// Removes the value for one edge from `from`, and returns it. The others may change order.
    pub fn remove_incoming(self, from: Block<'m>) -> Option<Value<'m>> {
        let index = self.index_of(from)? as u32;
        // SAFETY: it is a live phi with this entry, and is kept even if that was the last.
        Some(
            self.module
                .value(unsafe { phi_remove_incoming(self.edit(), index, false) }),
        )
    }

    /// Replaces each incoming block with the one that `new` gives for it.
    pub(super) fn map_incoming_blocks(self, new: impl Fn(Block<'m>) -> Block<'m>) -> Result<()> {
        let entry =
            |(value, from): (Value<'m>, _)| Ok((value.raw, self.block().sibling(new(from))?));
        let entries = self.incoming().map(entry).collect::<Result<Vec<_>>>()?;
        // SAFETY: it is a live phi with these entries. It gets its own values back, with live blocks.
        unsafe {
            for index in (0..entries.len()).rev() {
                phi_remove_incoming(self.edit(), index as u32, false);
            }
            for (mut value, mut from) in entries {
                LLVMAddIncoming(self.raw, &mut value, &mut from, 1);
            }
        }
        Ok(())
    }
}

impl<'m> Instruction<'m> {
    /// The same value as a phi, if it is one.
    pub fn as_phi(self) -> Option<Phi<'m>> {
        self.is_a(LLVMIsAPHINode).then_some(Phi(self))
    }

    /// How many edges leave a terminator. Other instructions have none.
    pub fn successor_count(self) -> usize {
        if !self.is_a(LLVMIsATerminatorInst) {
            return 0;
        }
        // SAFETY: it is a live terminator.
        unsafe { LLVMGetNumSuccessors(self.raw) as usize }
    }

    /// Where an edge leads, in the order of text IR: true before false, default before cases, and
    /// normal before unwind.
    pub fn successor(self, index: usize) -> Option<Block<'m>> {
        // SAFETY: it is a live terminator with this edge.
        (index < self.successor_count())
            .then(|| unsafe { self.module.block(LLVMGetSuccessor(self.raw, index as u32)) })
    }

    /// Where each edge leads, in the order of [`successor`](Self::successor).
    pub fn successors(self) -> impl DoubleEndedIterator<Item = Block<'m>> {
        (0..self.successor_count()).filter_map(move |index| self.successor(index))
    }

    fn edge_target(self, index: usize) -> Result<Block<'m>> {
        self.successor(index)
            .with_context(|| format!("this {} has no successor {index}", self.opcode()))
    }

    /// Points an edge at another block. The phis of both targets are left to the caller.
    pub fn set_successor(self, index: usize, target: Block<'m>) -> Result<()> {
        self.edge_target(index)?;
        let target = self.block().sibling(target)?;
        // SAFETY: it is a live terminator with this edge, and the block is live.
        unsafe { LLVMSetSuccessor(self.edit(), index as u32, target) };
        Ok(())
    }

    /// The value that a conditional branch or a switch tests.
    pub fn condition(self) -> Option<Value<'m>> {
        let tests = self.opcode() == Opcode::Switch
            || (self.opcode() == Opcode::Br && self.successor_count() == 2);
        tests.then(|| self.operand(0))?
    }

    /// A switch's case values and their targets, without the default.
    pub fn switch_cases(self) -> impl DoubleEndedIterator<Item = (Value<'m>, Block<'m>)> {
        let end = if self.opcode() == Opcode::Switch {
            self.successor_count()
        } else {
            0
        };
        (1..end).filter_map(move |index| {
            let target = self.successor(index)?;
            // SAFETY: it is a live switch, and this edge is a case.
            Some((
                self.module
                    .value(unsafe { LLVMGetSwitchCaseValue(self.raw, index as u32) }),
                target,
            ))
        })
    }

    /// Moves this instruction and the rest of its block to a new block, and returns that. The old
    /// block jumps to the new one.
    pub fn split_block_before(self, name: &str) -> Result<Block<'m>> {
        let opcode = self.opcode();
        ensure!(
            opcode != Opcode::Phi && !opcode.is_exception_pad(),
            "cannot split a block before a {opcode}"
        );
        let head = self.block();
        let tail = head.insert_block_after(name)?;
        let moved = Vec::from_iter(std::iter::successors(Some(self), |moved| moved.next()));
        // LLVM can only move an instruction after another, so the jump starts out in the new block.
        let jump = Builder::at_end(tail).with_location_of(self).br(tail)?;
        let mut last = jump;
        for instruction in moved {
            // SAFETY: they are distinct live instructions of one function.
            unsafe { move_after_with_debug_records(instruction.raw, last.raw) };
            last = instruction;
        }
        Builder::at_end(head).move_here(jump)?;
        for successor in std::collections::HashSet::<Block<'m>>::from_iter(tail.successors()) {
            successor.replace_phi_predecessor(head, tail)?;
        }
        Ok(tail)
    }
}

impl<'m> Block<'m> {
    /// Makes the block's phis take from `new` what they took from `old`.
    pub fn replace_phi_predecessor(self, old: Block<'m>, new: Block<'m>) -> Result<()> {
        let (old, new) = (self.sibling(old)?, self.sibling(new)?);
        self.edit();
        // SAFETY: all three are live blocks.
        unsafe { block_replace_phi_blocks(self.raw_block(), old, new) };
        Ok(())
    }

    /// Puts a new block on the edge to successor `index`, and fixes the phis. The new block holds
    /// only a jump.
    ///
    /// Other edges to the same block stay. Unwind and `indirectbr` edges cannot be split.
    pub fn split_edge(self, index: usize) -> Result<Block<'m>> {
        let terminator = self.terminator().context("the block has no terminator")?;
        let target = terminator.edge_target(index)?;
        ensure!(!target.is_exception_pad(), "cannot split an unwind edge");
        ensure!(
            terminator.opcode() != Opcode::IndirectBr,
            "cannot split an edge of an indirectbr"
        );
        self.sibling(target)?;
        let middle = self.insert_block_after("")?;
        Builder::at_end(middle)
            .with_location_of(terminator)
            .br(target)?;
        terminator.set_successor(index, middle)?;

        let phis = target.phis();
        if phis.len() == 0 || terminator.successors().all(|other| other != target) {
            target.replace_phi_predecessor(self, middle)?;
        } else {
            for phi in phis {
                if let Some(value) = phi.remove_incoming(self) {
                    phi.add_incoming(value, middle)?;
                }
            }
        }
        Ok(middle)
    }
}
