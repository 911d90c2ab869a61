//! Finds library functions at run time, for the stand-ins that a link adds to a dynamic program.

use core::ffi::{c_char, c_int};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

const NEXT_DEFINITION: usize = usize::MAX;

unsafe extern "C" {
    fn dlsym(library: usize, name: *const c_char) -> usize;
    fn dlopen(name: *const c_char, flags: c_int) -> usize;
}

/// A stand-in's data: the real function's address once it is known, and its name.
#[repr(C)]
struct Slot {
    real: AtomicUsize,
    name: *const c_char,
}

// `dlsym` may change the upper halves of vector registers, which are not saved. That is safe here,
// since no function with a stand-in takes a vector.
saving_registers!(__pimcc2_bind => bind);

extern "C" fn bind(slot: &Slot) -> usize {
    // SAFETY: the name is a C string.
    let real = unsafe { dlsym(NEXT_DEFINITION, slot.name) };
    slot.real.store(real, Relaxed);
    real
}

/// `_Unwind_GetIPInfo` of an unwinder that came with a library from `dlopen`, or 0.
#[unsafe(no_mangle)]
extern "C" fn __pimcc2_late_unwinder() -> usize {
    const ONLY_IF_LOADED: c_int = 1 | 4;
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    if FOUND.load(Relaxed) == 0 {
        // SAFETY: the names are C strings. The handle is never closed, so the address lasts.
        let find = |name| unsafe {
            let library = Some(dlopen(name, ONLY_IF_LOADED)).filter(|&library| library != 0)?;
            Some(dlsym(library, c"_Unwind_GetIPInfo".as_ptr()))
        };
        let found = find(c"libgcc_s.so.1".as_ptr()).or_else(|| find(c"libunwind.so.1".as_ptr()));
        FOUND.store(found.unwrap_or(0), Relaxed);
    }
    FOUND.load(Relaxed)
}
