//! Conversions to and from inkwell, for what this API lacks.
//!
//! inkwell frees what it erases, as C++ does, so its rules hold for whatever it touches. Each
//! conversion to inkwell counts as an edit, since this side cannot see what happens there.

// Everything here is generic or `#[inline]`, so that only programs that use it link inkwell's code.
// That code names every LLVM target and pass, whose constructors would run at each start.
// For the same reason `ir` never pushes to a `Vec` of LLVM's pointers: rustc would reuse inkwell's
// copy of the code that grows it.

use std::mem::ManuallyDrop;

use anyhow::{Result, ensure};
use inkwell::basic_block::BasicBlock;
use inkwell::types::{AnyTypeEnum, AsTypeRef};
use inkwell::values::{AsValueRef, BasicValueEnum, FunctionValue, InstructionValue};

use super::ffi::*;
use super::{Block, Function, Instruction, Module, Type, TypeKind, Value};

impl Module {
    /// Lends the module to inkwell. Its `get_context` gives types and builders.
    ///
    /// Erase through this API rather than inkwell's, which would leave handles dangling.
    pub fn with_inkwell<'m, T>(
        &'m self,
        work: impl FnOnce(&inkwell::module::Module<'m>) -> T,
    ) -> T {
        // SAFETY: the module is live, and inkwell never gets to dispose of it.
        work(&ManuallyDrop::new(unsafe {
            inkwell::module::Module::new(self.edit())
        }))
    }

    /// The handle of an inkwell value, which must be a constant or be placed in this module.
    pub fn value_from_inkwell(&self, value: impl AsValueRef) -> Result<Value<'_>> {
        let value = self.value(value.as_value_ref());
        // SAFETY: inkwell vouches for the value, and each parent is tested before it is followed.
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
    #[inline]
    pub fn block_from_inkwell(&self, block: BasicBlock<'_>) -> Result<Block<'_>> {
        let function = block
            .get_parent()
            .map(|function| self.value_from_inkwell(function));
        ensure!(
            matches!(function, Some(Ok(_))),
            "the inkwell block is not in this module"
        );
        Ok(self.block(block.as_mut_ptr()))
    }

    /// The handle of an inkwell type of this module's context.
    pub fn type_from_inkwell(&self, ty: impl AsTypeRef) -> Result<Type<'_>> {
        let raw = ty.as_type_ref();
        // SAFETY: inkwell vouches for the type.
        let context = unsafe { LLVMGetTypeContext(raw) };
        ensure!(
            context == self.context.raw,
            "the inkwell type is of another context"
        );
        Ok(self.ty(raw))
    }
}

impl<'m> Type<'m> {
    /// It for inkwell, which has no form for labels, tokens, metadata and target types.
    #[inline]
    pub fn to_inkwell(self) -> Option<AnyTypeEnum<'m>> {
        use TypeKind::{Label, Metadata, TargetExt, Token, X86Amx};
        let is_known = !matches!(self.kind(), Label | Metadata | TargetExt | Token | X86Amx);
        // SAFETY: it is a live type of a kind that inkwell knows.
        is_known.then(|| unsafe { AnyTypeEnum::new(self.raw) })
    }
}

impl<'m> Value<'m> {
    /// It for inkwell, if it is a number, pointer, vector or aggregate.
    #[inline]
    pub fn to_inkwell(self) -> Option<BasicValueEnum<'m>> {
        let is_basic = !self.ty().is_void() && self.ty().to_inkwell().is_some();
        // SAFETY: it is a live value of a type that inkwell knows.
        is_basic.then(|| unsafe { BasicValueEnum::new(self.edit()) })
    }
}

impl<'m> Instruction<'m> {
    /// It for inkwell.
    #[inline]
    pub fn to_inkwell(self) -> InstructionValue<'m> {
        // SAFETY: it is a live instruction.
        unsafe { InstructionValue::new(self.edit()) }
    }
}

impl<'m> Block<'m> {
    /// It for inkwell.
    #[inline]
    pub fn to_inkwell(self) -> BasicBlock<'m> {
        self.edit();
        // SAFETY: it is a live block.
        unsafe { BasicBlock::new(self.raw_block()) }.expect("a handle is never null")
    }
}

impl<'m> Function<'m> {
    /// It for inkwell.
    #[inline]
    pub fn to_inkwell(self) -> FunctionValue<'m> {
        // SAFETY: it is a live function.
        unsafe { FunctionValue::new(self.edit()) }.expect("a handle is never null")
    }
}
