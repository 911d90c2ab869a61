//! Operands, uses, and replacing them.

use anyhow::{Context, Result, ensure};

use super::ffi::*;
use super::{Block, Instruction, Opcode, Value, ValueKind};

/// One place where a value is an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Use<'m> {
    /// The instruction, constant or global that has the operand.
    pub user: Value<'m>,
    /// Which of its operands it is.
    pub index: usize,
}

impl<'m> Use<'m> {
    /// Whether the operand can be changed in place. A constant that has it would have to be
    /// rebuilt.
    pub(super) fn is_direct(self) -> bool {
        !self.user.is_constant() || self.user.as_global().is_some()
    }

    /// The block of the user, if that is an instruction.
    pub fn block(self) -> Option<Block<'m>> {
        self.user.as_instruction().map(Instruction::block)
    }
}

impl<'m> Value<'m> {
    /// How many operands an instruction or constant has. Other values have none.
    pub fn operand_count(self) -> usize {
        if !self.is_a(LLVMIsAUser) {
            return 0;
        }
        // SAFETY: it is a live user.
        unsafe { LLVMGetNumOperands(self.raw) as usize }
    }

    /// An operand, in LLVM's order: a call's callee is last, and a conditional branch has the
    /// condition, then the false and the true block. A switch's case values are not operands.
    pub fn operand(self, index: usize) -> Option<Value<'m>> {
        if index >= self.operand_count() {
            return None;
        }
        // SAFETY: it is a live user with this operand.
        self.module
            .optional(unsafe { LLVMGetOperand(self.raw, index as u32) })
    }

    /// All operands, in the order of [`operand`](Self::operand).
    pub fn operands(self) -> impl DoubleEndedIterator<Item = Value<'m>> {
        (0..self.operand_count()).filter_map(move |index| self.operand(index))
    }

    /// The links of the use list, which must not be edited meanwhile.
    fn raw_uses(self) -> impl Iterator<Item = LLVMUseRef> {
        // SAFETY: the value is live, and callers finish the walk before any edit.
        unsafe { linked(LLVMGetFirstUse(self.raw), |link| LLVMGetNextUse(link)) }
    }

    /// Whether anything uses the value. LLVM does not track the uses of plain constants such as
    /// numbers.
    pub fn is_used(self) -> bool {
        self.raw_uses().next().is_some()
    }

    /// Every place where the value is an operand.
    pub fn uses(self) -> std::vec::IntoIter<Use<'m>> {
        let describe = |link: LLVMUseRef| {
            // SAFETY: the link is live, and is one of its user's operands, which form an array.
            unsafe {
                let user = LLVMGetUser(link);
                let offset_of = |link: LLVMUseRef| link.addr() - LLVMGetOperandUse(user, 0).addr();
                let index = match offset_of(link) {
                    0 => 0,
                    offset => offset / offset_of(LLVMGetOperandUse(user, 1)),
                };
                Use {
                    user: self.module.value(user),
                    index,
                }
            }
        };
        Vec::from_iter(self.raw_uses().map(describe)).into_iter()
    }

    /// The value's users, once for each use.
    pub fn users(self) -> impl DoubleEndedIterator<Item = Value<'m>> + ExactSizeIterator {
        self.uses().map(|found| found.user)
    }

    pub(super) fn check_replacement(self, new: Value<'m>) -> Result<()> {
        self.module.usable(new)?;
        ensure!(
            self.ty() == new.ty(),
            "cannot replace a value of type {} with one of type {}",
            self.ty(),
            new.ty()
        );
        Ok(())
    }

    /// Makes every user of an instruction, argument or global use `new`, debug records included.
    ///
    /// A global can be replaced with another global. Constant arrays, structs and expressions that
    /// mention it are changed only at [`Module::sweep`](super::Module::sweep), after the pass.
    pub fn replace_all_uses_with(self, new: impl Into<Value<'m>>) -> Result<()> {
        let new = new.into();
        self.check_replacement(new)?;
        ensure!(
            new.as_inline_asm().is_none(),
            "inline assembly can only be called"
        );
        if self == new {
            return Ok(());
        }
        if matches!(self.kind(), ValueKind::Instruction | ValueKind::Argument) {
            let callers = new.as_function().map(|_| self.users());
            // SAFETY: both are live and of one type. No constant uses a local, so none is rebuilt.
            unsafe { LLVMReplaceAllUsesWith(self.edit(), new.raw) };
            (callers.into_iter().flatten())
                .filter_map(Value::as_instruction)
                .for_each(Instruction::locate_if_call);
            return Ok(());
        }
        ensure!(
            self.as_global().is_some(),
            "cannot replace all uses of a {}",
            self.kind()
        );
        ensure!(
            self.users().all(|user| !user.is_constant()) || new.as_global().is_some(),
            "constants mention `{}`, so only another global can replace it",
            self.display_name()
        );
        if self.uses().any(|found| !found.is_direct()) {
            self.module.graveyard().replace_later(self.edit(), new.raw);
        }
        for found in self.uses().filter(|found| found.user.as_global().is_some()) {
            // SAFETY: the global has this operand, and gets a live global of the same type.
            unsafe { LLVMSetOperand(found.user.edit(), found.index as u32, new.raw) };
        }
        self.replace_uses_if(new, |_| true).map(drop)
    }

    /// Makes instructions use `new` where `filter` agrees, and counts those uses.
    pub fn replace_uses_if(
        self,
        new: impl Into<Value<'m>>,
        mut filter: impl FnMut(Use<'m>) -> bool,
    ) -> Result<usize> {
        let new = new.into();
        self.check_replacement(new)?;
        let mut count = 0;
        for found in self.uses() {
            if let Some(user) = found.user.as_instruction()
                && filter(found)
            {
                user.set_operand(found.index, new)?;
                count += 1;
            }
        }
        Ok(count)
    }

    /// Makes the instructions that are not in `block` use `new`, and counts those uses. Debug
    /// records outside the block then describe `new` too.
    pub fn replace_uses_outside_block(
        self,
        new: impl Into<Value<'m>>,
        block: Block<'m>,
    ) -> Result<usize> {
        let new = new.into();
        let count = self.replace_uses_if(new, |found| found.block() != Some(block))?;
        self.replace_in_records_outside(new, block);
        Ok(count)
    }
}

impl<'m> Instruction<'m> {
    /// Replaces one operand with a value of the same type.
    pub fn set_operand(self, index: usize, new: impl Into<Value<'m>>) -> Result<()> {
        let new = new.into();
        self.check_operand(index, new)?;
        // SAFETY: the operand exists, and the new one is live and of its type.
        unsafe { LLVMSetOperand(self.edit(), index as u32, new.raw) };
        self.locate_if_call();
        Ok(())
    }

    pub(super) fn check_operand(self, index: usize, new: Value<'m>) -> Result<()> {
        self.module.usable(self)?;
        let old = self
            .operand(index)
            .with_context(|| format!("this {} has no operand {index}", self.opcode()))?;
        old.check_replacement(new)?;
        // LLVM takes a landingpad's operands for constants without checking them.
        let is_clause = self.opcode() == Opcode::LandingPad;
        ensure!(
            !is_clause || new.is_constant(),
            "a landingpad's clause must be a constant"
        );
        Ok(())
    }
}
