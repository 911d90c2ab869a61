//! The C interface of a plugin. It exports `const Plugin *pimcc_plugin(void)`.

use std::ffi::c_void;

/// The version of this interface. Any change to it takes a new number.
pub const VERSION: u32 = 2;

/// Borrowed bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Bytes {
    /// The first byte.
    pub start: *const u8,
    /// How many there are.
    pub len: usize,
}

impl Bytes {
    pub(super) fn new(bytes: &[u8]) -> Self {
        Self {
            start: bytes.as_ptr(),
            len: bytes.len(),
        }
    }

    /// # Safety
    /// The bytes must stay valid for `'a`.
    pub(super) unsafe fn get<'a>(self) -> &'a [u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    /// # Safety
    /// The bytes must be valid during this call.
    pub(super) unsafe fn text(self) -> String {
        // SAFETY: the caller's promise.
        String::from_utf8_lossy(unsafe { self.get() }).into_owned()
    }
}

/// What a plugin offers. All of it must last as long as the process.
#[repr(C)]
#[derive(Debug)]
pub struct Plugin {
    /// The [`VERSION`] that the plugin was built for. This field comes first in every version.
    pub abi_version: u32,
    /// The LLVM release whose bitcode the plugin reads and writes.
    pub llvm_major: u32,
    /// The first of the plugin's passes.
    pub passes: *const PassInfo,
    /// How many there are.
    pub pass_count: usize,
    /// Runs a pass. It may be called from several threads at once.
    pub run: Run,
}

/// One pass of a plugin.
#[repr(C)]
#[derive(Debug)]
pub struct PassInfo {
    /// The pass's name, in UTF-8.
    pub name: Bytes,
    /// What the pass does, in UTF-8.
    pub description: Bytes,
    /// [`EARLY`] and [`ALWAYS`], or 0.
    pub flags: u32,
    /// The first of the pass's options.
    pub options: *const OptionInfo,
    /// How many there are.
    pub option_count: usize,
}

/// One option of a pass. All three texts are in UTF-8.
#[repr(C)]
#[derive(Debug)]
pub struct OptionInfo {
    /// The option's name.
    pub name: Bytes,
    /// The option's value if the user gives none. For a switch, that is `true` or `false`.
    pub default: Bytes,
    /// What the option does.
    pub description: Bytes,
}

/// The pass runs before optimisation.
pub const EARLY: u32 = 1;
/// The pass runs without being asked for.
pub const ALWAYS: u32 = 2;

/// Runs pass number `pass` on the module `name`, and hands each result to `reply`, with `host`.
/// `options` is what the user wrote between `<` and `>`.
pub type Run = unsafe extern "C" fn(
    pass: usize,
    options: Bytes,
    name: Bytes,
    bitcode: Bytes,
    reply: Reply,
    host: *mut c_void,
);

/// The host's callback, which copies one result: a [`REPORT`], [`MODULE`] or [`ERROR`].
pub type Reply = unsafe extern "C" fn(host: *mut c_void, kind: u32, content: Bytes);

/// Text that the pass printed.
pub const REPORT: u32 = 0;
/// The changed module, as verified bitcode. It is left out if nothing changed.
pub const MODULE: u32 = 1;
/// Why the pass failed.
pub const ERROR: u32 = 2;
