//! Erases instructions, blocks and functions without freeing them, so that old handles stay
//! harmless.
//!
//! An erased instruction or block moves to a function of a hidden module, and loses its operands so
//! that it is nobody's user. A function cannot move, so it stays as a nameless declaration until
//! [`Module::sweep`].

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::builder::RawBuilder;
use super::ffi::*;
use super::state::Graveyard;
use super::{Block, Builder, Function, Instruction, Linkage, Module, Use, Value, ValueKind};

impl Module {
    /// Copies a list of values. Iterating over the copy skips those that have been erased since.
    pub(super) fn snapshot(&self, list: impl Iterator<Item = LLVMValueRef>) -> Snapshot<'_> {
        Snapshot {
            module: self,
            rest: Vec::from_iter(list).into_iter(),
        }
    }

    pub(super) fn graveyard(&self) -> &Graveyard {
        &self.context.state().graveyard
    }

    /// The block of the hidden function that holds erased instructions.
    fn grave(&self) -> Block<'_> {
        // SAFETY: the context is live, and frees the hidden module when it is disposed of.
        self.block(*self.graveyard().block.get_or_init(|| unsafe {
            let hidden = LLVMModuleCreateWithNameInContext(UNNAMED, self.context.raw);
            let signature = LLVMFunctionType(self.void_type().raw, std::ptr::null_mut(), 0, 0);
            let function = LLVMAddFunction(hidden, c"erased".as_ptr(), signature);
            LLVMAppendBasicBlockInContext(self.context.raw, function, UNNAMED)
        }))
    }

    /// Finishes the edits that must wait until no handle is left: erased functions are deleted,
    /// and replaced globals are replaced in constants. The pipeline calls this after each pass.
    pub fn sweep(&mut self) {
        self.context.state().unfinished.take();
        // SAFETY: no handle exists. Globals outlive all replacements, and are deleted unused.
        unsafe {
            for (old, new) in self.graveyard().replacements.take().in_order {
                // The direct uses of `old` were replaced at once. Any that it has now were added
                // later, such as a wrapper's call of it, and must stay.
                let newer =
                    Vec::from_iter(self.value(old).uses().filter(|found| found.is_direct()));
                LLVMReplaceAllUsesWith(old, new);
                for found in newer {
                    LLVMSetOperand(found.user.raw, found.index as u32, old);
                }
            }
            for function in self.graveyard().functions.take() {
                LLVMReplaceAllUsesWith(function, LLVMGetPoison(LLVMTypeOf(function)));
                LLVMDeleteFunction(function);
            }
        }
    }
}

pub(super) struct Snapshot<'m> {
    module: &'m Module,
    rest: std::vec::IntoIter<LLVMValueRef>,
}

impl<'m> Iterator for Snapshot<'m> {
    type Item = Value<'m>;

    fn next(&mut self) -> Option<Value<'m>> {
        self.rest
            .by_ref()
            .map(|raw| self.module.value(raw))
            .find(|value| !value.is_erased())
    }
}

impl DoubleEndedIterator for Snapshot<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.rest
            .by_ref()
            .map(|raw| self.module.value(raw))
            .rfind(|value| !value.is_erased())
    }
}

impl Value<'_> {
    /// Whether the value, or the block or function that holds it, has been erased. Edits then
    /// refuse it.
    pub fn is_erased(self) -> bool {
        let graveyard = &self.module.graveyard();
        if graveyard.block.get().is_none() {
            return false;
        }
        self.enclosing_function()
            .or_else(|| self.as_function())
            .is_some_and(|function| {
                function == self.module.grave().function()
                    || graveyard.functions.borrow().contains(&function.raw)
            })
    }
}

impl Instruction<'_> {
    /// Removes the instruction. This fails while something else uses it. Erasing a terminator
    /// leaves the phis of its successors to the caller.
    pub fn erase(self) -> Result<()> {
        self.module.usable(self)?;
        if let Some(user) = self.users().find(|&user| user != self.0) {
            anyhow::bail!("cannot erase `{self}`: `{user}` still uses it");
        }
        self.disconnect();
        let (block, builder) = (self.block(), RawBuilder::new(self.module));
        // SAFETY: the live instruction is taken from one block and put in another.
        unsafe {
            LLVMInstructionRemoveFromParent(self.raw);
            LLVMPositionBuilderAtEnd(builder.0, self.module.grave().raw_block());
            LLVMInsertIntoBuilder(builder.0, self.raw);
        }
        block.settle_last_records();
        Ok(())
    }

    /// Turns the instruction's remaining uses, debug records included, and its operands into
    /// poison.
    fn disconnect(self) {
        let grave = self.module.grave();
        // SAFETY: each replacement is live and has the type of what it replaces.
        unsafe {
            let poison = |value: Value<'_>| LLVMGetPoison(value.ty().raw);
            if !self.ty().is_void() {
                LLVMReplaceAllUsesWith(self.raw, poison(self.0));
            }
            for index in 0..self.operand_count() {
                let Some(operand) = self.operand(index) else {
                    continue;
                };
                let replacement = match operand.kind() {
                    ValueKind::Block => grave.raw,
                    ValueKind::Metadata | ValueKind::ConstantInt | ValueKind::InlineAsm => continue,
                    _ => poison(operand),
                };
                LLVMSetOperand(self.raw, index as u32, replacement);
            }
        }
        // The `#dbg_assign` records of a store stay behind, and may not point to another function.
        self.detach_metadata("DIAssignID");
    }
}

