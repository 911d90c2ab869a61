//! The shared memory through which a memory build tells pimtool what it does. The run-time support
//! includes this file, so it uses only `core`.
//!
//! Each thread writes 64-bit words to a [`Ring`] of its own. From time to time, and before it
//! synchronises with other threads, it enters its position in one log. pimtool reads the rings in
//! the order of that log, so it sees a write before another thread's read that waited for it.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// The environment variable that holds the path of the [`Channel`].
pub const VARIABLE: &core::ffi::CStr = c"PIMCC_MEMORY_CHANNEL";
/// The first word of a channel. It stays the same in every version, as do the next two fields.
pub const MAGIC: u64 = u64::from_le_bytes(*b"PIMCCMEM");
/// The version of all in this file, and of the tags in `memory_tag.rs`.
pub const VERSION: u32 = 1;

/// The most threads that can be alive at once.
pub const RINGS: usize = 1024;
/// The size of a ring.
pub const RING_WORDS: usize = 1 << 17;
/// How much a thread writes between two entries in the log, unless it synchronises.
pub const PIECE_WORDS: usize = 1 << 13;
/// The most that marked code reserves at once.
pub const MAX_RESERVED_WORDS: usize = 256;
/// The size of the log.
pub const LOG_ENTRIES: usize = 1 << 14;

/// All that is shared.
#[repr(C)]
pub struct Channel {
    /// [`MAGIC`].
    pub magic: AtomicU64,
    /// pimtool's [`VERSION`].
    pub version: AtomicU32,
    /// Set by a program that has another version.
    pub other_version: AtomicU32,
    /// pimtool's process id, or 0 once it has stopped reading.
    pub reader: AtomicU32,
    /// A futex: 1 while pimtool sleeps.
    pub reader_sleeps: AtomicU32,
    /// How many threads found no free ring.
    pub lost_threads: AtomicU32,
    /// How many entries the log has had. It may lag by one, which any writer then mends.
    pub log_length: AtomicU64,
    /// How many of them pimtool has read.
    pub log_read: AtomicU64,
    /// Each place holds a [`log_entry`], or else the number of the lap in which it will be filled.
    pub log: [AtomicU64; LOG_ENTRIES],
    /// For each ring, its process id in the upper half and its thread id in the lower, or 0.
    pub owners: [AtomicU64; RINGS],
    /// The rings.
    pub rings: [Ring; RINGS],
}

/// The fields of a ring that marked code uses.
#[repr(C, align(128))]
pub struct Cursor {
    /// The lower half is where the next word goes, in bytes from the first. The upper half counts laps.
    pub next: AtomicU64,
    /// A reservation that would start here or later calls the support first.
    pub limit: AtomicU32,
    /// 1 from a call of another file's function until marked code runs again.
    pub is_outside: AtomicU32,
}

/// One thread's words.
#[repr(C, align(4096))]
pub struct Ring {
    /// Where the thread writes.
    pub cursor: Cursor,
    /// The words. No reservation wraps around the end.
    pub words: [AtomicU64; RING_WORDS],
    /// The position up to which pimtool has read.
    pub read: AtomicU64,
    /// The position that `read` must reach for the thread to be woken.
    pub awaited: AtomicU64,
    /// A futex: 1 while the thread sleeps.
    pub writer_sleeps: AtomicU32,
}

impl Cursor {
    /// How many words have ever been reserved.
    pub fn position(&self) -> u64 {
        let next = self.next.load(Ordering::Acquire);
        (next >> 32) * RING_WORDS as u64 + ((next as u32 / 8) as u64).min(RING_WORDS as u64)
    }
}

const IS_ENTRY: u64 = 1 << 63;

/// The entry which says that `ring` is written up to `position`.
#[allow(dead_code, reason = "only the run-time support writes entries")]
pub const fn log_entry(ring: usize, position: u64) -> u64 {
    IS_ENTRY | position << RINGS.ilog2() | ring as u64
}

/// The ring and the position, if `word` is an entry.
pub const fn parse_log_entry(word: u64) -> Option<(usize, u64)> {
    match word & IS_ENTRY {
        0 => None,
        _ => Some((word as usize % RINGS, (word ^ IS_ENTRY) >> RINGS.ilog2())),
    }
}

/// A word has an address or a number above this many bits, which say what it is.
pub const PAYLOAD_SHIFT: u32 = 16;
/// Clear in a plain access, and set in a step or an event.
const NOT_ACCESS: u64 = 2;
/// The low bits of a step, which ends a segment of code. Its payload is the address of the
/// function's replica, plus twice the segment's number, plus 1 if its branch's condition held.
pub const STEP: u64 = 2;
/// In a step: one bit for each of the segment's first eight `select`s. The back end may have made
/// branches of them.
pub const CHOICES: u64 = 0xff00;
const EVENT: u64 = 3;

