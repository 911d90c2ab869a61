//! What all values share.

use std::fmt;
use std::hash::{Hash, Hasher};

use anyhow::{Result, ensure};

use super::ffi::*;
use super::{Block, Function, Global, GlobalVariable, Instruction, Module, Type, Value, ValueKind};

impl Module {
    /// The handle of a value of this module.
    pub(super) fn value(&self, raw: LLVMValueRef) -> Value<'_> {
        Value { raw, module: self }
    }

    pub(super) fn optional(&self, raw: LLVMValueRef) -> Option<Value<'_>> {
        (!raw.is_null()).then(|| self.value(raw))
    }

    /// LLVM's raw pointer to `value`, if that belongs to this module and has not been erased.
    pub(super) fn usable<'v>(&self, value: impl Into<Value<'v>>) -> Result<LLVMValueRef> {
        let value = value.into();
        self.check_owns(value.module)?;
        ensure!(!value.is_erased(), "an erased {} was used", value.kind());
        Ok(value.raw)
    }
}

impl<'m> Value<'m> {
    /// The plain value behind any handle.
    pub fn as_value(self) -> Self {
        self
    }

    /// The module that owns the value.
    pub fn module(self) -> &'m Module {
        self.module
    }

    /// Counts an edit, and gives the raw pointer to make it with.
    pub(super) fn edit(self) -> LLVMValueRef {
        self.module.edit();
        self.raw
    }

    /// Applies one of LLVM's `LLVMIsA...` tests.
    pub(super) fn is_a(self, test: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef) -> bool {
        // SAFETY: these tests take any live value.
        unsafe { !test(self.raw).is_null() }
    }

    /// Which family the value belongs to.
    pub fn kind(self) -> ValueKind {
        // SAFETY: the value is live.
        unsafe { LLVMGetValueKind(self.raw).into() }
    }

    /// The value's type. That of a function or global is `ptr`; see [`Global::value_type`].
    pub fn ty(self) -> Type<'m> {
        // SAFETY: the value is live.
        self.module.ty(unsafe { LLVMTypeOf(self.raw) })
    }

    /// Shows the name to `look`, which must not edit, since renaming frees those bytes.
    fn with_name<T>(self, look: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: the value is live, and keeps its name during `look`.
        look(unsafe { counted(|len| LLVMGetValueName2(self.raw, len)) })
    }

    /// The value's name, without `%` or `@`. Empty if it has none.
    pub fn name(self) -> Vec<u8> {
        self.with_name(<[u8]>::to_vec)
    }

    /// The value's name as text, for messages.
    pub fn display_name(self) -> String {
        self.with_name(|name| String::from_utf8_lossy(name).into_owned())
    }

    /// Whether the value has this name. Allocates nothing.
    pub fn has_name(self, name: impl AsRef<[u8]>) -> bool {
        let name = name.as_ref();
        self.with_name(|own| own == name)
    }

    /// Whether the value's name starts with `prefix`. Allocates nothing.
    pub fn name_starts_with(self, prefix: impl AsRef<[u8]>) -> bool {
        let prefix = prefix.as_ref();
        self.with_name(|own| own.starts_with(prefix))
    }

    /// Renames the value. LLVM adds a number to a name that is taken. Constants and `void` stay
    /// unnamed.
    pub fn set_name(self, name: impl AsRef<[u8]>) {
        let name = c_string(name.as_ref());
        let is_local = matches!(
            self.kind(),
            ValueKind::Instruction | ValueKind::Argument | ValueKind::Block
        );
        if (is_local || self.as_global().is_some()) && !self.ty().is_void() {
            // SAFETY: the value is live and can have a name, which is copied.
            unsafe { LLVMSetValueName2(self.edit(), name.as_ptr(), name.count_bytes()) }
        }
    }

    /// Whether the value is a constant. The address of a global is one.
    pub fn is_constant(self) -> bool {
        self.is_a(LLVMIsAConstant)
    }

    /// The same value as an instruction, if it is one.
    pub fn as_instruction(self) -> Option<Instruction<'m>> {
        self.is_a(LLVMIsAInstruction).then_some(Instruction(self))
    }

    /// The same value as a block, if it is one.
    pub fn as_block(self) -> Option<Block<'m>> {
        self.is_a(LLVMIsABasicBlock).then_some(Block(self))
    }

    /// The same value as a global, if it is a function, variable, alias or ifunc.
    pub fn as_global(self) -> Option<Global<'m>> {
        self.is_a(LLVMIsAGlobalValue).then_some(Global(self))
    }

    /// The same value as a function, if it is one.
    pub fn as_function(self) -> Option<Function<'m>> {
        self.is_a(LLVMIsAFunction).then_some(Function(Global(self)))
    }

    /// The same value as a global variable, if it is one.
    pub fn as_global_variable(self) -> Option<GlobalVariable<'m>> {
        self.is_a(LLVMIsAGlobalVariable)
            .then_some(GlobalVariable(Global(self)))
    }

    /// The function that an argument, block or instruction belongs to.
    pub fn enclosing_function(self) -> Option<Function<'m>> {
        match self.kind() {
            ValueKind::Instruction => Some(Instruction(self).function()),
            ValueKind::Block => Some(Block(self).function()),
            // SAFETY: it is a live argument.
            ValueKind::Argument => self
                .module
                .value(unsafe { LLVMGetParamParent(self.raw) })
                .as_function(),
            _ => None,
        }
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.raw.hash(state);
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the value is live, and the string is ours to free.
        let text = unsafe { take_message(LLVMPrintValueToString(self.raw)) };
        out.pad(String::from_utf8_lossy(&text).trim())
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            ValueKind::Function | ValueKind::Block => {
                write!(out, "{} `{}`", self.kind(), self.display_name())
            }
            _ => write!(out, "`{self}`"),
        }
    }
}
