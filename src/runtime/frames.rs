//! Ends the regions of each frame that an exception drops. The unwinder calls a *personality*
//! routine for each frame, and every marked function names one from this piece.

use core::ffi::c_int;

use crate::unwinding::events::Change;
use crate::unwinding::sites::Sites;

const CLEANUP_PHASE: c_int = 2;
const FORCED: c_int = 8;
const INSTALL_CONTEXT: c_int = 7;
const CONTINUE_UNWIND: c_int = 8;

/// The unwinder's view of a frame.
type Context = usize;
type Personality = extern "C" fn(c_int, c_int, u64, usize, Context) -> c_int;

type Position = extern "C" fn(Context, &mut c_int) -> usize;

#[cold]
#[inline(never)]
fn position_by_other_means(frame: Context, was_interrupted: &mut c_int) -> Option<usize> {
    // A static link takes only a part of LLVM's libunwind.
    if let Some(ask) = weak!(_Unwind_GetIP: extern "C" fn(Context) -> usize) {
        return Some(ask(frame));
    }
    let find = if_carried!(__pimcc2_late_unwinder: extern "C" fn() -> Option<Position>)?;
    Some(find()?(frame, was_interrupted))
}

/// An address within the instruction at which the frame stands.
#[inline(always)]
fn position(frame: Context) -> Option<usize> {
    let mut was_interrupted = 0;
    let next = match weak!(_Unwind_GetIPInfo: Position) {
        Some(ask) => ask(frame, &mut was_interrupted),
        None => position_by_other_means(frame, &mut was_interrupted)?,
    };
    Some(next - usize::from(was_interrupted == 0))
}

/// Version 1 of the support calls this for every frame that it meets.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __pimcc1_change_frame(pc: usize, change: Change) {
    if let Some(site) = Sites::default().at(pc) {
        site.change(change);
    }
}

/// The personality of a function that has none of its own.
#[unsafe(no_mangle)]
extern "C" fn __pimcc2_personality(
    _: c_int,
    actions: c_int,
    _: u64,
    _: usize,
    frame: Context,
) -> c_int {
    if actions & (CLEANUP_PHASE | FORCED) == CLEANUP_PHASE {
        drop_frame(frame);
    }
    CONTINUE_UNWIND
}

#[inline(never)]
fn drop_frame(frame: Context) {
    if let Some(site) = position(frame).and_then(|pc| Sites::default().at(pc)) {
        site.change(Change::Drop);
    }
}

/// C code that was marked by version 1 looks for this name.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __pimcc1_personality() {
    core::arch::naked_asm!("endbr64", "jmp {}", sym __pimcc2_personality)
}

/// Stands in for `own`, the function's personality.
///
/// A forced unwind, as in `pthread_exit`, stops at C cleanup handlers without showing their frames.
/// So no region can be ended safely, and all stay open until the thread ends. A frame that runs a
/// destructor starts its function's region again, so that the destructor's markers match.
#[unsafe(no_mangle)]
extern "C" fn __pimcc2_wrap_personality(
    version: c_int,
    actions: c_int,
    class: u64,
    exception: usize,
    frame: Context,
    own: Personality,
) -> c_int {
    if actions & CLEANUP_PHASE == 0 {
        return own(version, actions, class, exception, frame);
    }
    // The personality moves the frame to its landing pad.
    let pc = position(frame);
    let verdict = own(version, actions, class, exception, frame);
    let change = match (actions & FORCED != 0, verdict == INSTALL_CONTEXT) {
        (false, false) => Change::Drop,
        (false, true) => Change::Land,
        (true, true) => Change::Reenter,
        (true, false) => return verdict,
    };
    if let Some(pc) = pc {
        __pimcc1_change_frame(pc, change);
    }
    verdict
}
