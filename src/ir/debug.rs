//! Source locations.

use inkwell::llvm_sys::debuginfo::*;

use super::ffi::*;
use super::{Function, Instruction, Module};

/// A place in the source, from debug information.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLocation<'m> {
    /// The folder that `file` is relative to, unless that is absolute.
    pub directory: &'m [u8],
    /// The file.
    pub file: &'m [u8],
    /// The line, from 1. Code that belongs to no single line has 0.
    pub line: u32,
    /// The column, from 1, or 0 if unknown.
    pub column: u32,
}

impl Module {
    /// # Safety
    /// `scope` must be a debug scope of this module.
    unsafe fn locate(&self, scope: LLVMMetadataRef, line: u32, column: u32) -> SourceLocation<'_> {
        let mut location = SourceLocation {
            directory: b"",
            file: b"",
            line,
            column,
        };
        // SAFETY: the caller's promise; and the context keeps the strings of metadata.
        unsafe {
            let file = LLVMDIScopeGetFile(scope);
            if !file.is_null() {
                location.directory = counted(|len| LLVMDIFileGetDirectory(file, len));
                location.file = counted(|len| LLVMDIFileGetFilename(file, len));
            }
        }
        location
    }
}

impl<'m> Instruction<'m> {
    /// Where it was written. For inlined code, that is in the inlined function.
    pub fn location(self) -> Option<SourceLocation<'m>> {
        self.inlined_locations().next()
    }

    /// Where it was written, then each call that it was inlined through, ending in its function.
    pub fn inlined_locations(self) -> impl Iterator<Item = SourceLocation<'m>> {
        // SAFETY: it is a live instruction, and the context keeps locations, each with a scope.
        unsafe {
            linked(LLVMInstructionGetDebugLoc(self.raw), |at| {
                LLVMDILocationGetInlinedAt(at)
            })
            .map(move |at| {
                self.module.locate(
                    LLVMDILocationGetScope(at),
                    LLVMDILocationGetLine(at),
                    LLVMDILocationGetColumn(at),
                )
            })
        }
    }
}

impl<'m> Function<'m> {
    /// Where it was defined.
    pub fn location(self) -> Option<SourceLocation<'m>> {
        // SAFETY: it is a live function, and a subprogram is a scope.
        unsafe {
            let scope = LLVMGetSubprogram(self.raw);
            (!scope.is_null()).then(|| self.module.locate(scope, LLVMDISubprogramGetLine(scope), 0))
        }
    }

    /// Line 0 of this function, or null if it has no debug information.
    pub(super) fn artificial_location(self) -> LLVMMetadataRef {
        // SAFETY: it is a live function, and a subprogram is a scope.
        unsafe {
            let scope = LLVMGetSubprogram(self.raw);
            if scope.is_null() {
                return scope;
            }
            LLVMDIBuilderCreateDebugLocation(
                self.module.context.raw,
                0,
                0,
                scope,
                std::ptr::null_mut(),
            )
        }
    }
}
