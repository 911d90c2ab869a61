//! The LLVM context of a module, and the state that pimcc keeps beside it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ffi::c_void;

use inkwell::llvm_sys::LLVMDiagnosticSeverity;

use super::ffi::*;

/// pimcc's own state for a module, which changes while handles borrow it.
#[derive(Default)]
pub(super) struct State {
    pub(super) last_error: RefCell<Vec<u8>>,
    pub(super) graveyard: Graveyard,
    /// Blocks that lost their last instruction, and may have debug records at their end.
    pub(super) unfinished: RefCell<HashSet<LLVMValueRef>>,
    pub(super) edits: Cell<u64>,
    /// How many of the edits are known to have left valid IR.
    pub(super) trusted_edits: Cell<u64>,
}

/// An LLVM context, which keeps LLVM's errors instead of exiting on them.
pub(super) struct LlvmContext {
    pub(super) raw: LLVMContextRef,
    /// An owned box. It is a raw pointer because LLVM points to it too, and because clippy would
    /// otherwise see its cells and warn about every map whose keys are handles.
    state: *mut State,
}

impl LlvmContext {
    pub(super) fn new() -> Self {
        extern "C" fn keep_error(info: LLVMDiagnosticInfoRef, state: *mut c_void) {
            // SAFETY: `state` is the box registered below, which outlives the context.
            unsafe {
                if LLVMGetDiagInfoSeverity(info) == LLVMDiagnosticSeverity::LLVMDSError {
                    let message = take_message(LLVMGetDiagInfoDescription(info));
                    (*state.cast::<State>()).last_error.replace(message);
                }
            }
        }
        let state = Box::into_raw(Box::<State>::default());
        // SAFETY: the context is disposed of before the state is freed.
        unsafe {
            let raw = LLVMContextCreate();
            LLVMContextSetDiagnosticHandler(raw, Some(keep_error), state.cast());
            Self { raw, state }
        }
    }

    pub(super) fn state(&self) -> &State {
        // SAFETY: the box lives until the context is dropped, and is only ever shared.
        unsafe { &*self.state }
    }
}

impl Drop for LlvmContext {
    fn drop(&mut self) {
        // SAFETY: no handle outlives the module that owns this context, which frees its modules.
        unsafe {
            LLVMContextDispose(self.raw);
            drop(Box::from_raw(self.state));
        }
    }
}

/// What has been erased or replaced, and must wait until no handle is left.
#[derive(Default)]
pub(super) struct Graveyard {
    /// The block that holds erased instructions. It starts the hidden function of `erase.rs`.
    pub(super) block: OnceCell<LLVMBasicBlockRef>,
    pub(super) functions: RefCell<HashSet<LLVMValueRef>>,
    pub(super) replacements: RefCell<Replacements>,
}

/// Globals to replace once no handle is left. Replacing one frees the constants that mention it.
#[derive(Default)]
pub(super) struct Replacements {
    pub(super) in_order: Vec<(LLVMValueRef, LLVMValueRef)>,
    /// For each old and new global: whether constants will mention it after all replacements.
    pub(super) stays: HashMap<LLVMValueRef, bool>,
}

impl Graveyard {
    pub(super) fn replace_later(&self, old: LLVMValueRef, new: LLVMValueRef) {
        let mut replacements = self.replacements.borrow_mut();
        replacements.in_order.push((old, new));
        replacements.stays.extend([(old, false), (new, true)]);
    }
}
