//! Inserting instructions that compute values or access memory.

use anyhow::{Context, Result, ensure};
use inkwell::llvm_sys::{LLVMAtomicOrdering, LLVMAtomicRMWBinOp};

use super::ffi::*;
use super::{
    Builder, FloatPredicate, GlobalVariable, Instruction, IntPredicate, Opcode, ThreadLocal, Type,
    TypeKind, Value,
};

impl<'m> Builder<'m> {
    /// LLVM's raw pointer to `value`, if that has a pointer type.
    pub(super) fn address(self, value: impl Into<Value<'m>>) -> Result<LLVMValueRef> {
        let value = value.into();
        ensure!(
            value.ty().kind() == TypeKind::Pointer,
            "expected a pointer, found a value of type {}",
            value.ty()
        );
        self.module().usable(value)
    }

    /// LLVM's raw pointers to two operands, if they have one type and `opcode` accepts it.
    fn pair(
        self,
        opcode: Opcode,
        left: Value<'m>,
        right: Value<'m>,
    ) -> Result<(LLVMValueRef, LLVMValueRef)> {
        use Opcode::{FAdd, FCmp, FDiv, FMul, FRem, FSub, ICmp};
        let (ty, scalar) = (left.ty(), left.ty().scalar().kind());
        let accepted = match opcode {
            FAdd | FSub | FMul | FDiv | FRem | FCmp => scalar.is_float(),
            ICmp => matches!(scalar, TypeKind::Integer | TypeKind::Pointer),
            _ => scalar == TypeKind::Integer,
        };
        ensure!(accepted, "{opcode} cannot take type {ty}");
        Ok((self.typed(left, ty)?, self.typed(right, ty)?))
    }

