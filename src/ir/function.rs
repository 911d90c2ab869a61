//! Functions.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use super::ffi::*;
use super::{Block, Function, Global, Instruction, Module, Type, TypeKind, Value, ValueKind};

impl Module {
    /// All functions, declarations included.
    pub fn functions(&self) -> impl DoubleEndedIterator<Item = Function<'_>> {
        // SAFETY: the module is live, and the list is read at once.
        let list = unsafe {
            linked(LLVMGetFirstFunction(self.raw), |raw| {
                LLVMGetNextFunction(raw)
            })
        };
        self.snapshot(list).map(|value| Function(Global(value)))
    }

    /// The functions that have a body.
    pub fn definitions(&self) -> impl DoubleEndedIterator<Item = Function<'_>> {
        self.functions()
            .filter(|function| !function.is_declaration())
    }

    /// The function with this name.
    pub fn function(&self, name: impl AsRef<[u8]>) -> Option<Function<'_>> {
        self.global(name)?.as_function()
    }

    /// Adds an external function with no blocks. LLVM adds a number to a name that is taken.
    pub fn add_function(
        &self,
        name: impl AsRef<[u8]>,
        signature: Type<'_>,
    ) -> Result<Function<'_>> {
        self.check_owns(signature.module)?;
        ensure!(
            signature.kind() == TypeKind::Function,
            "{signature} is not a function type"
        );
        let name = c_string(name.as_ref());
        // SAFETY: it is a function type of this context, and the name is copied.
        let raw = unsafe { LLVMAddFunction(self.edit(), name.as_ptr(), signature.raw) };
        Ok(Function(Global(self.value(raw))))
    }

    /// The function with this name, which is added if there is none. One that exists keeps its own
    /// signature; [`Builder::call_indirect`](super::Builder::call_indirect) can call it with yours.
    pub fn declare_function(
        &self,
        name: impl AsRef<[u8]>,
        signature: Type<'_>,
    ) -> Result<Function<'_>> {
        match self.global(&name) {
            Some(global) => global.as_function().ok_or_else(|| global.name_is_taken()),
            None => self.add_function(name, signature),
        }
    }
}

impl<'m> Function<'m> {
    /// The type that the function returns.
    pub fn return_type(self) -> Type<'m> {
        // SAFETY: a function's value type is a live function type.
        self.module
            .ty(unsafe { LLVMGetReturnType(self.value_type().raw) })
    }

    /// The function's parameters.
    pub fn parameters(self) -> impl DoubleEndedIterator<Item = Value<'m>> + ExactSizeIterator {
        // SAFETY: it is a live function, and their number never changes.
        unsafe {
            (0..LLVMCountParams(self.raw))
                .map(move |index| self.module.value(LLVMGetParam(self.raw, index)))
        }
    }

    /// The function's blocks, in the order in which they are printed.
    pub fn blocks(self) -> impl DoubleEndedIterator<Item = Block<'m>> {
        let list = std::iter::successors(self.entry(), |block| block.next());
        self.module.snapshot(list.map(|block| block.raw)).map(Block)
    }

    /// The block where the function starts, unless it is a declaration.
    pub fn entry(self) -> Option<Block<'m>> {
        Some(
            self.module
                .block(self.safe().get_first_basic_block()?.as_mut_ptr()),
        )
    }

    /// The instructions of all the function's blocks.
    pub fn instructions(self) -> impl DoubleEndedIterator<Item = Instruction<'m>> {
        self.blocks().flat_map(Block::instructions)
    }

    /// Adds an empty block at the end.
    pub fn append_block(self, name: &str) -> Result<Block<'m>> {
        self.module.usable(self)?;
        self.forget_debug_entry_if_declared();
        self.edit();
        let block = self
            .module
            .safe_context()
            .append_basic_block(self.safe(), "");
        let block = self.module.block(block.as_mut_ptr());
        if !name.is_empty() {
            block.set_name(name);
        }
        Ok(block)
    }

    /// Whether the function is one of LLVM's own, such as `llvm.memcpy`.
    pub fn is_intrinsic(self) -> bool {
        self.name_starts_with("llvm.")
    }

    /// Whether the loader calls the function to resolve an ifunc, perhaps before the program starts.
    pub(crate) fn is_ifunc_resolver(self) -> bool {
        self.users().any(|it| it.kind() == ValueKind::GlobalIFunc)
    }

    /// The routine that the unwinder calls for the function's frames.
    pub fn personality(self) -> Option<Value<'m>> {
        // SAFETY: it is a live function, and is asked only if it has one.
        unsafe {
            (LLVMHasPersonalityFn(self.raw) != 0)
                .then(|| self.module.value(LLVMGetPersonalityFn(self.raw)))
        }
    }

    /// Sets the routine that the unwinder calls for the function's frames.
    pub fn set_personality(self, personality: impl Into<Value<'m>>) -> Result<()> {
        let personality = personality.into();
        self.module.usable(self)?;
        let raw = self.module.usable(personality)?;
        ensure!(
            personality.is_constant(),
            "a personality must be a constant"
        );
        // SAFETY: it is a live function, and gets a live constant.
        unsafe { LLVMSetPersonalityFn(self.edit(), raw) };
        Ok(())
    }

    /// LLVM's number for the function's calling convention: 0 is C's, 8 is `fastcc`.
    pub fn calling_convention(self) -> u32 {
        self.safe().get_call_conventions()
    }

    /// Each block's label as text IR shows it, such as `%for.body` or `%7`. This walks the function
    /// once, where printing each block would number it anew.
    pub fn block_labels(self) -> HashMap<Block<'m>, String> {
        let takes_number = |value: Value<'m>| value.has_name("") && !value.ty().is_void();
        let mut number = self
            .parameters()
            .filter(|&value| takes_number(value))
            .count();
        let label = |block: Block<'m>| {
            let name = block.name();
            let label = if name.is_empty() {
                format!("%{number}")
            } else {
                format!("%{}", quoted(&name))
            };
            number += usize::from(name.is_empty());
            number += block
                .instructions()
                .filter(|instruction| takes_number(instruction.0))
                .count();
            (block, label)
        };
        self.blocks().map(label).collect()
    }
}

/// A name as text IR spells it.
fn quoted(name: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._".contains(byte);
    if name.iter().all(is_plain) && !name.first().is_some_and(u8::is_ascii_digit) {
        return String::from_utf8_lossy(name).into_owned();
    }
    let escape = |&byte: &u8| match byte {
        b'\\' => r"\\".to_owned(),
        b' '..=b'~' if byte != b'"' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", name.iter().map(escape).collect::<String>())
}
