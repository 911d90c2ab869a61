//! Conversions to and from inkwell, for what this API lacks.
//!
//! inkwell frees what it erases, as C++ does, and would leave handles dangling. So the only safe
//! conversion, [`Module::edit_with_inkwell`], needs a module that no handle borrows. All that mix
//! inkwell with handles are `unsafe`. A conversion to inkwell counts as an edit, since pimcc cannot
//! see what inkwell then does.

use std::mem::ManuallyDrop;

use anyhow::{Result, ensure};
use inkwell::basic_block::BasicBlock;
use inkwell::types::{AnyTypeEnum, AsTypeRef};
use inkwell::values::{AsValueRef, BasicValueEnum, FunctionValue, InstructionValue};

use super::ffi::*;
use super::{Block, Function, Instruction, Module, Type, TypeKind, Value};

impl Module {
    /// Lends the module to inkwell while no handle exists. inkwell's `get_context` gives types and
    /// builders.
    pub fn edit_with_inkwell<T>(
        &mut self,
        work: impl FnOnce(&inkwell::module::Module<'_>) -> T,
    ) -> T {
        self.sweep();
        // SAFETY: there is no handle, and nothing of inkwell's can outlast the call.
        unsafe { self.with_inkwell(work) }
    }

    /// Lends the module to inkwell while handles exist.
    ///
    /// # Safety
    /// Until the module is no longer borrowed, inkwell must not erase, detach or free anything in
    /// it. That includes replacing all uses of a global or constant, and linking in another module.
    /// Make those edits through the handles.
    pub unsafe fn with_inkwell<'m, T>(
        &'m self,
        work: impl FnOnce(&inkwell::module::Module<'m>) -> T,
    ) -> T {
        // SAFETY: the module is live, and inkwell never gets to dispose of it.
        work(&ManuallyDrop::new(unsafe {
            inkwell::module::Module::new(self.edit())
        }))
    }

    /// The handle of an inkwell value, which must be a constant or be placed in this module.
    ///
    /// # Safety
    /// The value must not have been freed.
    pub unsafe fn value_from_inkwell(&self, value: impl AsValueRef) -> Result<Value<'_>> {
        let value = self.value(value.as_value_ref());
        // SAFETY: the caller vouches for the value, and each parent is tested before it is followed.
        let is_ours = unsafe {
            let mut owner = value.raw;
            if value.is_a(LLVMIsAInstruction) {
                owner = LLVMBasicBlockAsValue(LLVMGetInstructionParent(owner));
            }
            if !LLVMIsABasicBlock(owner).is_null() {
                owner = LLVMGetBasicBlockParent(LLVMValueAsBasicBlock(owner));
            }
            !owner.is_null()
                && LLVMGetValueContext(owner) == self.context.raw
                && (LLVMIsAGlobalValue(owner).is_null() || LLVMGetGlobalParent(owner) == self.raw)
        };
        ensure!(is_ours, "the inkwell value is not in this module");
        Ok(value)
    }

    /// The handle of an inkwell block of this module.
    ///
    /// # Safety
    /// The block must not have been freed.
    pub unsafe fn block_from_inkwell(&self, block: BasicBlock<'_>) -> Result<Block<'_>> {
        // SAFETY: the function of a live block is live.
        let function = (block.get_parent()).map(|it| unsafe { self.value_from_inkwell(it) });
        ensure!(
            matches!(function, Some(Ok(_))),
            "the inkwell block is not in this module"
        );
        Ok(self.block(block.as_mut_ptr()))
    }

    /// The handle of an inkwell type of this module's context.
    ///
    /// # Safety
    /// The context of the type must still exist.
    pub unsafe fn type_from_inkwell(&self, ty: impl AsTypeRef) -> Result<Type<'_>> {
        let raw = ty.as_type_ref();
        // SAFETY: the caller vouches for the type.
        let context = unsafe { LLVMGetTypeContext(raw) };
        ensure!(
            context == self.context.raw,
            "the inkwell type is of another context"
        );
        Ok(self.ty(raw))
    }
}

impl<'m> Type<'m> {
    /// The same type, as inkwell's. There is none for labels, tokens, metadata and target types.
    ///
    /// # Safety
    /// As for [`Module::with_inkwell`].
    pub unsafe fn to_inkwell(self) -> Option<AnyTypeEnum<'m>> {
        use TypeKind::{Label, Metadata, TargetExt, Token, X86Amx};
        let is_known = !matches!(self.kind(), Label | Metadata | TargetExt | Token | X86Amx);
        // SAFETY: it is a live type of a kind that inkwell knows.
        is_known.then(|| unsafe { AnyTypeEnum::new(self.raw) })
    }
}

impl<'m> Value<'m> {
    /// The same value, as inkwell's type, if it is a number, pointer, vector or aggregate.
    ///
    /// # Safety
    /// As for [`Module::with_inkwell`].
    pub unsafe fn to_inkwell(self) -> Option<BasicValueEnum<'m>> {
        // SAFETY: the caller's promise; and it is a live value of a type that inkwell knows.
        unsafe {
            let is_basic = !self.ty().is_void() && self.ty().to_inkwell().is_some();
            is_basic.then(|| BasicValueEnum::new(self.edit()))
        }
    }
}

impl<'m> Instruction<'m> {
    /// The same value, as inkwell's type.
    ///
    /// # Safety
    /// As for [`Module::with_inkwell`].
    pub unsafe fn to_inkwell(self) -> InstructionValue<'m> {
        self.edit();
        self.safe()
    }
}

impl<'m> Block<'m> {
    /// The same value, as inkwell's type.
    ///
    /// # Safety
    /// As for [`Module::with_inkwell`].
    pub unsafe fn to_inkwell(self) -> BasicBlock<'m> {
        self.edit();
        self.safe()
    }
}

impl<'m> Function<'m> {
    /// The same value, as inkwell's type.
    ///
    /// # Safety
    /// As for [`Module::with_inkwell`].
    pub unsafe fn to_inkwell(self) -> FunctionValue<'m> {
        self.edit();
        self.safe()
    }
}
