//! Basic blocks.

use anyhow::{Result, ensure};

use super::ffi::*;
use super::value::handle;
use super::{Function, Global, Instruction, Module, Opcode, Phi, Value};

handle! {
    /// A basic block.
    Block: Value
}

impl Module {
    pub(super) fn block(&self, raw: LLVMBasicBlockRef) -> Block<'_> {
        // SAFETY: callers pass a live block.
        Block(self.value(unsafe { LLVMBasicBlockAsValue(raw) }))
    }

    pub(super) fn optional_block(&self, raw: LLVMBasicBlockRef) -> Option<Block<'_>> {
        (!raw.is_null()).then(|| self.block(raw))
    }
}

impl<'m> Block<'m> {
    pub(super) fn raw_block(self) -> LLVMBasicBlockRef {
        // SAFETY: it is a live block.
        unsafe { LLVMValueAsBasicBlock(self.raw) }
    }

    /// The block pointer of `other`, if both are in one function and neither is erased.
    pub(super) fn sibling(self, other: Block<'m>) -> Result<LLVMBasicBlockRef> {
        self.module.usable(self)?;
        self.module.usable(other)?;
        ensure!(
            self.function() == other.function(),
            "the blocks are in different functions"
        );
        Ok(other.raw_block())
    }

    /// The function that it is in.
    pub fn function(self) -> Function<'m> {
        // SAFETY: it is a live block, and even an erased one has a parent.
        Function(Global(
            self.module
                .value(unsafe { LLVMGetBasicBlockParent(self.raw_block()) }),
        ))
    }

    /// Its instructions, phis and terminator included.
    pub fn instructions(self) -> impl DoubleEndedIterator<Item = Instruction<'m>> {
        self.module
            .snapshot(self.walk().map(|instruction| instruction.raw))
            .map(Instruction)
    }

    /// Its instructions without a snapshot, for walks that edit nothing.
    fn walk(self) -> impl Iterator<Item = Instruction<'m>> {
        std::iter::successors(self.first_instruction(), |instruction| instruction.next())
    }

    /// The phis at its start.
    pub fn phis(self) -> std::vec::IntoIter<Phi<'m>> {
        Vec::from_iter(self.walk().map_while(Instruction::as_phi)).into_iter()
    }

    /// Its first instruction, unless it is empty.
    pub fn first_instruction(self) -> Option<Instruction<'m>> {
        // SAFETY: it is a live block.
        self.module
            .optional(unsafe { LLVMGetFirstInstruction(self.raw_block()) })
            .map(Instruction)
    }

    /// Its first instruction that is not a phi.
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

    /// Whether only unwinding may enter it.
    pub fn is_exception_pad(self) -> bool {
        self.first_non_phi()
            .is_some_and(|first| first.opcode().is_exception_pad())
    }

    /// The instruction that ends it. A block under construction has none yet.
    pub fn terminator(self) -> Option<Instruction<'m>> {
        // SAFETY: it is a live block.
        self.module
            .optional(unsafe { LLVMGetBasicBlockTerminator(self.raw_block()) })
            .map(Instruction)
    }

    /// Where its terminator may go, once for each edge.
    pub fn successors(self) -> impl DoubleEndedIterator<Item = Block<'m>> {
        self.terminator()
            .into_iter()
            .flat_map(Instruction::successors)
    }

    /// The blocks that may go to it, once for each edge.
    pub fn predecessors(self) -> impl DoubleEndedIterator<Item = Block<'m>> {
        self.uses().filter_map(super::Use::block)
    }

    /// Whether a `blockaddress` constant names it.
    pub fn has_address_taken(self) -> bool {
        self.users().any(|user| user.as_instruction().is_none())
    }

    /// The block that is printed after it.
    pub fn next(self) -> Option<Block<'m>> {
        // SAFETY: it is a live block with a parent.
        self.module
            .optional_block(unsafe { LLVMGetNextBasicBlock(self.raw_block()) })
    }

    /// Adds an empty block right after it.
    pub fn insert_block_after(self, name: &str) -> Result<Block<'m>> {
        let block = self.function().append_block(name)?;
        block.move_after(self)?;
        Ok(block)
    }

    /// Moves it before another block of its function. Edges stay as they are.
    pub fn move_before(self, other: Block<'m>) -> Result<()> {
        self.move_beside(other, LLVMMoveBasicBlockBefore)
    }

    /// Moves it after another block of its function. Edges stay as they are.
    pub fn move_after(self, other: Block<'m>) -> Result<()> {
        self.move_beside(other, LLVMMoveBasicBlockAfter)
    }

    fn move_beside(
        self,
        other: Block<'m>,
        relink: unsafe extern "C" fn(LLVMBasicBlockRef, LLVMBasicBlockRef),
    ) -> Result<()> {
        let place = self.sibling(other)?;
        if self != other {
            self.edit();
            // SAFETY: they are distinct live blocks of one function.
            unsafe { relink(self.raw_block(), place) };
        }
        Ok(())
    }
}
