//! A module's own properties, its count of edits, and the verifier.

use std::ffi::CStr;

use anyhow::{Result, bail, ensure};
use inkwell::llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};

use super::ffi::*;
use super::state::LlvmContext;
use super::{Function, Module};

impl Drop for Module {
    fn drop(&mut self) {
        // LLVM frees one function at a time. After a faulty edit, one may use a value of another,
        // so all operands are dropped first.
        if self.edit_count() > 0 {
            for block in self.functions().flat_map(Function::blocks) {
                // SAFETY: the block is live, and nothing looks at its instructions again.
                unsafe { drop_all_operands(block.raw_block()) };
            }
        }
    }
}

impl Module {
    /// Drops the module, and gives its memory back to the system for the tools that run next.
    pub(crate) fn release(self) {
        drop(self);
        // SAFETY: it only returns free memory.
        unsafe { libc::malloc_trim(0) };
    }

    /// An empty module, with no target.
    pub fn new(name: &str) -> Self {
        let context = LlvmContext::new();
        let name = c_string(name.as_bytes());
        // SAFETY: the context is live, and the name is copied.
        let raw = unsafe { LLVMModuleCreateWithNameInContext(name.as_ptr(), context.raw) };
        Self { raw, context }
    }

    /// A number that rises with every edit, and with every conversion to inkwell.
    pub fn edit_count(&self) -> u64 {
        self.context.state().edits.get()
    }

    /// Counts an edit, and gives the raw pointer to make it with.
    pub(super) fn edit(&self) -> LLVMModuleRef {
        self.context.state().edits.update(|count| count + 1);
        self.raw
    }

    pub(super) fn check_owns(&self, owner: &Module) -> Result<()> {
        ensure!(
            std::ptr::eq(self, owner),
            "a value or type of one module was used in another"
        );
        Ok(())
    }

    /// The name that the module was created or parsed with.
    pub fn name(&self) -> Vec<u8> {
        // SAFETY: the module is live, and the bytes are copied at once.
        unsafe { counted(|len| LLVMGetModuleIdentifier(self.raw, len)).to_vec() }
    }

    /// The source file, as it was given to the front end.
    pub fn source_file_name(&self) -> Vec<u8> {
        // SAFETY: the module is live, and the bytes are copied at once.
        unsafe { counted(|len| LLVMGetSourceFileName(self.raw, len)).to_vec() }
    }

    /// Renames the source file. The module stays as valid as it was.
    pub(crate) fn set_source_file_name(&self, name: &[u8]) {
        // SAFETY: the module is live, and the bytes are copied.
        unsafe { LLVMSetSourceFileName(self.raw, name.as_ptr().cast(), name.len()) }
    }

    /// clang lets an interrupt handler's frame have an incomplete type, and LLVM's verifier does
    /// not. This makes each such type an empty struct, and returns whether there was any.
    pub(crate) fn complete_interrupt_frames(&self) -> bool {
        let convention = inkwell::llvm_sys::LLVMCallConv::LLVMX86INTRCallConv as u32;
        let frames = (self
            .functions()
            .filter(|it| it.calling_convention() == convention))
        .filter_map(|handler| handler.parameter_attributes(0)?.get_type("byval"));
        let mut has_changed = false;
        for frame in frames {
            // SAFETY: the type is live, and gets a body only if it is a struct without one.
            unsafe {
                if frame.kind() == super::TypeKind::Struct && LLVMIsOpaqueStruct(frame.raw) != 0 {
                    LLVMStructSetBody(frame.raw, std::ptr::null_mut(), 0, 0);
                    has_changed = true;
                }
            }
        }
        has_changed
    }

    /// The target triple, or an empty string.
    pub fn triple(&self) -> String {
        // SAFETY: the module is live, and the string is copied at once.
        unsafe {
            CStr::from_ptr(LLVMGetTarget(self.raw))
                .to_string_lossy()
                .into_owned()
        }
    }

    /// Sets the target triple.
    pub fn set_triple(&self, triple: &str) {
        // SAFETY: the module is live, and the string is copied.
        unsafe { LLVMSetTarget(self.edit(), c_string(triple.as_bytes()).as_ptr()) }
    }

    /// The file-scope assembly.
    pub fn asm(&self) -> Vec<u8> {
        // SAFETY: the module is live, and the bytes are copied at once.
        unsafe { counted(|len| LLVMGetModuleInlineAsm(self.raw, len)).to_vec() }
    }

    /// Replaces the file-scope assembly.
    pub(crate) fn set_asm(&self, text: &[u8]) {
        // SAFETY: the module is live, and the bytes are copied.
        unsafe { LLVMSetModuleInlineAsm2(self.edit(), text.as_ptr().cast(), text.len()) }
    }

    /// Adds lines to the end of the file-scope assembly.
    pub fn append_asm(&self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        // SAFETY: the module is live, and the bytes are copied.
        unsafe { LLVMAppendModuleInlineAsm(self.edit(), text.as_ptr().cast(), text.len()) }
    }

    /// Records that the edits so far left valid IR, so that writing bitcode need not verify them.
    pub(crate) fn trust_edits(&self) {
        self.context.state().trusted_edits.set(self.edit_count());
    }

    pub(super) fn verify_if_edited(&self) -> Result<()> {
        if self.context.state().trusted_edits.get() == self.edit_count() {
            Ok(())
        } else {
            self.verify()
        }
    }

    /// Runs LLVM's verifier. The error has its findings, and names the first broken function.
    pub fn verify(&self) -> Result<()> {
        use LLVMVerifierFailureAction::LLVMReturnStatusAction as ReturnStatus;
        let mut message = std::ptr::null_mut();
        // SAFETY: the module is live, and the message is ours to free.
        let (broken, message) = unsafe {
            let broken = LLVMVerifyModule(self.raw, ReturnStatus, &mut message) != 0;
            (broken, take_message(message))
        };
        if !broken {
            self.trust_edits();
            return Ok(());
        }
        let message = String::from_utf8_lossy(&message);
        let findings = message
            .lines()
            .take(SHOWN_FINDING_LINES)
            .collect::<Vec<_>>()
            .join("\n");
        match self
            .definitions()
            .find(|function| !function.safe().verify(false))
        {
            Some(function) => bail!(
                "invalid IR in function `{}`: {findings}",
                function.display_name()
            ),
            None => bail!("invalid IR: {findings}"),
        }
    }
}

/// The release of the LLVM that this code is linked with.
pub(crate) fn llvm_major() -> u32 {
    inkwell::support::get_llvm_version().0
}

/// The most lines of the verifier's findings to show. One mistake in a pass tends to repeat all
/// over a module.
const SHOWN_FINDING_LINES: usize = 20;
