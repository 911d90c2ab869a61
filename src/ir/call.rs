//! The instructions `call`, `invoke` and `callbr`, and inline assembly.

use anyhow::{Context as _, Result};

use super::ffi::*;
use super::{Call, Function, Instruction, Opcode, TailCall, Type, Value};

/// A piece of inline assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InlineAsm<'m> {
    /// The template, in which operands are `$0`, `$1` and so on.
    pub text: &'m [u8],
    /// The constraints, such as `=r,r,~{memory}`.
    pub constraints: &'m [u8],
    /// Whether it must stay even if its results are unused.
    pub has_side_effects: bool,
}

impl<'m> Value<'m> {
    /// The same value as inline assembly, if it is the callee of an `asm` call.
    pub fn as_inline_asm(self) -> Option<InlineAsm<'m>> {
        // SAFETY: it is live inline assembly, whose strings never change.
        self.is_a(LLVMIsAInlineAsm).then(|| unsafe {
            InlineAsm {
                text: counted(|len| LLVMGetInlineAsmAsmString(self.raw, len)),
                constraints: counted(|len| LLVMGetInlineAsmConstraintString(self.raw, len)),
                has_side_effects: LLVMGetInlineAsmHasSideEffects(self.raw) != 0,
            }
        })
    }
}

impl<'m> Instruction<'m> {
    /// The same value as a call, if it is a `call`, `invoke` or `callbr`.
    pub fn as_call(self) -> Option<Call<'m>> {
        matches!(
            self.opcode(),
            Opcode::Call | Opcode::Invoke | Opcode::CallBr
        )
        .then_some(Call(self))
    }
}

impl<'m> Call<'m> {
    /// What is called: a function, inline assembly, or any pointer.
    pub fn callee(self) -> Value<'m> {
        // SAFETY: it is a live call.
        self.module.value(unsafe { LLVMGetCalledValue(self.raw) })
    }

    /// Changes the callee. The signature and the arguments stay.
    pub fn set_callee(self, callee: impl Into<Value<'m>>) -> Result<()> {
        self.set_operand(self.operand_count() - 1, callee)
    }

    /// The callee, if this is a direct call of a function.
    pub fn called_function(self) -> Option<Function<'m>> {
        self.callee().as_function()
    }

    /// The assembly, if this is an `asm` call.
    pub fn inline_asm(self) -> Option<InlineAsm<'m>> {
        self.callee().as_inline_asm()
    }

    /// Gives an `asm` call another template. Its constraints and flags stay.
    pub fn set_asm_text(self, text: impl AsRef<[u8]>) -> Result<()> {
        let old = self.inline_asm().context("it is not an `asm` call")?;
        let (text, callee) = (text.as_ref(), self.callee().raw);
        // SAFETY: the callee is live inline assembly, and both strings are copied.
        let new = unsafe {
            LLVMGetInlineAsm(
                LLVMGetInlineAsmFunctionType(callee),
                text.as_ptr().cast(),
                text.len(),
                old.constraints.as_ptr().cast(),
                old.constraints.len(),
                old.has_side_effects.into(),
                LLVMGetInlineAsmNeedsAlignedStack(callee),
                LLVMGetInlineAsmDialect(callee),
                LLVMGetInlineAsmCanUnwind(callee),
            )
        };
        self.set_callee(self.module.value(new))
    }

    /// Whether the callee is one of LLVM's own functions.
    pub fn is_intrinsic(self) -> bool {
        self.called_function().is_some_and(Function::is_intrinsic)
    }

    /// The function type of the call, which may differ from the callee's own.
    pub fn signature(self) -> Type<'m> {
        // SAFETY: it is a live call.
        self.module
            .ty(unsafe { LLVMGetCalledFunctionType(self.raw) })
    }

    /// The arguments, which are the call's first operands.
    pub fn arguments(self) -> impl DoubleEndedIterator<Item = Value<'m>> + ExactSizeIterator {
        // SAFETY: it is a live call, and their number never changes.
        unsafe {
            (0..LLVMGetNumArgOperands(self.raw))
                .map(move |index| self.module.value(LLVMGetOperand(self.raw, index)))
        }
    }

    /// LLVM's number for the call's calling convention.
    pub fn calling_convention(self) -> u32 {
        self.safe_call().get_call_convention()
    }

    /// The call's tail-call marker, such as `musttail`. Only a plain `call` can have one.
    pub fn tail_call(self) -> TailCall {
        (self.safe().get_tail_call_kind()).map_or(TailCall::None, Into::into)
    }

    /// Sets the tail-call marker of a plain `call`.
    pub fn set_tail_call(self, kind: TailCall) -> Result<()> {
        (self.safe().set_tail_call_kind(kind.into()).ok())
            .context("only a plain call has a tail-call marker")?;
        self.edit();
        Ok(())
    }
}
