//! Keeps debug information valid while instructions are added, moved, copied and erased.

use inkwell::llvm_sys::LLVMDbgRecordKind::{LLVMDbgRecordAssign, LLVMDbgRecordLabel};
use inkwell::llvm_sys::debuginfo::*;

use super::ffi::*;
use super::{Block, Function, Instruction, Value};

impl<'m> Instruction<'m> {
    /// If this is a direct call with no location, gives it line 0. The verifier wants a location on
    /// every call that could be inlined.
    pub(super) fn locate_if_call(self) {
        let is_direct = self.as_call().and_then(|call| call.called_function());
        if is_direct.is_some() && self.location().is_none() {
            self.set_line_zero();
        }
    }

    /// Gives the instruction line 0 of its function, or no location if that has no debug
    /// information.
    fn set_line_zero(self) {
        let (context, null) = (self.module.context.raw, std::ptr::null_mut());
        // SAFETY: the instruction and its function are live, and a subprogram is a scope.
        unsafe {
            let mut location = LLVMGetSubprogram(self.function().raw);
            if !location.is_null() {
                location = LLVMDIBuilderCreateDebugLocation(context, 0, 0, location, null);
            }
            LLVMInstructionSetDebugLoc(self.edit(), location);
        }
    }

    /// If the instruction has left `origin`, cuts its ties to that function's debug information.
    pub(super) fn settle_after_leaving(self, origin: Function<'m>) {
        if origin == self.function() {
            return;
        }
        self.set_line_zero();
        self.detach_metadata("DIAssignID");
        if self.loop_locations().next().is_some() {
            self.detach_metadata("llvm.loop");
        }
        if !self.ty().is_void() {
            // SAFETY: both are live and of one type. Only debug records see the replacement.
            unsafe { replace_in_metadata(self.raw, LLVMGetPoison(self.ty().raw)) };
        }
    }

    /// Copies the debug records that come before `original`, if that is in the same function, and
    /// makes them describe the values that `replacement` gives.
    pub(super) fn clone_debug_records(
        self,
        original: Self,
        replacement: impl Fn(Value<'m>) -> Option<Value<'m>>,
    ) {
        let function = self.function();
        if original.function() != function {
            return;
        }
        let is_in_reach = |new: &Value<'m>| new.enclosing_function() == Some(function);
        // SAFETY: both instructions are live, and a record is asked only what its kind has.
        unsafe {
            clone_debug_records(self.edit(), original.raw, NO_FIRST_RECORD, false);
            let first = LLVMGetFirstDbgRecord(self.raw);
            for record in linked(first, |record| LLVMGetNextDbgRecord(record)) {
                let kind = LLVMDbgRecordGetKind(record);
                if matches!(kind, LLVMDbgRecordLabel) {
                    continue;
                }
                let values = (0..record_value_count(record))
                    .map(|index| LLVMDbgVariableRecordGetValue(record, index))
                    .chain(matches!(kind, LLVMDbgRecordAssign).then(|| record_address(record)));
                for old in Vec::from_iter(values.filter_map(|raw| self.module.optional(raw))) {
                    if let Some(new) =
                        replacement(old).filter(|it| it.is_constant() || is_in_reach(it))
                    {
                        record_replace_value(record, old.raw, new.raw, true);
                    }
                }
            }
        }
    }
}

impl Block<'_> {
    /// Moves the debug records that a removed last instruction left behind to before the
    /// terminator. LLVM allows them at the very end only while there is no terminator, and such a
    /// block is noted as unfinished.
    pub(super) fn settle_last_records(self) {
        if self.terminator().is_some() {
            // SAFETY: it is a live block.
            unsafe { move_last_records_before_terminator(self.raw_block()) };
        } else {
            self.module
                .context
                .state()
                .unfinished
                .borrow_mut()
                .insert(self.raw);
        }
    }
}

impl<'m> Value<'m> {
    /// Makes the debug records outside `block` describe `new` in place of this value, which no
    /// instruction outside `block` may still use.
    pub(super) fn replace_in_records_outside(self, new: Self, block: Block<'m>) {
        let is_local = self.as_instruction().is_some()
            && new.enclosing_function() == self.enclosing_function();
        // LLVM asks each record for its instruction, and those at the end of a block have none.
        let mut unfinished = self.module.context.state().unfinished.borrow_mut();
        unfinished.retain(|&raw| Block(self.module.value(raw)).terminator().is_none());
        if is_local && self != new && self.ty() == new.ty() && unfinished.is_empty() {
            // SAFETY: all are live, and the values are of one type.
            unsafe { replace_uses_outside(self.edit(), new.raw, block.raw_block()) };
        }
    }
}

impl Function<'_> {
    /// Drops the debug entry of a function that has just lost its body, or is about to get one.
    /// LLVM has one kind of entry for declarations, and another for definitions.
    pub(super) fn forget_debug_entry_if_declared(self) {
        if self.is_declaration() {
            // SAFETY: it is a live function, and null means no entry.
            unsafe { LLVMSetSubprogram(self.edit(), std::ptr::null_mut()) };
        }
    }
}
