//! Gives each thread its own counters for `--pim-marker=count`. They are a shared mapping of the
//! profile, so they need no locks and survive `_exit`, `exec` and a crash.
//!
//! Marked code calls this between any two instructions, so only the constructor calls a library.

// The lint asks for a plain reference to the mutable static, which rustc forbids.
#![allow(clippy::deref_addrof)]

mod files;
#[path = "../../format/counts/layout.rs"]
mod layout;
mod profile;
mod run;

use core::arch::{asm, naked_asm};
use core::mem::offset_of;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicPtr};

use self::layout::{ChunkHeader, ROI_END, ROI_START};
use self::profile::ProcessProfile;
use crate::system::{self, MAP_FIXED, MAP_PRIVATE_ZEROS, MMAP, PAGE, READ_WRITE};

const BUCKET_BITS: u32 = 8;
const HASH_FACTOR: u32 = 0x1e37_79b1;

/// One thread's counters. The chunk is in the pages that follow this one.
#[repr(C)]
struct Counters {
    /// The thread pointer. A new thread that gets the pointer of an ended one takes over its
    /// counters.
    thread: usize,
    next: *const Counters,
    /// The distance from a region's place in the table to its counter.
    offset: usize,
    chunk: *mut [u8],
    is_published: AtomicBool,
}

static BUCKETS: [AtomicPtr<Counters>; 1 << BUCKET_BITS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; _];

/// Only the thread that starts the profile writes to it, and later a forked child, which has no
/// other thread.
static mut PROFILE: ProcessProfile = ProcessProfile::UNOPENED;
static IS_STARTED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    safe fn pthread_atfork(before: usize, in_parent: usize, in_child: extern "C" fn()) -> i32;
}

/// Gives the thread's offset in r11, and changes no other register but the flags.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __pimcc2_find_counters() {
    naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "imul eax, fs:[0], {factor}",
        "shr eax, {shift}",
        "lea r11, [rip + {buckets}]",
        "mov r11, [r11 + 8 * rax]",
        "mov rax, fs:[0]",
        "2: test r11, r11",
        "jz 4f",
        "cmp rax, [r11]",
        "jne 3f",
        "mov r11, [r11 + {offset}]",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_adjust_cfa_offset 8",
        "3: mov r11, [r11 + {next}]",
        "jmp 2b",
        "4: pop rax",
        ".cfi_adjust_cfa_offset -8",
        "jmp {attach}",
        ".cfi_endproc",
        factor = const HASH_FACTOR,
        shift = const 32 - BUCKET_BITS,
        buckets = sym BUCKETS,
        offset = const offset_of!(Counters, offset),
        next = const offset_of!(Counters, next),
        attach = sym __pimcc2_attach_counters,
    )
}

/// Stores the thread's offset in its thread-local word at r11, and changes only the flags.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __pimcc2_store_counters() {
    naked_asm!(
        ".cfi_startproc",
        "push r11",
        ".cfi_adjust_cfa_offset 8",
        "call {}",
        "xchg r11, [rsp]",
        "pop qword ptr fs:[r11]",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        sym __pimcc2_find_counters,
    )
}

saving_registers!(__pimcc2_attach_counters => attach);
saving_registers!(__pimcc2_count_roi_start => roi_start);
saving_registers!(__pimcc2_count_roi_end => roi_end);
constructor!(construct);

extern "C" fn construct() {
    start();
    __pimcc2_find_counters();
    pthread_atfork(0, 0, in_child);
}

extern "C" fn roi_start() {
    record(ROI_START);
}

extern "C" fn roi_end() {
    record(ROI_END);
}

fn record(event: u64) {
    start_if_possible();
    warn_unless(profile().and_then(|profile| profile.record(event)));
}

/// Makes this thread's counters, and gives their offset.
extern "C" fn attach() -> usize {
    let table = table();
    let header = ChunkHeader {
        table_bytes: table.len() as u64,
        ..ChunkHeader::default()
    };
    let size = header.chunk_size().unwrap_or(0);
    let Some(memory) = system::map_zeros(PAGE + size) else {
        files::report("pimcc: there is no memory left for a thread's counters\n");
        panic!();
    };
    let (place, thread) = (memory.cast::<Counters>(), thread_pointer());
    // SAFETY: the memory is new, and no other thread sees it before the exchange.
    let counters = unsafe {
        let chunk = NonNull::slice_from_raw_parts(memory.add(PAGE), size).as_ptr();
        let offset =
            (chunk.addr() + header.size() + table.len()).wrapping_sub(table.as_ptr().addr());
        place.write(Counters {
            thread,
            next: ptr::null(),
            offset,
            chunk,
            is_published: AtomicBool::new(false),
        });
        _ = bucket(thread).try_update(SeqCst, SeqCst, |first| {
            (*place.as_ptr()).next = first;
            Some(place.as_ptr())
        });
        place.as_ref()
    };
    start_if_possible();
    counters.publish();
    counters.offset
}

