//! Inserting instructions: the position, control flow and calls.

use anyhow::{Result, ensure};
use inkwell::llvm_sys::LLVMInlineAsmDialect;
use inkwell::llvm_sys::debuginfo::LLVMInstructionGetDebugLoc;

use super::ffi::*;
use super::{Block, Call, Function, Instruction, Module, Phi, Type, TypeKind, Value};

pub(super) struct RawBuilder(pub(super) LLVMBuilderRef);

impl RawBuilder {
    pub(super) fn new(module: &Module) -> Self {
        // SAFETY: the context is live, and callers drop the builder while it is.
        Self(unsafe { LLVMCreateBuilderInContext(module.context.raw) })
    }
}

impl Drop for RawBuilder {
    fn drop(&mut self) {
        // SAFETY: it owns the builder.
        unsafe { LLVMDisposeBuilder(self.0) }
    }
}

#[derive(Clone, Copy, Debug)]
enum Position<'m> {
    Before(Instruction<'m>),
    End(Block<'m>),
}

/// A place to insert instructions, which appear in the order in which they are built.
///
/// Operations on constants are folded, so those methods return a [`Value`].
#[derive(Clone, Copy, Debug)]
pub struct Builder<'m> {
    position: Position<'m>,
    location_from: Option<Instruction<'m>>,
}

impl<'m> Builder<'m> {
    /// Inserts before `instruction`, with its debug location.
    pub fn before(instruction: Instruction<'m>) -> Self {
        Self {
            position: Position::Before(instruction),
            location_from: Some(instruction),
        }
    }

    /// Inserts after `instruction`, with its debug location.
    pub fn after(instruction: Instruction<'m>) -> Self {
        let next = instruction.next();
        next.map_or(Self::at_end(instruction.block()), Self::before)
            .with_location_of(instruction)
    }

    /// Inserts at the block's [first insertion point](Block::first_insertion_point).
    pub fn at_start(block: Block<'m>) -> Self {
        block
            .first_insertion_point()
            .map_or(Self::at_end(block), Self::before)
    }

    /// Appends to a block that has no terminator yet, with no debug location.
    pub fn at_end(block: Block<'m>) -> Self {
        Self {
            position: Position::End(block),
            location_from: None,
        }
    }

    /// Gives new instructions the debug location of `instruction`, if that is in the same function.
    #[must_use]
    pub fn with_location_of(self, instruction: Instruction<'m>) -> Self {
        Self {
            location_from: Some(instruction),
            ..self
        }
    }

    /// Gives new instructions no debug location.
    #[must_use]
    pub fn without_location(self) -> Self {
        Self {
            location_from: None,
            ..self
        }
    }

