//! C++ names, through LLVM's demangler, which reads every name that clang writes.
//!
//! That demangler has no limits of its own: back-references let a short symbol stand for
//! gigabytes, and it recurses once for each level of nesting. So it prints into a subclass of its
//! `OutputBuffer` that stops at a limit, and a long name gets a thread with a stack to match.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_uint, c_void};
use std::{ptr, slice, thread};

/// Names up to this length fit in what is left of any thread's stack.
const SHALLOW_LENGTH: usize = 1024;
const STACK_PER_BYTE: usize = 2048;

/// `llvm::ItaniumPartialDemangler`.
#[repr(C)]
struct Demangler([*mut c_void; 2]);

/// `llvm::itanium_demangle::OutputBuffer`, and then the fields of the subclass.
#[repr(C)]
struct Output {
    methods: &'static Methods,
    text: *mut c_char,
    length: usize,
    capacity: usize,
    pack_index: c_uint,
    pack_size: c_uint,
    template_state: [c_uint; 2],
    /// How many more nodes may be printed. At 0, the name counts as too long.
    steps_left: usize,
    max_length: usize,
}

/// The virtual functions of `OutputBuffer`.
#[repr(C)]
struct Methods {
    /// Never called: LLVM only borrows the buffer.
    destructors: [usize; 2],
    print_sides: [unsafe extern "C" fn(*mut Output, *const c_void); 2],
    edit_notices: [extern "C" fn(*mut Output, usize, usize); 2],
}

static METHODS: Methods = Methods {
    destructors: [0; 2],
    print_sides: [print_within_limits::<true>, print_within_limits::<false>],
    edit_notices: [ignore_edit; 2],
};

// The C API has no demangler. The mangled names make the linker check the parameters.
unsafe extern "C" {
    #[link_name = "_ZN4llvm23ItaniumPartialDemanglerC1Ev"]
    fn construct(demangler: *mut Demangler);
    #[link_name = "_ZN4llvm23ItaniumPartialDemanglerD1Ev"]
    fn destroy(demangler: *mut Demangler);
    #[link_name = "_ZN4llvm23ItaniumPartialDemangler15partialDemangleEPKc"]
    fn fails_to_parse(demangler: *mut Demangler, symbol: *const c_char) -> bool;
    #[link_name = "_ZNK4llvm23ItaniumPartialDemangler14finishDemangleEPv"]
    fn print(demangler: *const Demangler, output: *mut c_void) -> *mut c_char;
    #[link_name = "_ZNK4llvm23ItaniumPartialDemangler15getFunctionNameEPcPm"]
    fn function_name(demangler: *const Demangler, text: *mut c_char, n: *mut usize) -> *mut c_char;
    #[link_name = "_ZN4llvm16itanium_demangle12OutputBuffer9printLeftERKNS0_4NodeE"]
    fn print_left(output: *mut c_void, node: *const c_void);
    #[link_name = "_ZN4llvm16itanium_demangle12OutputBuffer10printRightERKNS0_4NodeE"]
    fn print_right(output: *mut c_void, node: *const c_void);
}

/// The demangled name, unless `symbol` is not a C++ name or the result is longer than `max_length`.
/// Without `has_signature`, a function's parameters and return type are left out.
pub(super) fn demangle(symbol: &str, has_signature: bool, max_length: usize) -> Option<String> {
    let terminated = CString::new(symbol).ok()?;
    let work = || run(&terminated, has_signature, max_length);
    if symbol.len() <= SHALLOW_LENGTH {
        return work();
    }
    let deep = thread::Builder::new().stack_size(symbol.len() * STACK_PER_BYTE);
    thread::scope(|scope| deep.spawn_scoped(scope, work).ok()?.join().ok()?)
}

fn run(symbol: &CStr, has_signature: bool, max_length: usize) -> Option<String> {
    let mut demangler = Demangler([ptr::null_mut(); 2]);
    let mut output = Output {
        methods: &METHODS,
        text: ptr::null_mut(),
        length: 0,
        capacity: 0,
        pack_index: c_uint::MAX,
        pack_size: c_uint::MAX,
        template_state: [0; 2],
        steps_left: 2 * max_length,
        max_length,
    };
    let mut name = None;
    // SAFETY: the two structs have the layouts of Demangle.h and Utility.h in LLVM 22, which is
    // linked statically. `symbol` outlives the demangler, and both texts come from malloc.
    unsafe {
        construct(&mut demangler);
        if !fails_to_parse(&mut demangler, symbol.as_ptr()) {
            print(&demangler, (&raw mut output).cast());
        }
        if output.steps_left > 0 && output.length <= max_length && !output.text.is_null() {
            // This prints without limits, but only a part of what has just been printed.
            let bare = match has_signature {
                true => ptr::null_mut(),
                false => function_name(&demangler, ptr::null_mut(), ptr::null_mut()),
            };
            let bytes = match bare.is_null() {
                true => slice::from_raw_parts(output.text.cast(), output.length - 1),
                false => CStr::from_ptr(bare).to_bytes(),
            };
            name = Some(String::from_utf8_lossy(bytes).into_owned());
            libc::free(bare.cast());
        }
        libc::free(output.text.cast());
        destroy(&mut demangler);
    }
    name
}

/// # Safety
/// `output` must be the one that [`run`] gave to LLVM, and `node` one of LLVM's.
unsafe extern "C" fn print_within_limits<const IS_LEFT: bool>(
    output: *mut Output,
    node: *const c_void,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if (*output).steps_left == 0 || (*output).length > (*output).max_length {
            (*output).steps_left = 0;
            return;
        }
        (*output).steps_left -= 1;
        (if IS_LEFT { print_left } else { print_right })(output.cast(), node);
    }
}

extern "C" fn ignore_edit(_: *mut Output, _: usize, _: usize) {}
