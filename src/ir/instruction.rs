//! Instructions: where they are, and what they carry besides operands.

use anyhow::{Context as _, Result, ensure};
use inkwell::llvm_sys::LLVMOpcode;

use super::ffi::*;
use super::{
    AtomicOrdering, Block, Builder, FloatPredicate, Function, Instruction, IntPredicate, Opcode,
    Type, Value,
};

impl<'m> Instruction<'m> {
    /// The instruction's operation.
    pub fn opcode(self) -> Opcode {
        let opcode: LLVMOpcode = self.safe().get_opcode().into();
        opcode.into()
    }

    /// The block that holds the instruction.
    pub fn block(self) -> Block<'m> {
        let parent = self.safe().get_parent();
        self.module.block(
            parent
                .expect("even an erased instruction is in a block")
                .as_mut_ptr(),
        )
    }

    /// The function that holds the instruction.
    pub fn function(self) -> Function<'m> {
        self.block().function()
    }

    /// The next instruction of its block.
    pub fn next(self) -> Option<Self> {
        Some(Self(self.module.adopt(self.safe().get_next_instruction()?)))
    }

    /// The previous instruction of its block.
    pub fn previous(self) -> Option<Self> {
        Some(Self(
            self.module.adopt(self.safe().get_previous_instruction()?),
        ))
    }

    /// Moves the instruction right before `other`.
    pub fn move_before(self, other: Self) -> Result<()> {
        Builder::before(other).move_here(self)
    }

    /// Moves the instruction right after `other`.
    pub fn move_after(self, other: Self) -> Result<()> {
        Builder::after(other).move_here(self)
    }

    /// Reads a property that only instructions with one of `opcodes` have.
    fn property<T>(
        self,
        opcodes: &[Opcode],
        get: unsafe extern "C" fn(LLVMValueRef) -> T,
    ) -> Option<T> {
        // SAFETY: it is a live instruction, of a kind that `get` accepts.
        opcodes
            .contains(&self.opcode())
            .then(|| unsafe { get(self.raw) })
    }

    /// The test of an `icmp`.
    pub fn int_predicate(self) -> Option<IntPredicate> {
        self.property(&[Opcode::ICmp], LLVMGetICmpPredicate)
            .map(Into::into)
    }

    /// The test of an `fcmp`.
    pub fn float_predicate(self) -> Option<FloatPredicate> {
        self.property(&[Opcode::FCmp], LLVMGetFCmpPredicate)
            .map(Into::into)
    }

    /// The type that an `alloca` makes room for.
    pub fn allocated_type(self) -> Option<Type<'m>> {
        self.property(&[Opcode::Alloca], LLVMGetAllocatedType)
            .map(|raw| self.module.ty(raw))
    }

    /// How many elements an `alloca` makes room for.
    pub fn allocated_count(self) -> Option<Value<'m>> {
        self.allocated_type().and(self.operand(0))
    }

    /// The address that a load, store or atomic update accesses.
    pub fn accessed_address(self) -> Option<Value<'m>> {
        ACCESSES
            .contains(&self.opcode())
            .then(|| self.operand(usize::from(self.opcode() == Opcode::Store)))?
    }

    /// The alignment of an `alloca` or a memory access, in bytes.
    pub fn alignment(self) -> Option<u32> {
        self.property(&[Opcode::Alloca], LLVMGetAlignment)
            .or_else(|| self.property(ACCESSES, LLVMGetAlignment))
    }

    /// Sets the alignment of an `alloca` or a memory access.
    pub fn set_alignment(self, bytes: u32) -> Result<()> {
        ensure!(
            self.alignment().is_some(),
            "a {} has no alignment",
            self.opcode()
        );
        ensure!(
            bytes.is_power_of_two(),
            "alignment {bytes} is not a power of two"
        );
        // SAFETY: it is a live instruction that has an alignment.
        unsafe { LLVMSetAlignment(self.edit(), bytes) };
        Ok(())
    }

    /// Whether the instruction is a volatile memory access.
    pub fn is_volatile(self) -> bool {
        self.safe().get_volatile().unwrap_or(false)
    }

    /// Makes a memory access volatile, or not.
    pub fn set_volatile(self, volatile: bool) -> Result<()> {
        (self.safe().set_volatile(volatile).ok())
            .with_context(|| format!("a {} cannot be volatile", self.opcode()))?;
        self.edit();
        Ok(())
    }

    /// The atomic ordering of a memory access or fence. For a `cmpxchg`, it is the one on success.
    pub fn ordering(self) -> Option<AtomicOrdering> {
        self.property(
            &[
                Opcode::Load,
                Opcode::Store,
                Opcode::AtomicRMW,
                Opcode::Fence,
            ],
            LLVMGetOrdering,
        )
        .or_else(|| self.property(&[Opcode::AtomicCmpXchg], LLVMGetCmpXchgSuccessOrdering))
        .map(Into::into)
    }

    /// The C API's number for the operation of an `atomicrmw`.
    pub fn atomic_operation(self) -> Option<u32> {
        self.property(&[Opcode::AtomicRMW], atomic_operation)
    }

    /// The lanes that a `shufflevector` picks, with -1 for poison.
    pub fn shuffle_mask(self) -> Option<Vec<i32>> {
        let len = self.property(&[Opcode::ShuffleVector], LLVMGetNumMaskElements)?;
        // SAFETY: it is a live shuffle with this many lanes.
        Some(
            (0..len)
                .map(|lane| unsafe { LLVMGetMaskValue(self.raw, lane) })
                .collect(),
        )
    }

    /// The indices of an `extractvalue` or `insertvalue`.
    pub fn indices(self) -> Option<&'m [u32]> {
        let len = self.property(
            &[Opcode::ExtractValue, Opcode::InsertValue],
            LLVMGetNumIndices,
        )?;
        // SAFETY: the live instruction holds this many indices, and they never change.
        Some(unsafe { std::slice::from_raw_parts(LLVMGetIndices(self.raw), len as usize) })
    }

    /// Whether the instruction is a `landingpad` that runs for every exception.
    pub fn is_cleanup(self) -> bool {
        self.property(&[Opcode::LandingPad], LLVMIsCleanup)
            .is_some_and(|flag| flag != 0)
    }
}

const ACCESSES: &[Opcode] = &[
    Opcode::Load,
    Opcode::Store,
    Opcode::AtomicRMW,
    Opcode::AtomicCmpXchg,
];