/// In a plain access: it writes.
pub const WRITES: u64 = 1;
/// In a plain access: the six bits from here hold its size less one.
pub const SIZE_SHIFT: u32 = 2;
/// The largest plain access.
pub const MAX_ACCESS_BYTES: u64 = 64;
/// In a plain access: it reads before it writes.
pub const UPDATES: u64 = 1 << 8;
/// In a plain access: its address is neither a constant nor a fixed place in the frame.
pub const COMPUTED: u64 = 1 << 9;

/// Whether `word` is a plain access.
#[inline(always)]
pub const fn is_access(word: u64) -> bool {
    word & NOT_ACCESS == 0
}

/// Whether `word` is a step.
#[inline(always)]
pub const fn is_step(word: u64) -> bool {
    word & EVENT == STEP
}

/// Whether the plain access `word` reads, so that the core may have to wait for it.
#[inline(always)]
pub const fn reads(word: u64) -> bool {
    word & (WRITES | UPDATES) != WRITES
}

/// The size of a plain access, less one.
#[inline(always)]
pub const fn last_byte(word: u64) -> u64 {
    word >> SIZE_SHIFT & (MAX_ACCESS_BYTES - 1)
}

/// A word that is neither a plain access nor a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamEvent {
    /// Fills the end of a ring.
    Nothing,
    /// A region starts. The payload is its number, and the next word its function's id.
    RegionStart,
    /// A region ends. The payload is its [`region_check`].
    RegionEnd,
    /// The region of interest starts.
    RoiStart,
    /// The region of interest ends.
    RoiEnd,
    /// A thread first runs the code of the file that holds the payload's address. It waits until
    /// this has been read.
    Hello,
    /// Lanes of a vector are read at the payload's address. The next word is their size, or 0.
    ReadLanes,
    /// The same for a write.
    WriteLanes,
    /// The payload's address is read up to the size in the next word.
    ReadRange,
    /// As `memset`: the payload is the address, and the next word the size.
    WriteRange,
    /// As `memcpy`: the payload is the target, and the next words are the size and the source.
    CopyRange,
    /// The thread is about to wait for others or to let them go on.
    Synchronize,
    /// The thread is about to open an OpenMP parallel region.
    Parallel,
    /// The thread is about to ask OpenMP for its share of a loop.
    ShareLoop,
    /// The thread is about to wait for another thread or process to end.
    Join,
    /// OpenMP has dealt the thread a chunk of a loop. The payload is its [team](TEAM_NUMBER_SHIFT), or
    /// 0 if no chunk was left.
    Chunk,
    /// The thread starts an OpenMP task. The payload is its team, or 0 as the task ends.
    Task,
    /// The thread is about to wait for tasks.
    AwaitTasks,
    /// The thread starts work that its team does one at a time. The payload is the team, or 0 if
    /// another thread does that work.
    AloneStart,
    /// That work ends.
    AloneEnd,
}

/// A team is its size, and from this bit up the number of its first thread in the team around it.
pub const TEAM_NUMBER_SHIFT: u32 = 16;

impl StreamEvent {
    const ALL: [Self; 20] = [
        Self::Nothing,
        Self::RegionStart,
        Self::RegionEnd,
        Self::RoiStart,
        Self::RoiEnd,
        Self::Hello,
        Self::ReadLanes,
        Self::WriteLanes,
        Self::ReadRange,
        Self::WriteRange,
        Self::CopyRange,
        Self::Synchronize,
        Self::Parallel,
        Self::ShareLoop,
        Self::Join,
        Self::Chunk,
        Self::Task,
        Self::AwaitTasks,
        Self::AloneStart,
        Self::AloneEnd,
    ];

    /// The event's first word.
    #[inline(always)]
    pub const fn word(self, payload: u64) -> u64 {
        payload << PAYLOAD_SHIFT | (self as u64) << 2 | EVENT
    }

    /// Whether it tells how threads share work or wait for each other. Those come last in the list.
    pub const fn is_about_teams(self) -> bool {
        self as u8 >= Self::Synchronize as u8
    }

    /// The event that starts with `word`, which is not a plain access or a step.
    pub fn of(word: u64) -> Self {
        let event = Self::ALL.get(usize::from(word as u16 >> 2));
        event.copied().unwrap_or(Self::Nothing)
    }
}

/// What pairs a region's end with its start.
#[inline(always)]
pub const fn region_check(function: u64, block: u64) -> u64 {
    (function ^ block) & u64::MAX >> PAYLOAD_SHIFT
}
