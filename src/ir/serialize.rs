//! Modules to and from bytes.

use std::ffi::CStr;
use std::sync::{Once, PoisonError, RwLock};
use std::{fmt, ptr};

use anyhow::{Result, bail};
use inkwell::llvm_sys::bit_reader::LLVMParseBitcodeInContext2;
use inkwell::llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer;
use inkwell::llvm_sys::ir_reader::LLVMParseIRInContext2;
use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;

use super::Module;
use super::ffi::*;
use super::state::LlvmContext;

/// Whether bitcode records the order of each value's uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UseListOrder {
    /// Record the order. Code generation depends on it, so this gives the code that clang would.
    Keep,
    /// Leave the order out, which is quicker.
    Drop,
}

/// LLVM takes the choice from a process-wide option. This is its current value.
static USE_LIST_ORDER: RwLock<UseListOrder> = RwLock::new(UseListOrder::Drop);

fn set_option(option: &CStr) {
    let arguments = [c"pimcc".as_ptr(), option.as_ptr()];
    // SAFETY: callers hold `USE_LIST_ORDER` for writing, and no thread reads the option meanwhile.
    unsafe { LLVMParseCommandLineOptions(2, arguments.as_ptr(), UNNAMED) }
}

impl Module {
    /// Whether `bytes` start as bitcode does, bare or wrapped.
    pub fn is_bitcode(bytes: &[u8]) -> bool {
        bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b")
    }

    /// Reads bitcode or text IR, without verifying it. `name` becomes the module's name, and
    /// appears in errors.
    pub fn parse(bytes: &[u8], name: &str) -> Result<Self> {
        // Without this option LLVM verifies each module that has debug information, and aborts on a
        // bad one.
        static NO_UPGRADE: Once = Once::new();
        NO_UPGRADE.call_once(|| {
            let _options = USE_LIST_ORDER.write();
            set_option(c"-disable-auto-upgrade-debug-info");
        });

        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let context = LlvmContext::new();
        let c_name = c_string(name.as_bytes());
        let mut raw = ptr::null_mut();
        let mut message = ptr::null_mut();
        // SAFETY: neither parser keeps the buffer, and the copy gives text its closing NUL.
        let (failed, message) = unsafe {
            let (start, len) = (bytes.as_ptr().cast(), bytes.len());
            let (buffer, failed);
            if Self::is_bitcode(bytes) {
                buffer = LLVMCreateMemoryBufferWithMemoryRange(start, len, c_name.as_ptr(), 0);
                failed = LLVMParseBitcodeInContext2(context.raw, buffer, &mut raw);
            } else {
                buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(start, len, c_name.as_ptr());
                failed = LLVMParseIRInContext2(context.raw, buffer, &mut raw, &mut message);
            }
            LLVMDisposeMemoryBuffer(buffer);
            (failed != 0, take_message(message))
        };
        if !failed {
            Ok(Self { raw, context })
        } else if !Self::is_bitcode(bytes) && bytes.contains(&0) {
            bail!("{name} is neither bitcode nor text IR in UTF-8")
        } else if message.is_empty() {
            bail!(
                "{name}: invalid bitcode: {}",
                String::from_utf8_lossy(&context.state().last_error.take())
            )
        } else {
            bail!(
                "{}",
                String::from_utf8_lossy(&message)
                    .trim_end()
                    .replacen(" error: ", " ", 1)
            )
        }
    }

    /// The module as bitcode.
    ///
    /// # Panics
    /// If edits have left the module invalid, since LLVM's writer could then crash. The edits are
    /// verified here unless [`verify`](Self::verify) or a pipeline has seen them.
    pub fn to_bitcode(&self, order: UseListOrder) -> Vec<u8> {
        if let Err(error) = self.verify_if_edited() {
            panic!("cannot write bitcode: {error}");
        }
        let _option = loop {
            let current = USE_LIST_ORDER
                .read()
                .unwrap_or_else(PoisonError::into_inner);
            if *current == order {
                break current;
            }
            drop(current);
            let mut current = USE_LIST_ORDER
                .write()
                .unwrap_or_else(PoisonError::into_inner);
            set_option(match order {
                UseListOrder::Keep => c"-preserve-bc-uselistorder=true",
                UseListOrder::Drop => c"-preserve-bc-uselistorder=false",
            });
            *current = order;
        };
        // SAFETY: the module is live, and the buffer is copied before it is freed.
        unsafe {
            let buffer = LLVMWriteBitcodeToMemoryBuffer(self.raw);
            let start = LLVMGetBufferStart(buffer).cast();
            let bytes = std::slice::from_raw_parts(start, LLVMGetBufferSize(buffer)).to_vec();
            LLVMDisposeMemoryBuffer(buffer);
            bytes
        }
    }

    /// The module as text IR.
    pub fn to_text(&self) -> Vec<u8> {
        // SAFETY: the module is live, and the string is ours to free.
        unsafe { take_message(LLVMPrintModuleToString(self.raw)) }
    }
}

impl fmt::Display for Module {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&String::from_utf8_lossy(&self.to_text()))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Module({})", self.name().escape_ascii())
    }
}