    /// The block that the builder inserts into.
    pub fn block(self) -> Block<'m> {
        match self.position {
            Position::Before(instruction) => instruction.block(),
            Position::End(block) => block,
        }
    }

    /// The module that the builder inserts into.
    pub fn module(self) -> &'m Module {
        self.block().module
    }

    /// Runs one of LLVM's `LLVMBuild...` calls at this position.
    pub(super) fn build(
        self,
        build: impl FnOnce(LLVMBuilderRef) -> LLVMValueRef,
    ) -> Result<Value<'m>> {
        let block = self.block();
        let module = block.module;
        module.usable(block)?;
        module.edit();
        let builder = RawBuilder::new(module);
        let source = self
            .location_from
            .filter(|source| source.function() == block.function());
        // SAFETY: the position and the source of the location are live and in one function.
        unsafe {
            match self.position {
                // Debug records may not come before a phi.
                Position::Before(next)
                    if next.previous().is_none_or(|last| last.as_phi().is_some()) =>
                {
                    LLVMPositionBuilderBeforeInstrAndDbgRecords(builder.0, next.raw);
                }
                Position::Before(next) => LLVMPositionBuilderBefore(builder.0, next.raw),
                Position::End(block) => LLVMPositionBuilderAtEnd(builder.0, block.raw_block()),
            }
            let location = source.map_or(std::ptr::null_mut(), |source| {
                LLVMInstructionGetDebugLoc(source.raw)
            });
            LLVMSetCurrentDebugLocation2(builder.0, location);
        }
        Ok(module.value(build(builder.0)))
    }

    /// As [`build`](Self::build), for the calls that always give an instruction, never a constant.
    pub(super) fn build_instruction(
        self,
        build: impl FnOnce(LLVMBuilderRef) -> LLVMValueRef,
    ) -> Result<Instruction<'m>> {
        self.build(build).map(Instruction)
    }

    /// LLVM's raw pointer to `value`, if that has type `ty`.
    pub(super) fn typed(self, value: impl Into<Value<'m>>, ty: Type<'m>) -> Result<LLVMValueRef> {
        let value = value.into();
        let raw = self.module().usable(value)?;
        ensure!(
            value.ty() == ty,
            "expected a value of type {ty}, found one of type {}",
            value.ty()
        );
        Ok(raw)
    }

    /// Moves an instruction here. It keeps its name, and within one function its debug location.
    pub fn move_here(self, instruction: Instruction<'m>) -> Result<()> {
        let raw = self.module().usable(instruction)?;
        if matches!(self.position, Position::Before(next) if next == instruction) {
            return Ok(());
        }
        let (name, origin) = (c_string(&instruction.name()), instruction.block());
        // SAFETY: the live instruction is not the position, and is inserted right after removal.
        self.without_location().build(|builder| unsafe {
            LLVMInstructionRemoveFromParent(raw);
            LLVMInsertIntoBuilderWithName(builder, raw, name.as_ptr());
            raw
        })?;
        origin.settle_last_records();
        instruction.settle_after_leaving(origin.function());
        Ok(())
    }

    /// Inserts an unnamed copy of an instruction, with the same operands, and within one function
    /// the same debug location. [`Instruction::remap_operands`] gives it other operands.
    pub fn clone_instruction(self, original: Instruction<'m>) -> Result<Instruction<'m>> {
        let raw = self.module().usable(original)?;
        // SAFETY: the original is live, and the copy is inserted at once.
        let copy = self
            .without_location()
            .build_instruction(|builder| unsafe {
                let copy = LLVMInstructionClone(raw);
                LLVMInsertIntoBuilder(builder, copy);
                copy
            })?;
        copy.settle_after_leaving(original.function());
        Ok(copy)
    }

    /// `ret value`.
    pub fn ret(self, value: impl Into<Value<'m>>) -> Result<Instruction<'m>> {
        let value = self.typed(value, self.block().function().return_type())?;
        // SAFETY: the value is live.
        self.build_instruction(|builder| unsafe { LLVMBuildRet(builder, value) })
    }

    /// `ret void`.
    pub fn ret_void(self) -> Result<Instruction<'m>> {
        // SAFETY: the builder is positioned.
        self.build_instruction(|builder| unsafe { LLVMBuildRetVoid(builder) })
    }

    /// `unreachable`.
    pub fn unreachable(self) -> Result<Instruction<'m>> {
        // SAFETY: the builder is positioned.
        self.build_instruction(|builder| unsafe { LLVMBuildUnreachable(builder) })
    }

    /// A jump to `target`.
    pub fn br(self, target: Block<'m>) -> Result<Instruction<'m>> {
        let target = self.block().sibling(target)?;
        // SAFETY: the target is live.
        self.build_instruction(|builder| unsafe { LLVMBuildBr(builder, target) })
    }

    /// A branch on an `i1`.
    pub fn cond_br(
        self,
        condition: impl Into<Value<'m>>,
        then: Block<'m>,
        otherwise: Block<'m>,
    ) -> Result<Instruction<'m>> {
        let condition = self.typed(condition, self.module().int_type(1))?;
        let (then, otherwise) = (
            self.block().sibling(then)?,
            self.block().sibling(otherwise)?,
        );
        // SAFETY: the condition and both targets are live.
        self.build_instruction(|builder| unsafe {
            LLVMBuildCondBr(builder, condition, then, otherwise)
        })
    }

    /// A switch on an integer.
    pub fn switch(
        self,
        value: impl Into<Value<'m>>,
        default: Block<'m>,
        cases: &[(u64, Block<'m>)],
    ) -> Result<Instruction<'m>> {
        let (value, module, block) = (value.into(), self.module(), self.block());
        let Some(bits) = value.ty().int_width() else {
            anyhow::bail!("cannot switch on type {}", value.ty());
        };
        let (value, default) = (module.usable(value)?, block.sibling(default)?);
        let case =
            |&(number, target)| Ok((module.const_int(bits, number).raw, block.sibling(target)?));
        let cases = cases.iter().map(case).collect::<Result<Vec<_>>>()?;
        // SAFETY: all are live, and the cases are integer constants of the value's type.
        self.build_instruction(|builder| unsafe {
            let switch = LLVMBuildSwitch(builder, value, default, cases.len() as u32);
            for (number, target) in cases {
                LLVMAddCase(switch, number, target);
            }
            switch
        })
    }

    /// A phi with these incoming values. More can be added later.
    pub fn phi(self, ty: Type<'m>, incoming: &[(Value<'m>, Block<'m>)]) -> Result<Phi<'m>> {
        let raw = self.module().sized(ty)?;
        for &(value, from) in incoming {
            self.typed(value, ty)?;
            self.block().sibling(from)?;
        }
        // SAFETY: the type is of this context.
        let phi =
            Phi(self.build_instruction(|builder| unsafe { LLVMBuildPhi(builder, raw, UNNAMED) })?);
        for &(value, from) in incoming {
            phi.add_incoming(value, from)?;
        }
        Ok(phi)
    }

    /// A call of `function`, with its calling convention.
    pub fn call(self, function: Function<'m>, arguments: &[Value<'m>]) -> Result<Call<'m>> {
        let call = self.call_indirect(function.value_type(), function, arguments)?;
        call.safe_call()
            .set_call_convention(function.calling_convention());
        Ok(call)
    }

    /// A call of the function or intrinsic with this name. If the module has none, it is declared
    /// to return `result` and to take the types of `arguments`.
    pub fn call_named(
        self,
        name: impl AsRef<[u8]>,
        result: Type<'m>,
        arguments: &[Value<'m>],
    ) -> Result<Call<'m>> {
        let module = self.module();
        let parameters = Vec::from_iter(arguments.iter().map(|argument| argument.ty()));
        let signature = module.function_type(result, &parameters)?;
        self.call(module.declare_function(name, signature)?, arguments)
    }

    /// A call of any pointer, as a C function of type `signature`.
    pub fn call_indirect(
        self,
        signature: Type<'m>,
        callee: impl Into<Value<'m>>,
        arguments: &[Value<'m>],
    ) -> Result<Call<'m>> {
        let (module, callee) = (self.module(), callee.into());
        module.check_owns(signature.module)?;
        ensure!(
            signature.kind() == TypeKind::Function,
            "{signature} is not a function type"
        );
        let mut parameters = signature.elements().skip(1);
        let (expected, given) = (parameters.len(), arguments.len());
        ensure!(
            given == expected || (given > expected && signature.is_variadic()),
            "a function of type {signature} cannot take {given} arguments"
        );
        let check = |&argument: &Value<'m>| {
            self.typed(argument, parameters.next().unwrap_or(argument.ty()))
        };
        let mut arguments = arguments.iter().map(check).collect::<Result<Vec<_>>>()?;
        let target = self.address(callee)?;
        // SAFETY: the callee and arguments are live, and fit the signature.
        let call = self.build_instruction(|builder| unsafe {
            LLVMBuildCall2(
                builder,
                signature.raw,
                target,
                arguments.as_mut_ptr(),
                given as u32,
                UNNAMED,
            )
        })?;
        call.locate_if_call();
        Ok(Call(call))
    }

    /// Inline assembly in AT&T syntax, marked `sideeffect` and `nounwind`. `result` is `void`, the
    /// type of the one output, or a struct of all outputs. The verifier checks the constraints.
    pub fn inline_asm(
        self,
        text: impl AsRef<[u8]>,
        constraints: &str,
        result: Type<'m>,
        arguments: &[Value<'m>],
    ) -> Result<Call<'m>> {
        let (module, text) = (self.module(), text.as_ref());
        let parameters: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        let signature = module.function_type(result, &parameters)?;
        let dialect = LLVMInlineAsmDialect::LLVMInlineAsmDialectATT;
        // SAFETY: it is a function type of this context, and both strings are copied.
        let asm = unsafe {
            LLVMGetInlineAsm(
                signature.raw,
                text.as_ptr().cast(),
                text.len(),
                constraints.as_ptr().cast(),
                constraints.len(),
                1,
                0,
                dialect,
                0,
            )
        };
        let call = self.call_indirect(signature, module.value(asm), arguments)?;
        call.attributes().insert("nounwind")?;
        Ok(call)
    }
}
