//! Basic blocks.

use anyhow::{Result, ensure};
use inkwell::basic_block::BasicBlock;

use super::ffi::*;
use super::{Block, Function, Global, Instruction, Module, Opcode, Phi};

impl Module {
    pub(super) fn block(&self, raw: LLVMBasicBlockRef) -> Block<'_> {
        // SAFETY: callers pass a live block.
        Block(self.value(unsafe { LLVMBasicBlockAsValue(raw) }))
    }
}

impl<'m> Block<'m> {
    pub(super) fn raw_block(self) -> LLVMBasicBlockRef {
        self.safe().as_mut_ptr()
    }

    /// LLVM's raw pointer to `other`, if both are in one function and neither is erased.
    pub(super) fn sibling(self, other: Block<'m>) -> Result<LLVMBasicBlockRef> {
        self.module.usable(self)?;
        self.module.usable(other)?;
        ensure!(
            self.function() == other.function(),
            "the blocks are in different functions"
        );
        Ok(other.raw_block())
    }

    /// The function that holds the block.
    pub fn function(self) -> Function<'m> {
        let parent = self.safe().get_parent();
        Function(Global(
            self.module
                .adopt(parent.expect("even an erased block is in a function")),
        ))
    }

    /// The block's instructions, phis and terminator included.
    pub fn instructions(self) -> impl DoubleEndedIterator<Item = Instruction<'m>> {
        self.module
            .snapshot(self.walk().map(|instruction| instruction.raw))
            .map(Instruction)
    }

    /// The block's instructions without a snapshot, for walks that edit nothing.
    fn walk(self) -> impl Iterator<Item = Instruction<'m>> {
        std::iter::successors(self.first_instruction(), |instruction| instruction.next())
    }

    /// The phis at the start of the block.
    pub fn phis(self) -> std::vec::IntoIter<Phi<'m>> {
        Vec::from_iter(self.walk().map_while(Instruction::as_phi)).into_iter()
    }

    /// The first instruction, unless the block is empty.
    pub fn first_instruction(self) -> Option<Instruction<'m>> {
        Some(Instruction(
            self.module.adopt(self.safe().get_first_instruction()?),
        ))
    }

    /// The first instruction that is not a phi.
    pub fn first_non_phi(self) -> Option<Instruction<'m>> {
        self.walk()
            .find(|instruction| instruction.opcode() != Opcode::Phi)
    }

    /// The first instruction that code may be put before: the one after the phis and any
    /// exception pad. A `catchswitch` block has none.
    pub fn first_insertion_point(self) -> Option<Instruction<'m>> {
        let first = self.first_non_phi()?;
        if first.opcode().is_exception_pad() {
            first.next()
        } else {
            Some(first)
        }
    }

    /// Whether only unwinding may enter the block.
    pub fn is_exception_pad(self) -> bool {
        self.first_non_phi()
            .is_some_and(|first| first.opcode().is_exception_pad())
    }

    /// The instruction that ends the block. A block under construction has none yet.
    pub fn terminator(self) -> Option<Instruction<'m>> {
        Some(Instruction(
            self.module.adopt(self.safe().get_terminator()?),
        ))
    }

    /// The blocks that the terminator may go to, once for each edge.
    pub fn successors(self) -> impl DoubleEndedIterator<Item = Block<'m>> {
        self.terminator()
            .into_iter()
            .flat_map(Instruction::successors)
    }

    /// The blocks that may go to this one, once for each edge.
    pub fn predecessors(self) -> impl DoubleEndedIterator<Item = Block<'m>> {
        self.uses().filter_map(super::Use::block)
    }

    /// Whether a `blockaddress` constant names the block.
    pub fn has_address_taken(self) -> bool {
        self.users().any(|user| user.as_instruction().is_none())
    }

    /// The block that is printed after this one.
    pub fn next(self) -> Option<Block<'m>> {
        Some(
            self.module
                .block(self.safe().get_next_basic_block()?.as_mut_ptr()),
        )
    }

    /// Adds an empty block right after this one.
    pub fn insert_block_after(self, name: &str) -> Result<Block<'m>> {
        let block = self.function().append_block(name)?;
        block.move_after(self)?;
        Ok(block)
    }

    /// Moves the block before another of its function. Edges stay as they are.
    pub fn move_before(self, other: Block<'m>) -> Result<()> {
        self.move_beside(other, BasicBlock::move_before)
    }

    /// Moves the block after another of its function. Edges stay as they are.
    pub fn move_after(self, other: Block<'m>) -> Result<()> {
        self.move_beside(other, BasicBlock::move_after)
    }

    fn move_beside(
        self,
        other: Block<'m>,
        relink: fn(BasicBlock<'m>, BasicBlock<'m>) -> Result<(), ()>,
    ) -> Result<()> {
        self.sibling(other)?;
        if self != other {
            self.edit();
            ensure!(
                relink(self.safe(), other.safe()).is_ok(),
                "the block is in no function"
            );
        }
        Ok(())
    }
}