/// Marked code may run before the constructor, and without one under `-nostartfiles`. What runs
/// before there is an environment counts into private memory, which joins the file later.
fn start_if_possible() {
    let is_resolving =
        if_carried!(__pimcc2_is_resolving: extern "C" fn() -> bool).is_some_and(|ask| ask());
    if !is_resolving && run::has_environment() {
        start();
    }
}

fn start() {
    static IS_CLAIMED: AtomicBool = AtomicBool::new(false);
    if !IS_CLAIMED.swap(true, SeqCst) {
        // SAFETY: only one thread comes here, and none reads the profile before it has started.
        let _lock = unsafe { ProcessProfile::start(&mut *(&raw mut PROFILE)) };
        IS_STARTED.store(true, SeqCst);
        BUCKETS.iter().flat_map(chain).for_each(Counters::publish);
    }
}

fn profile() -> Option<&'static ProcessProfile> {
    // SAFETY: it does not change once it has started.
    IS_STARTED
        .load(SeqCst)
        .then(|| unsafe { &*(&raw const PROFILE) })
}

/// Runs in a forked child. The parent keeps the old counters. Live frames may hold their address,
/// so the child gets new ones at the same place.
extern "C" fn in_child() {
    let thread = thread_pointer();
    // SAFETY: the child has no other thread.
    let _lock = unsafe { ProcessProfile::enter_process(&mut *(&raw mut PROFILE), true) };
    let mut own = chain(bucket(thread)).filter(|counters| counters.thread == thread);
    let own = own
        .next()
        .map(|counters| ptr::from_ref(counters).cast_mut());
    BUCKETS
        .iter()
        .for_each(|bucket| bucket.store(ptr::null_mut(), SeqCst));
    if let Some(own) = own {
        // SAFETY: the pages are those of the chunk, and only this thread uses them.
        unsafe {
            let (chunk, flags) = ((*own).chunk, MAP_PRIVATE_ZEROS | MAP_FIXED);
            system::call(
                MMAP,
                [chunk.addr(), chunk.len(), READ_WRITE, flags, usize::MAX],
            );
            ((*own).next, (*own).is_published) = (ptr::null(), AtomicBool::new(false));
            bucket(thread).store(own, SeqCst);
            (*own).publish();
        }
    }
}

impl Counters {
    #[inline(never)]
    fn publish(&self) {
        if let Some(profile) = profile().filter(|_| !self.is_published.swap(true, SeqCst)) {
            // SAFETY: the chunk was made for this table.
            warn_unless(unsafe { profile.publish(self.chunk, table()) });
        }
    }
}

fn warn_unless(success: Option<()>) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if success.is_none() && !HAS_WARNED.swap(true, SeqCst) {
        files::report("pimcc: cannot write the counts; set PIMCC_PROFILE to a writable file\n");
    }
}

fn bucket(thread: usize) -> &'static AtomicPtr<Counters> {
    &BUCKETS[((thread as u32).wrapping_mul(HASH_FACTOR) >> (32 - BUCKET_BITS)) as usize]
}

fn chain(bucket: &AtomicPtr<Counters>) -> impl Iterator<Item = &'static Counters> {
    // SAFETY: a bucket holds only complete counters, which are never freed.
    let follow = |link: *const Counters| unsafe { link.as_ref() };
    core::iter::successors(follow(bucket.load(SeqCst)), move |it| follow(it.next))
}

fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word of a thread's control block points to itself.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly)) };
    pointer
}

/// The table of this program or library. A linker that drops all marked code drops it too.
fn table() -> &'static [u8] {
    match (
        weak!(__start_pimcc2_regions: NonNull<u8>),
        weak!(__stop_pimcc2_regions: NonNull<u8>),
    ) {
        // SAFETY: the linker puts these symbols around the section.
        (Some(start), Some(stop)) => unsafe {
            core::slice::from_raw_parts(start.as_ptr(), stop.addr().get() - start.addr().get())
        },
        _ => &[],
    }
}
