//! Keeps regions balanced through `longjmp`, `swapcontext` and `fork`, which tell the frames nothing.
//!
//! A stand-in for such a function puts the real one's address into r11, and a version into eax, and
//! jumps to a wrapper here. A call may pass several wrappers, as each library has its own. The first
//! leaves a frame with a note that says so, at which the others stop.

mod walk;

use core::arch::{asm, naked_asm};
use core::ffi::c_int;

use self::walk::{Walk, is_readable};
use crate::system;
use crate::unwinding::events::{self, Change};
use crate::unwinding::layout::{OP_LIT0, Protocol, REGISTER, TAG_FORKING, TAG_SETTLED};
use crate::unwinding::sites::{FrameSite, Sites};

/// What a wrapper keeps on the stack.
#[repr(C)]
struct Call {
    arguments: [usize; 4],
    real: usize,
    /// The wrapper handles only frames whose notes have at least this version. It is 2 if other
    /// files may call the stand-in, since a file with version 1 of the support has already handled
    /// its own frames, and has left no note to say so.
    oldest_version: usize,
    bp: usize,
    return_address: usize,
}

impl Call {
    #[inline(always)]
    fn walk(&self) -> Walk {
        // SAFETY: the wrapper built the rest just below its return address.
        unsafe {
            Walk::from_caller(
                (&raw const self.return_address).expose_provenance(),
                self.bp,
            )
        }
    }

    #[inline(always)]
    fn change(&self, site: &FrameSite, change: Change) {
        if usize::from(site.version) >= self.oldest_version {
            site.change(change);
        }
    }
}

/// Defines a wrapper that calls `$before(call)`, the real function, and `$after(call)`. The result
/// of `$before` takes the place of the first argument.
macro_rules! wrapper {
    ($name:ident, $tag:ident, $before:path, $after:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                ".irp register,rbp,rax,r11,rcx,rdx,rsi,rdi",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "mov rdi, rsp",
                "call {before}",
                "mov rdi, [rsp]; mov [rsp], rax; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]",
                ".cfi_escape 0x16, {register}, 1, {tag}, 0xc0 + {register}",
                "call [rsp + 32]",
                "mov [rsp + 32], rax",
                "mov rdi, rsp",
                "call {after}",
                "mov rax, [rsp + 32]",
                "add rsp, 56",
                ".cfi_adjust_cfa_offset -56",
                "ret",
                ".cfi_endproc",
                before = sym $before,
                after = sym $after,
                register = const REGISTER,
                tag = const OP_LIT0 + $tag as u8,
            )
        }
    };
}

wrapper!(__pimcc2_longjmp, TAG_SETTLED, before_longjmp, nothing);
wrapper!(__pimcc2_switch, TAG_SETTLED, suspend, resume);
wrapper!(__pimcc2_fork, TAG_FORKING, process_id, after_fork);
wrapper!(__pimcc2_daemon, TAG_FORKING, process_id, after_daemon);

/// Defines an entry that calls `$function(call)` with no real function to follow.
macro_rules! entry {
    ($name:ident => $function:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "push rbp; push 1; sub rsp, 32; push rdi",
                ".cfi_adjust_cfa_offset 56",
                "mov rdi, rsp",
                "call {}",
                "add rsp, 56",
                ".cfi_adjust_cfa_offset -56",
                "ret",
                ".cfi_endproc",
                sym $function,
            )
        }
    };
}

entry!(__pimcc2_before_builtin_longjmp => before_builtin_longjmp);
entry!(__pimcc2_suspend => suspend);
entry!(__pimcc2_resume => resume);
entry!(__pimcc2_after_vfork => after_vfork);

/// Version 1's stand-ins pass the real function in rdx.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __pimcc1_wrap_longjmp() {
    naked_asm!("mov r11, rdx", "mov eax, 1", "jmp {}", sym __pimcc2_longjmp)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __pimcc1_wrap_switch() {
    naked_asm!("mov r11, rdx", "mov eax, 1", "jmp {}", sym __pimcc2_switch)
}

