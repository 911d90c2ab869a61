//! The module and its handles. A handle is a `Copy` reference to something in a module. Their
//! methods return one another, so all are declared here, and the other files add the methods.

use inkwell::basic_block::BasicBlock;
use inkwell::context::ContextRef;
use inkwell::values::{AsValueRef, CallSiteValue, FunctionValue, GlobalValue, InstructionValue};

use super::ffi::*;
use super::state::LlvmContext;

/// One translation unit, with a context of its own. `Display` prints it as text IR.
pub struct Module {
    pub(super) raw: LLVMModuleRef,
    pub(super) context: LlvmContext,
}

/// A type. Handles are equal if they are the same type, and `Display` prints text IR.
#[derive(Clone, Copy)]
pub struct Type<'m> {
    pub(super) raw: LLVMTypeRef,
    pub(super) module: &'m Module,
}

/// Anything that can be an operand. Handles are equal if they are the same value.
///
/// `Display` prints text IR. LLVM numbers a whole function to print one instruction, so keep that
/// out of loops over large functions.
#[derive(Clone, Copy)]
pub struct Value<'m> {
    pub(super) raw: LLVMValueRef,
    pub(super) module: &'m Module,
}

/// Declares a handle that is a more special kind of another, and derefs to it.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident: $base:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name<'m>(pub(super) $base<'m>);

        impl<'m> std::ops::Deref for $name<'m> {
            type Target = $base<'m>;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl<'m> From<$name<'m>> for Value<'m> {
            fn from(handle: $name<'m>) -> Self {
                handle.as_value()
            }
        }

        impl std::fmt::Display for $name<'_> {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(out)
            }
        }
    };
}

handle! {
    /// A function, global variable, alias or ifunc. As a value, it is its address.
    Global: Value
}

handle! {
    /// A global variable.
    GlobalVariable: Global
}

handle! {
    /// A function, with a body or without.
    Function: Global
}

handle! {
    /// A basic block.
    Block: Value
}

handle! {
    /// An instruction. As a value, it is its result.
    Instruction: Value
}

handle! {
    /// A `call`, `invoke` or `callbr`.
    Call: Instruction
}

handle! {
    /// A `phi`: one value for each edge into its block.
    Phi: Instruction
}

// The `safe` methods below give a handle as inkwell's type, whose calls need no `unsafe`. Do not
// use a call that frees anything, panics on a type that inkwell lacks, or needs names in UTF-8.
// These values must not leave `ir`, since inkwell could free what a handle points to.

impl Module {
    pub(super) fn safe_context(&self) -> ContextRef<'_> {
        // SAFETY: the context is live, and a `ContextRef` does not own it.
        unsafe { ContextRef::new(self.context.raw) }
    }

    /// The handle of what one of inkwell's calls found in this module.
    pub(super) fn adopt(&self, value: impl AsValueRef) -> Value<'_> {
        self.value(value.as_value_ref())
    }
}

impl<'m> Global<'m> {
    pub(super) fn safe_global(self) -> GlobalValue<'m> {
        // SAFETY: it is a live global.
        unsafe { GlobalValue::new(self.raw) }
    }
}

impl<'m> Function<'m> {
    pub(super) fn safe(self) -> FunctionValue<'m> {
        // SAFETY: it is a live function.
        unsafe { FunctionValue::new(self.raw) }.expect("a function's handle holds a function")
    }
}

impl<'m> Block<'m> {
    pub(super) fn safe(self) -> BasicBlock<'m> {
        // SAFETY: it is a live block.
        unsafe { BasicBlock::new(LLVMValueAsBasicBlock(self.raw)) }.expect("a handle is never null")
    }
}

impl<'m> Instruction<'m> {
    pub(super) fn safe(self) -> InstructionValue<'m> {
        // SAFETY: it is a live instruction.
        unsafe { InstructionValue::new(self.raw) }
    }
}

impl<'m> Call<'m> {
    pub(super) fn safe_call(self) -> CallSiteValue<'m> {
        // SAFETY: it is a live call.
        unsafe { CallSiteValue::new(self.raw) }
    }
}