impl Block<'_> {
    /// Removes a block that nothing else jumps to. See [`Function::erase_blocks`].
    pub fn erase(self) -> Result<()> {
        self.function().erase_blocks(&[self])
    }

    /// Moves the block to the hidden function.
    fn bury(self) {
        // Debug records can only be dropped from an instruction, so those at the end of an
        // unfinished block are given one.
        if self.terminator().is_none() {
            _ = Builder::at_end(self).unreachable();
        }
        for instruction in self.instructions() {
            instruction.disconnect();
            // SAFETY: the instruction is live, and debug records have no handles.
            unsafe { drop_debug_records(instruction.raw) };
        }
        // SAFETY: the live block is taken from one function and put in another.
        unsafe {
            LLVMRemoveBasicBlockFromParent(self.raw_block());
            LLVMAppendExistingBasicBlock(self.module.grave().function().edit(), self.raw_block());
        }
    }
}

impl<'m> Function<'m> {
    /// Removes blocks that no other block jumps to. Their successors' phis forget them, and any
    /// other use of their values becomes poison.
    pub fn erase_blocks(self, blocks: &[Block<'m>]) -> Result<()> {
        let doomed: HashSet<_> = blocks.iter().copied().collect();
        for &block in blocks {
            self.module.usable(block)?;
            ensure!(
                block.function() == self,
                "cannot erase a block of another function"
            );
            ensure!(
                !block.has_address_taken(),
                "cannot erase a block whose address is taken"
            );
            ensure!(
                block.predecessors().all(|from| doomed.contains(&from)),
                "cannot erase a block that another still jumps to"
            );
        }
        for &block in blocks {
            if block.is_erased() {
                continue;
            }
            let survivors = block
                .successors()
                .filter(|successor| !doomed.contains(successor));
            for phi in survivors.flat_map(Block::phis) {
                phi.remove_incoming(block);
            }
            block.bury();
            self.forget_debug_entry_if_declared();
        }
        Ok(())
    }

    /// Whether other code or a global uses the function, directly or through constants.
    fn is_used_outside(self) -> bool {
        let in_constants = self
            .module
            .graveyard()
            .replacements
            .borrow()
            .stays
            .get(&self.raw)
            .copied();
        let counts = |found: &Use<'m>| found.is_direct() || in_constants.is_none();
        let mut pending = Vec::from_iter(self.uses().filter(counts).map(|found| found.user));
        let mut seen = HashSet::new();
        while let Some(user) = pending.pop() {
            match user
                .enclosing_function()
                .map(Value::from)
                .or(user.as_global().map(Value::from))
            {
                Some(owner) if owner != self.into() => return true,
                None if seen.insert(user) => pending.extend(user.users()),
                _ => {}
            }
        }
        in_constants == Some(true)
    }

    /// Removes the function. This fails while anything outside its own body uses it.
    pub fn erase(self) -> Result<()> {
        self.module.usable(self)?;
        let graveyard = &self.module.graveyard();
        let name = self.display_name();
        ensure!(
            !self.is_used_outside(),
            "cannot erase `{name}`: it is still used"
        );
        ensure!(
            !self.blocks().any(Block::has_address_taken),
            "cannot erase `{name}`: the address of one of its blocks is taken"
        );

        self.module.grave();
        self.blocks().for_each(Block::bury);
        self.set_name("");
        self.set_linkage(Linkage::External);
        // SAFETY: it is a live function. Poison has each parameter's type.
        unsafe {
            for parameter in self.parameters() {
                LLVMReplaceAllUsesWith(parameter.raw, LLVMGetPoison(parameter.ty().raw));
            }
            LLVMGlobalClearMetadata(self.raw);
            LLVMSetPersonalityFn(self.raw, std::ptr::null_mut());
            inkwell::llvm_sys::comdat::LLVMSetComdat(self.raw, std::ptr::null_mut());
        }
        graveyard.functions.borrow_mut().insert(self.raw);
        Ok(())
    }
}