/// Starts the caller's regions again if `setjmp` has returned for the second time.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __pimcc2_after_setjmp() {
    naked_asm!(".cfi_startproc", "test edi, edi", "mov rdi, [rsp]", "jnz {}", "ret", ".cfi_endproc", sym restart)
}

extern "C" fn restart(return_address: usize) {
    if let Some(site) = Sites::default().at(return_address - 1) {
        site.change(Change::Restart);
    }
}

extern "C" fn nothing() {}

extern "C" fn before_longjmp(call: &Call) {
    // The seventh word of a jump buffer is the stack pointer, which only glibc scrambles. A program
    // with a `longjmp` of its own may have no such word, and no threads.
    let word = call.arguments[0].wrapping_add(48);
    let is_glibc = weak!(__libc_stack_end: &u8).is_some();
    if !is_glibc && !is_readable(word.wrapping_add(7)) {
        return;
    }
    // SAFETY: the word is readable.
    let saved = unsafe { (word as *const usize).read_unaligned() };
    if !is_glibc {
        return drop_frames(call, saved);
    }
    let secret: usize;
    // SAFETY: this reads the thread's control block.
    unsafe { asm!("mov {}, fs:[0x30]", out(reg) secret, options(nostack, readonly)) };
    drop_frames(call, saved.rotate_right(17) ^ secret);
}

extern "C" fn before_builtin_longjmp(call: &Call) {
    // SAFETY: the third word of such a buffer is the stack pointer.
    drop_frames(call, unsafe { *(call.arguments[0] as *const usize).add(2) });
}

/// Ends the regions of all frames up to the one that holds the address `target`.
#[inline(never)]
fn drop_frames(call: &Call, target: usize) {
    let mut walk = call.walk();
    loop {
        walk.drop_ordinary_frames(target);
        let Some((site, extent)) = walk.next_frame() else {
            return;
        };
        if extent.contains(&target) {
            return call.change(site, Change::Land);
        }
        call.change(site, Change::Drop);
    }
}

extern "C" fn suspend(call: &Call) {
    let mut walk = call.walk();
    while let Some(site) = walk.next_site() {
        call.change(site, Change::Suspend);
    }
}

extern "C" fn resume(call: &Call) {
    outermost_first(call.walk(), usize::MAX, &|site| {
        call.change(site, Change::Resume)
    });
}

extern "C" fn process_id() -> usize {
    system::process_id()
}

extern "C" fn after_fork(call: &Call) {
    if call.arguments[0] != process_id() {
        events::disown_roi();
        start_child(call);
    }
}

/// The parent is gone, so the region of interest is the child's to end.
extern "C" fn after_daemon(call: &Call) {
    if call.arguments[0] != process_id() {
        start_child(call);
    }
}

extern "C" fn after_vfork(call: &Call) {
    if call.arguments[0] as c_int == 0 {
        start_child(call);
    }
}

/// Starts the open regions again, since a simulator gives a forked child an empty stack. Hooks get
/// no events, since they have a copy of the parent's memory.
fn start_child(call: &Call) {
    if !call.walk().reaches_fork_wrapper() {
        events::announce_child();
        outermost_first(call.walk(), usize::MAX, &|site| {
            if site.protocol != Protocol::Hooks {
                site.change(Change::Resume);
            }
        });
    }
}

/// Visits the next `most` frames in reverse. Many frames are visited in two halves, recursively, so
/// that this uses little stack.
fn outermost_first(walk: Walk, most: usize, visit: &dyn Fn(&FrameSite)) {
    let (mut ahead, mut sites, mut count) = (walk.clone(), [None; 24], 0);
    while count < most
        && let Some(site) = ahead.next_site()
    {
        if let Some(slot) = sites.get_mut(count) {
            *slot = Some(site);
        }
        count += 1;
    }
    if let Some(all) = sites.get(..count) {
        return all.iter().rev().flatten().for_each(|site| visit(site));
    }
    ahead = walk.clone();
    for _ in 0..count / 2 {
        ahead.next_site();
    }
    outermost_first(ahead, count - count / 2, visit);
    outermost_first(walk, count / 2, visit);
}