    /// Arithmetic or logic, such as [`Opcode::Add`].
    pub fn binary(
        self,
        opcode: Opcode,
        left: impl Into<Value<'m>>,
        right: impl Into<Value<'m>>,
    ) -> Result<Value<'m>> {
        ensure!(opcode.is_binary(), "{opcode} is not a binary operation");
        let (left, right) = self.pair(opcode, left.into(), right.into())?;
        // SAFETY: the operands are live and fit the opcode.
        self.build(|builder| unsafe {
            LLVMBuildBinOp(builder, opcode.into(), left, right, UNNAMED)
        })
    }

    /// A comparison of integers or pointers.
    pub fn icmp(
        self,
        predicate: IntPredicate,
        left: impl Into<Value<'m>>,
        right: impl Into<Value<'m>>,
    ) -> Result<Value<'m>> {
        let (left, right) = self.pair(Opcode::ICmp, left.into(), right.into())?;
        // SAFETY: the operands are live and fit the opcode.
        self.build(|builder| unsafe {
            LLVMBuildICmp(builder, predicate.into(), left, right, UNNAMED)
        })
    }

    /// A comparison of floating-point numbers.
    pub fn fcmp(
        self,
        predicate: FloatPredicate,
        left: impl Into<Value<'m>>,
        right: impl Into<Value<'m>>,
    ) -> Result<Value<'m>> {
        let (left, right) = self.pair(Opcode::FCmp, left.into(), right.into())?;
        // SAFETY: the operands are live and fit the opcode.
        self.build(|builder| unsafe {
            LLVMBuildFCmp(builder, predicate.into(), left, right, UNNAMED)
        })
    }

    /// One of two values, chosen by an `i1`.
    pub fn select(
        self,
        condition: impl Into<Value<'m>>,
        then: impl Into<Value<'m>>,
        otherwise: impl Into<Value<'m>>,
    ) -> Result<Value<'m>> {
        let (module, then) = (self.module(), then.into());
        module.sized(then.ty())?;
        let condition = self.typed(condition, module.int_type(1))?;
        let (otherwise, then) = (self.typed(otherwise, then.ty())?, module.usable(then)?);
        // SAFETY: the operands are live and of the right types.
        self.build(|builder| unsafe {
            LLVMBuildSelect(builder, condition, then, otherwise, UNNAMED)
        })
    }

    /// A conversion, such as [`Opcode::ZExt`], between scalars or between vectors.
    pub fn cast(
        self,
        opcode: Opcode,
        value: impl Into<Value<'m>>,
        to: Type<'m>,
    ) -> Result<Value<'m>> {
        let value = value.into();
        let (raw, target) = (self.module().usable(value)?, self.module().sized(to)?);
        ensure!(
            is_valid_cast(opcode, value.ty(), to),
            "{opcode} cannot turn {} into {to}",
            value.ty()
        );
        // SAFETY: the value is live, and the cast is valid.
        self.build(|builder| unsafe { LLVMBuildCast(builder, opcode.into(), raw, target, UNNAMED) })
    }

    /// An integer cut to `bits` bits, or extended to them with zeros.
    pub fn resize(self, value: impl Into<Value<'m>>, bits: u32) -> Result<Value<'m>> {
        let (value, to) = (value.into(), self.module().int_type(bits));
        match value.ty().int_width() {
            Some(own) if own == bits => Ok(value),
            Some(own) if own > bits => self.cast(Opcode::Trunc, value, to),
            _ => self.cast(Opcode::ZExt, value, to),
        }
    }

    /// One lane of a vector.
    pub fn extract_element(
        self,
        vector: impl Into<Value<'m>>,
        lane: impl Into<Value<'m>>,
    ) -> Result<Value<'m>> {
        let (vector, lane) = (vector.into(), lane.into());
        ensure!(
            vector.ty().scalar() != vector.ty() && lane.ty().int_width().is_some(),
            "cannot index type {} with `{lane}`",
            vector.ty()
        );
        let (vector, lane) = (self.module().usable(vector)?, self.module().usable(lane)?);
        // SAFETY: they are a live vector and a live integer.
        self.build(|builder| unsafe { LLVMBuildExtractElement(builder, vector, lane, UNNAMED) })
    }

    /// The address of this thread's copy of a thread-local variable.
    pub fn thread_local_address(self, variable: GlobalVariable<'m>) -> Result<Value<'m>> {
        ensure!(
            variable.thread_local() != ThreadLocal::No,
            "`{}` is not thread-local",
            variable.display_name()
        );
        let space = variable.ty().address_space().unwrap_or_default();
        let name = format!("llvm.threadlocal.address.p{space}");
        Ok(self
            .call_named(name, variable.ty(), &[variable.into()])?
            .into())
    }

    /// One field of a struct or array value.
    pub fn extract_value(self, aggregate: impl Into<Value<'m>>, index: u32) -> Result<Value<'m>> {
        let aggregate = aggregate.into();
        let (raw, ty) = (self.module().usable(aggregate)?, aggregate.ty());
        ty.field(index.into())
            .with_context(|| format!("type {ty} has no field {index}"))?;
        // SAFETY: the aggregate is live and has this field.
        self.build(|builder| unsafe { LLVMBuildExtractValue(builder, raw, index, UNNAMED) })
    }

    /// Room on the stack for one `ty`.
    pub fn alloca(self, ty: Type<'m>) -> Result<Instruction<'m>> {
        let ty = self.module().sized(ty)?;
        // SAFETY: the type is sized.
        self.build_instruction(|builder| unsafe { LLVMBuildAlloca(builder, ty, UNNAMED) })
    }

    /// A load of a `ty`, with that type's alignment.
    pub fn load(self, ty: Type<'m>, address: impl Into<Value<'m>>) -> Result<Instruction<'m>> {
        let (ty, address) = (self.module().sized(ty)?, self.address(address)?);
        // SAFETY: the type is sized, and the address is a live pointer.
        self.build_instruction(|builder| unsafe { LLVMBuildLoad2(builder, ty, address, UNNAMED) })
    }

    /// A store of `value`, with its type's alignment.
    pub fn store(
        self,
        value: impl Into<Value<'m>>,
        address: impl Into<Value<'m>>,
    ) -> Result<Instruction<'m>> {
        let value = value.into();
        self.module().sized(value.ty())?;
        let (value, address) = (self.module().usable(value)?, self.address(address)?);
        // SAFETY: the value is live and sized, and the address is a live pointer.
        self.build_instruction(|builder| unsafe { LLVMBuildStore(builder, value, address) })
    }

    /// Adds an integer to memory atomically, in `monotonic` order, as counters need.
    pub fn atomic_add(
        self,
        address: impl Into<Value<'m>>,
        amount: impl Into<Value<'m>>,
    ) -> Result<Instruction<'m>> {
        let amount = amount.into();
        let is_word = amount
            .ty()
            .int_width()
            .is_some_and(|bits| bits >= 8 && bits.is_power_of_two());
        ensure!(is_word, "cannot add type {} atomically", amount.ty());
        let (address, amount) = (self.address(address)?, self.module().usable(amount)?);
        let (add, order) = (
            LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpAdd,
            LLVMAtomicOrdering::LLVMAtomicOrderingMonotonic,
        );
        // SAFETY: the address is a live pointer, and the amount a live integer.
        self.build_instruction(|builder| unsafe {
            LLVMBuildAtomicRMW(builder, add, address, amount, order, 0)
        })
    }

    /// A `getelementptr` from `base`, which points to values of type `ty`.
    pub fn gep(
        self,
        ty: Type<'m>,
        base: impl Into<Value<'m>>,
        indices: &[Value<'m>],
    ) -> Result<Value<'m>> {
        let (source, base) = (self.module().sized(ty)?, self.address(base)?);
        let mut inner = ty;
        let mut raw = Vec::from_iter(indices.iter().map(|index| index.raw));
        for (position, &index) in indices.iter().enumerate() {
            let bits = index
                .ty()
                .int_width()
                .context("an index must be an integer")?;
            if position > 0 {
                inner = match inner.kind() {
                    TypeKind::Struct if bits == 32 => {
                        index.as_u64().and_then(|field| inner.field(field))
                    }
                    TypeKind::Array | TypeKind::Vector => inner.elements().next(),
                    _ => None,
                }
                .with_context(|| format!("cannot index type {inner} with `{index}`"))?;
            }
            self.module().usable(index)?;
        }
        // SAFETY: the base and indices are live, and the indices fit the type.
        self.build(|builder| unsafe {
            LLVMBuildGEP2(
                builder,
                source,
                base,
                raw.as_mut_ptr(),
                raw.len() as u32,
                UNNAMED,
            )
        })
    }
}

