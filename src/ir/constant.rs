//! Making and reading constants. The parts of aggregates and expressions are their operands.

use anyhow::{Context, Result, ensure};
use inkwell::llvm_sys::LLVMOpcode;

use super::builder::RawBuilder;
use super::ffi::*;
use super::{Module, Opcode, Type, TypeKind, Value, ValueKind};

impl Module {
    /// The integer of `bits` bits with this value, cut to fit or extended with zeros.
    pub fn const_int(&self, bits: u32, value: u64) -> Value<'_> {
        // SAFETY: the type is a live integer type, and there is one word.
        self.value(unsafe { LLVMConstIntOfArbitraryPrecision(self.int_type(bits).raw, 1, &value) })
    }

    /// The array of these bytes. No NUL is added.
    pub fn const_bytes(&self, bytes: &[u8]) -> Value<'_> {
        self.adopt(self.safe_context().const_string(bytes, false))
    }
}

impl<'m> Type<'m> {
    /// The zero, null or `zeroinitializer` of this type.
    pub fn zero(self) -> Result<Value<'m>> {
        let raw = self.module.sized(self)?;
        ensure!(
            self.kind() != TypeKind::X86Amx,
            "type {self} has no constants"
        );
        // SAFETY: the type is live and has a zero.
        Ok(self.module.value(unsafe { LLVMConstNull(raw) }))
    }

    /// The `poison` of this type.
    pub fn poison(self) -> Result<Value<'m>> {
        let raw = self.module.sized(self)?;
        // SAFETY: the type is live.
        Ok(self.module.value(unsafe { LLVMGetPoison(raw) }))
    }

    /// This number in an integer type, or in each lane of a vector of integers.
    pub fn const_int(self, value: u64) -> Result<Value<'m>> {
        let bits = self
            .scalar()
            .int_width()
            .filter(|_| self.kind() != TypeKind::ScalableVector);
        let scalar = self.module.const_int(
            bits.with_context(|| format!("{self} is not an integer type"))?,
            value,
        );
        let Some(lanes) = self.element_count() else {
            return Ok(scalar);
        };
        let mut lanes = vec![scalar.raw; lanes as usize];
        // SAFETY: the lanes are live constants of one type.
        Ok(self
            .module
            .value(unsafe { LLVMConstVector(lanes.as_mut_ptr(), lanes.len() as u32) }))
    }

    /// The nearest constant of this floating-point type.
    pub fn const_float(self, value: f64) -> Result<Value<'m>> {
        ensure!(
            self.kind().is_float(),
            "{self} is not a floating-point type"
        );
        // SAFETY: it is a live floating-point type.
        Ok(self.module.value(unsafe { LLVMConstReal(self.raw, value) }))
    }
}

impl<'m> Value<'m> {
    fn constant_width(self) -> Option<u32> {
        (self.kind() == ValueKind::ConstantInt).then(|| self.ty().int_width())?
    }

    /// An integer constant of at most 64 bits, read as unsigned.
    pub fn as_u64(self) -> Option<u64> {
        // SAFETY: it is a live integer constant that fits.
        (self.constant_width()? <= 64).then(|| unsafe { LLVMConstIntGetZExtValue(self.raw) })
    }

    /// An integer constant of at most 64 bits, read as signed.
    pub fn as_i64(self) -> Option<i64> {
        // SAFETY: it is a live integer constant that fits.
        (self.constant_width()? <= 64).then(|| unsafe { LLVMConstIntGetSExtValue(self.raw) })
    }

    /// A floating-point constant, rounded to a double.
    pub fn as_f64(self) -> Option<f64> {
        // SAFETY: it is a live floating-point constant.
        (self.kind() == ValueKind::ConstantFloat)
            .then(|| unsafe { LLVMConstRealGetDouble(self.raw, &mut 0) })
    }

    /// The exact bits of an integer or floating-point constant of any width, lowest word first.
    pub fn constant_words(self) -> Option<Vec<u64>> {
        let module = self.module;
        if self.kind() == ValueKind::ConstantFloat {
            let bits = self.ty().scalar_width()?;
            // SAFETY: the cast is between types of one size.
            return module
                .value(unsafe { LLVMConstBitCast(self.raw, module.int_type(bits).raw) })
                .constant_words();
        }
        let width = self.constant_width()?;
        if width <= 64 {
            return Some(vec![self.as_u64()?]);
        }
        // The C API reads only one word, so LLVM's constant folder shifts each into place.
        let folder = RawBuilder::new(module);
        let word = |shift: u32| {
            let shift = module.const_int(width, shift.into()).raw;
            // SAFETY: both are integer constants of one type, so the shift folds to a constant.
            let word = unsafe {
                let shifted =
                    LLVMBuildBinOp(folder.0, LLVMOpcode::LLVMLShr, self.raw, shift, UNNAMED);
                LLVMConstTrunc(shifted, module.int_type(64).raw)
            };
            module.value(word).as_u64()
        };
        (0..width).step_by(64).map(word).collect()
    }

    /// The bytes of a constant array or vector of numbers, such as a string with its NUL.
    pub fn constant_data(self) -> Option<&'m [u8]> {
        // SAFETY: it is such a constant, and the context keeps their bytes.
        self.is_a(LLVMIsAConstantDataSequential)
            .then(|| unsafe { counted(|len| raw_data_values(self.raw, len)) })
    }

    /// What a constant expression does.
    pub fn constant_opcode(self) -> Option<Opcode> {
        // SAFETY: it is a live constant expression.
        self.is_a(LLVMIsAConstantExpr)
            .then(|| unsafe { LLVMGetConstOpcode(self.raw).into() })
    }

    /// The type that a `getelementptr` instruction or constant steps through.
    pub fn gep_source_type(self) -> Option<Type<'m>> {
        let is_gep = self.is_a(LLVMIsAGetElementPtrInst)
            || self.constant_opcode() == Some(Opcode::GetElementPtr);
        // SAFETY: it is a live getelementptr.
        is_gep.then(|| unsafe { self.module.ty(LLVMGetGEPSourceElementType(self.raw)) })
    }

    /// The block whose address a `blockaddress` constant is.
    pub fn addressed_block(self) -> Option<super::Block<'m>> {
        // SAFETY: it is a live block address.
        self.is_a(LLVMIsABlockAddress)
            .then(|| unsafe { self.module.block(LLVMGetBlockAddressBasicBlock(self.raw)) })
    }
}
