//! Source locations.

use inkwell::llvm_sys::debuginfo::*;

use super::ffi::*;
use super::{Function, Instruction, Metadata, Module};

/// The operands of a `DISubprogram` that hold its symbol and its name, in that order.
const SUBPROGRAM_NAMES: [u32; 2] = [3, 2];

/// A place in the source, from debug information.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLocation<'m> {
    /// The folder that `file` is relative to, unless that is absolute.
    pub directory: &'m [u8],
    /// The file.
    pub file: &'m [u8],
    /// The symbol of the function that the code was written in, or that function's name if it has
    /// none.
    pub function: &'m [u8],
    /// The line, from 1. Code that belongs to no single line has 0.
    pub line: u32,
    /// The column, from 1, or 0 if unknown.
    pub column: u32,
}

impl Module {
    /// # Safety
    /// `scope` must be a subprogram of this module, or a scope inside one.
    unsafe fn locate(&self, scope: LLVMMetadataRef, line: u32, column: u32) -> SourceLocation<'_> {
        let mut location = SourceLocation {
            directory: b"",
            file: b"",
            function: b"",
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
            let subprogram = LLVMMetadataAsValue(self.context.raw, enclosing_subprogram(scope));
            let mut names = SUBPROGRAM_NAMES
                .into_iter()
                .map(|at| LLVMGetOperand(subprogram, at));
            if let Some(name) = names.find(|name| !name.is_null()) {
                location.function = counted(|len| LLVMGetMDString(name, len));
            }
        }
        location
    }

    /// # Safety
    /// `innermost` must be null or a location of this module.
    unsafe fn frames(
        &self,
        innermost: LLVMMetadataRef,
    ) -> impl Iterator<Item = SourceLocation<'_>> {
        // SAFETY: the caller's promise; and the context keeps locations, each with a scope.
        unsafe {
            linked(innermost, |at| LLVMDILocationGetInlinedAt(at)).map(move |at| {
                self.locate(
                    LLVMDILocationGetScope(at),
                    LLVMDILocationGetLine(at),
                    LLVMDILocationGetColumn(at),
                )
            })
        }
    }
}

impl<'m> Instruction<'m> {
    /// Where the instruction was written. For inlined code, that is in the inlined function.
    pub fn location(self) -> Option<SourceLocation<'m>> {
        self.inlined_locations().next()
    }

    /// Where the instruction was written, then each call that it was inlined through, ending in its
    /// function.
    pub fn inlined_locations(self) -> impl Iterator<Item = SourceLocation<'m>> {
        // SAFETY: it is a live instruction, whose location is of this module.
        unsafe { self.module.frames(LLVMInstructionGetDebugLoc(self.raw)) }
    }

    /// For the branch that closes a loop, where that loop starts in the source, and then each call
    /// that it was inlined through. It is empty if the branch's `llvm.loop` names no place.
    pub fn loop_locations(self) -> impl Iterator<Item = SourceLocation<'m>> {
        let start = self.loop_bounds().next();
        // SAFETY: it is null or a location of this module.
        unsafe { self.module.frames(start.unwrap_or_default()) }
    }

    /// Where the source of the loop ends, for a branch that has [a start](Self::loop_locations).
    pub(crate) fn loop_end(self) -> Option<SourceLocation<'m>> {
        let end = self.loop_bounds().nth(1)?;
        // SAFETY: it is a location of this module.
        unsafe { self.module.frames(end).next() }
    }

    /// The locations in a branch's `llvm.loop`: the loop's start, and then its end.
    fn loop_bounds(self) -> impl Iterator<Item = LLVMMetadataRef> {
        let operands = self.metadata("llvm.loop").map(|node| node.operands());
        (operands.into_iter().flatten()).filter_map(|operand| match operand {
            Metadata::Node(node) => node.as_location(),
            _ => None,
        })
    }
}

impl<'m> Function<'m> {
    /// Where the function was defined.
    pub fn location(self) -> Option<SourceLocation<'m>> {
        // SAFETY: it is a live function, and a subprogram is a scope.
        unsafe {
            let scope = LLVMGetSubprogram(self.raw);
            (!scope.is_null()).then(|| self.module.locate(scope, LLVMDISubprogramGetLine(scope), 0))
        }
    }
}