fn is_valid_cast<'m>(opcode: Opcode, from: Type<'m>, to: Type<'m>) -> bool {
    use TypeKind::{Integer, Pointer};
    let lanes = Type::lane_count;
    let scalar = |ty| {
        if lanes(ty).is_some() {
            Type::scalar(ty)
        } else {
            ty
        }
    };
    if opcode == Opcode::BitCast {
        let bits = |ty| Some(u64::from(scalar(ty).scalar_width()?) * lanes(ty).unwrap_or(1));
        return bits(from).is_some() && bits(from) == bits(to);
    }
    if lanes(from) != lanes(to) {
        return false;
    }
    let (from, to) = (scalar(from), scalar(to));
    let (source, target) = (from.kind(), to.kind());
    let (source_bits, target_bits) = (from.scalar_width(), to.scalar_width());
    let integers = source == Integer && target == Integer;
    let floats = source.is_float() && target.is_float();
    match opcode {
        Opcode::Trunc => integers && source_bits > target_bits,
        Opcode::ZExt | Opcode::SExt => integers && source_bits < target_bits,
        Opcode::FPTrunc => floats && source_bits > target_bits,
        Opcode::FPExt => floats && source_bits < target_bits,
        Opcode::FPToUI | Opcode::FPToSI => source.is_float() && target == Integer,
        Opcode::UIToFP | Opcode::SIToFP => source == Integer && target.is_float(),
        Opcode::PtrToInt | Opcode::PtrToAddr => source == Pointer && target == Integer,
        Opcode::IntToPtr => source == Integer && target == Pointer,
        Opcode::AddrSpaceCast => source == Pointer && target == Pointer && from != to,
        _ => false,
    }
}
