//! Lets an ifunc resolver call marked code. A resolver may run before libraries are bound, and in a
//! static program before the thread has any storage.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use crate::system::{self, PAGE};

const RESOLVING: u8 = 1;
const STARTED: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(0);

constructor!(start);

extern "C" fn start() {
    STATE.store(STARTED, Relaxed);
}

/// Whether marked code that runs now can only be a resolver's, so that no library may be called.
#[unsafe(no_mangle)]
extern "C" fn __pimcc2_is_resolving() -> bool {
    STATE.load(Relaxed) == RESOLVING
}

#[unsafe(no_mangle)]
extern "C" fn __pimcc2_enter_resolver() {
    if STATE
        .compare_exchange(0, RESOLVING, Relaxed, Relaxed)
        .is_ok()
    {
        lend_thread_storage();
    }
}

/// If the thread has no thread-local storage yet, gives it zeroed pages until the C library sets up
/// its own.
fn lend_thread_storage() -> Option<()> {
    const ARCH_PRCTL: usize = 158;
    const SET_FS: usize = 0x1002;
    const GET_FS: usize = 0x1003;
    const PT_TLS: u32 = 7;
    let mut pointer = usize::MAX;
    // SAFETY: the call writes one word.
    unsafe { system::call(ARCH_PRCTL, [GET_FS, &raw mut pointer as usize]) };
    if pointer != 0 {
        return None;
    }
    let storage = system::own_segments()?
        .iter()
        .find(|segment| segment.kind == PT_TLS);
    let size = storage
        .map_or(0, |it| it.size + it.alignment)
        .next_multiple_of(PAGE);
    // SAFETY: the variables lie below the thread pointer, and the word at it points to itself.
    unsafe {
        let pointer = system::map_zeros(size + PAGE)?.add(size).cast::<usize>();
        pointer.write(pointer.addr().get());
        system::call(ARCH_PRCTL, [SET_FS, pointer.addr().get()]);
    }
    Some(())
}
