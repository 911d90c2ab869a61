//! LLVM's raw calls, and helpers for the strings and lists that they take and give.

use std::ffi::{CStr, CString, c_char, c_uint};

pub(super) use inkwell::llvm_sys::core::*;
pub(super) use inkwell::llvm_sys::prelude::*;

// These C++ members do what the C API cannot, such as edit a phi's edges or copy debug records. They
// take only pointers and scalars, and their mangled names make the linker check their parameters.
unsafe extern "C" {
    #[link_name = "_ZN4llvm7PHINode19removeIncomingValueEjb"]
    pub(super) fn phi_remove_incoming(
        phi: LLVMValueRef,
        index: c_uint,
        delete_if_empty: bool,
    ) -> LLVMValueRef;
    #[link_name = "_ZN4llvm10BasicBlock18replacePhiUsesWithEPS0_S1_"]
    pub(super) fn block_replace_phi_blocks(
        block: LLVMBasicBlockRef,
        old: LLVMBasicBlockRef,
        new: LLVMBasicBlockRef,
    );
    #[link_name = "_ZN4llvm11Instruction19moveAfterPreservingEPS0_"]
    pub(super) fn move_after_with_debug_records(instruction: LLVMValueRef, after: LLVMValueRef);
    #[link_name = "_ZN4llvm11Instruction14dropDbgRecordsEv"]
    pub(super) fn drop_debug_records(instruction: LLVMValueRef);
    #[link_name = "_ZN4llvm14GlobalVariable18replaceInitializerEPNS_8ConstantE"]
    pub(super) fn replace_initializer_and_type(variable: LLVMValueRef, initializer: LLVMValueRef);
    #[link_name = "_ZN4llvm10BasicBlock17dropAllReferencesEv"]
    pub(super) fn drop_all_operands(block: LLVMBasicBlockRef);
    #[link_name = "_ZN4llvm8Function18copyAttributesFromEPKS0_"]
    pub(super) fn copy_function_attributes(to: LLVMValueRef, from: LLVMValueRef);
    #[link_name = "_ZN4llvm15ValueAsMetadata10handleRAUWEPNS_5ValueES2_"]
    pub(super) fn replace_in_metadata(old: LLVMValueRef, new: LLVMValueRef);
    #[link_name = "_ZN4llvm5Value23replaceUsesOutsideBlockEPS0_PNS_10BasicBlockE"]
    pub(super) fn replace_uses_outside(
        old: LLVMValueRef,
        new: LLVMValueRef,
        block: LLVMBasicBlockRef,
    );
    #[link_name = "_ZN4llvm10BasicBlock25flushTerminatorDbgRecordsEv"]
    pub(super) fn move_last_records_before_terminator(block: LLVMBasicBlockRef);
    #[link_name = "_ZNK4llvm12DILocalScope13getSubprogramEv"]
    pub(super) fn enclosing_subprogram(scope: LLVMMetadataRef) -> LLVMMetadataRef;
    // The C++ function returns two pointers in registers, which can be ignored.
    #[link_name = "_ZN4llvm11Instruction18cloneDebugInfoFromEPKS0_St8optionalINS_14ilist_iteratorINS_12ilist_detail12node_optionsINS_9DbgRecordELb0ELb0EvLb0EvEELb0ELb0EEEEb"]
    pub(super) fn clone_debug_records(
        to: LLVMValueRef,
        from: LLVMValueRef,
        first: OptionalRecord,
        at_head: bool,
    );
    #[link_name = "_ZNK4llvm17DbgVariableRecord25getNumVariableLocationOpsEv"]
    pub(super) fn record_value_count(record: LLVMDbgRecordRef) -> c_uint;
    #[link_name = "_ZNK4llvm17DbgVariableRecord10getAddressEv"]
    pub(super) fn record_address(record: LLVMDbgRecordRef) -> LLVMValueRef;
    #[link_name = "_ZN4llvm17DbgVariableRecord25replaceVariableLocationOpEPNS_5ValueES2_b"]
    pub(super) fn record_replace_value(
        record: LLVMDbgRecordRef,
        old: LLVMValueRef,
        new: LLVMValueRef,
        may_be_absent: bool,
    );
    // llvm-sys returns an enum here, and callers need only the number.
    #[link_name = "LLVMGetAtomicRMWBinOp"]
    pub(super) fn atomic_operation(instruction: LLVMValueRef) -> c_uint;
    // llvm-sys wrongly declares the length as passed by value.
    #[link_name = "LLVMGetRawDataValues"]
    pub(super) fn raw_data_values(constant: LLVMValueRef, len: *mut usize) -> *const c_char;
}

/// C++'s `std::optional` of a pointer to a debug record.
#[repr(C)]
pub(super) struct OptionalRecord(usize, bool);

pub(super) const NO_FIRST_RECORD: OptionalRecord = OptionalRecord(0, false);

pub(super) const UNNAMED: *const c_char = c"".as_ptr();

/// The bytes of a string that LLVM gives as a pointer and a length. `get` returns the pointer and
/// writes the length. A null pointer gives no bytes.
///
/// # Safety
/// The bytes must stay unchanged for `'a`.
pub(super) unsafe fn counted<'a, N: Default + TryInto<usize>>(
    get: impl FnOnce(&mut N) -> *const c_char,
) -> &'a [u8] {
    let mut len = N::default();
    let start = get(&mut len);
    if start.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start.cast(), len.try_into().unwrap_or(0)) }
}

/// Copies and frees a string that LLVM allocated. Null gives an empty one.
///
/// # Safety
/// Nothing else may own `message`.
pub(super) unsafe fn take_message(message: *mut c_char) -> Vec<u8> {
    if message.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let bytes = CStr::from_ptr(message).to_bytes().to_vec();
        LLVMDisposeMessage(message);
        bytes
    }
}

/// `text` up to its first NUL.
pub(super) fn c_string(text: &[u8]) -> CString {
    CString::new(text.split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default()
}

/// The items of one of LLVM's linked lists.
pub(super) fn linked<T>(
    first: *mut T,
    next: impl Fn(*mut T) -> *mut T,
) -> impl Iterator<Item = *mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), move |&item| present(next(item)))
}
