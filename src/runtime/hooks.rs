//! Calls the user's hooks for `--pim-marker=call`.

use core::arch::{global_asm, naked_asm};
use core::ffi::c_int;

unsafe extern "C" {
    safe fn pimcc_region_start(function: u64, block: u64);
    safe fn pimcc_region_end(function: u64, block: u64);
    safe fn __errno_location() -> *mut c_int;
}

global_asm!(
    ".section .tbss.in_hook, \"awT\", @nobits",
    ".type in_hook, @tls_object",
    "in_hook: .zero 1",
    ".size in_hook, 1",
);

/// The address of the thread's flag. This uses the general-dynamic model, which lets `dlopen` load
/// a library with any amount of thread-local data. Linkers shorten the code in programs.
#[unsafe(naked)]
extern "C" fn in_hook_flag() -> *mut bool {
    naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        ".byte 0x66; lea rdi, [rip + in_hook@TLSGD]",
        ".byte 0x66, 0x66, 0x48; call __tls_get_addr@PLT",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
    )
}

/// Calls a hook, unless one is running: a hook may use marked code, such as a C++ container.
/// `errno` is restored, since a hook may change it.
#[unsafe(no_mangle)]
extern "C" fn __pimcc1_hook(function: u64, block: u64, what: u64) {
    if if_carried!(__pimcc2_is_resolving: extern "C" fn() -> bool).is_some_and(|ask| ask()) {
        return;
    }
    // SAFETY: both places are this thread's own.
    unsafe {
        let in_hook = in_hook_flag();
        if in_hook.read_volatile() {
            return;
        }
        in_hook.write_volatile(true);
        let error = *__errno_location();
        let hook = if what & 1 == 0 {
            pimcc_region_start
        } else {
            pimcc_region_end
        };
        hook(function, block);
        *__errno_location() = error;
        in_hook.write_volatile(false);
    }
}
