//! Connects the threads of a memory build to `pimtool estimate`. Without it, their words go to
//! scrap. `format/memory_stream.rs` has the layout.
//!
//! Each file of a program has its own copy of this code. A thread's ring is found by its id, so
//! all copies share it.

#[allow(dead_code, reason = "pimtool uses the rest")]
#[path = "../format/memory_stream.rs"]
mod stream;

use core::ffi::{CStr, c_char};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use self::stream::{
    Channel, Cursor, LOG_ENTRIES, MAX_RESERVED_WORDS, PIECE_WORDS, RING_WORDS, Ring, StreamEvent,
};
use crate::system::{self, MAP_FIXED, MMAP, READ_WRITE, has_ended};

const OPEN: usize = 2;
const CLOSE: usize = 3;
const LSEEK: usize = 8;
const GETTID: usize = 186;
const FUTEX: usize = 202;

/// A signal handler may reserve between a check of the limit and its use, so there is room for two.
const SLACK_WORDS: usize = 2 * MAX_RESERVED_WORDS;
const NAP_NS: usize = 20_000_000;
/// How many naps a thread waits for a ring, when all are taken.
const NAPS_FOR_RING: u32 = 250;

/// The channel's address, or one of the two values below.
static CHANNEL: AtomicUsize = AtomicUsize::new(UNKNOWN);
const UNKNOWN: usize = 0;
const ABSENT: usize = 1;

/// Takes the place of a ring. Threads may share one, as nothing reads it.
#[repr(C)]
struct Scrap {
    cursor: Cursor,
    words: [AtomicU64; SCRAP_WORDS + SLACK_WORDS],
}

const SCRAP_WORDS: usize = 1024;
// SAFETY: zeros are valid atomics.
static SCRAPS: [Scrap; 64] = unsafe { core::mem::zeroed() };
static SCRAPS_TAKEN: AtomicUsize = AtomicUsize::new(0);

saving_registers!(__pimcc1_memory_refill => refill);
saving_registers!(__pimcc1_memory_event => announce);
constructor!(watch_forks);

/// Gives marked code a cursor with room, in place of `old`, which is 0 on a thread's first call.
extern "C" fn refill(old: usize) -> usize {
    let cursor = Writer::own().and_then(|writer| {
        if old != address(&writer.ring.cursor) {
            writer.say_hello()?;
        }
        writer.publish()?;
        writer.make_room()?;
        Some(&writer.ring.cursor)
    });
    address(cursor.unwrap_or_else(|| scrap(old)))
}

/// Writes an event that other threads must not overtake.
extern "C" fn announce(word: u64) -> usize {
    if let Some(writer) = Writer::own() {
        if matches!(
            StreamEvent::of(word),
            StreamEvent::RoiStart | StreamEvent::RoiEnd
        ) {
            writer.publish_others();
        }
        _ = writer.write(&[word]).and_then(|()| writer.publish());
    }
    0
}

/// Starts or ends a region for the support that follows exceptions and jumps.
#[unsafe(no_mangle)]
extern "C" fn __pimcc1_event_6(function: u64, block: u64, what: u64) {
    const ENDS: u64 = 1;
    const FORKED: u64 = 4;
    if what == FORKED {
        leave_parents_rings();
    } else if let Some(writer) = Writer::own() {
        _ = match what & ENDS {
            0 => writer.write(&[StreamEvent::RegionStart.word(block), function]),
            _ => {
                writer.write(&[StreamEvent::RegionEnd.word(stream::region_check(function, block))])
            }
        };
    }
}

extern "C" fn watch_forks() {
    type Handler = Option<extern "C" fn()>;
    let in_child: Handler = Some(leave_parents_rings);
    if channel().is_none() {
        return;
    }
    // glibc links `pthread_atfork` only into programs that name it outright.
    if let Some(register) =
        weak!(__register_atfork: extern "C" fn(Handler, Handler, Handler, Option<NonNull<u8>>))
    {
        register(None, None, in_child, weak!(__dso_handle: NonNull<u8>));
    } else if let Some(register) = weak!(pthread_atfork: extern "C" fn(Handler, Handler, Handler)) {
        register(None, None, in_child);
    }
}

/// Puts zeros in place of the rings, so that a child's next reservation finds no room.
extern "C" fn leave_parents_rings() {
    const UNRESERVED_ZEROS: usize = 0x4022;
    let old = CHANNEL.load(Relaxed);
    if old > ABSENT {
        let flags = UNRESERVED_ZEROS | MAP_FIXED;
        // SAFETY: this replaces only the channel, and zeros are a valid one.
        unsafe {
            system::call(
                MMAP,
                [old, size_of::<Channel>(), READ_WRITE, flags, usize::MAX],
            )
        };
        CHANNEL.store(UNKNOWN, Relaxed);
    }
}

fn address<T>(place: &T) -> usize {
    core::ptr::from_ref(place) as usize
}

fn scrap(old: usize) -> &'static Cursor {
    let index = old.wrapping_sub(address(&SCRAPS)) / size_of::<Scrap>();
    let scrap = (SCRAPS.get(index))
        .unwrap_or_else(|| &SCRAPS[SCRAPS_TAKEN.fetch_add(1, Relaxed) % SCRAPS.len()]);
    // Code that runs before there is an environment must ask again at once.
    let words = if CHANNEL.load(Relaxed) == UNKNOWN {
        1
    } else {
        SCRAP_WORDS
    };
    scrap.cursor.next.store(0, Relaxed);
    scrap.cursor.limit.store(8 * words as u32, Relaxed);
    &scrap.cursor
}

fn channel() -> Option<&'static Channel> {
    if CHANNEL.load(SeqCst) == UNKNOWN {
        let variables = weak!(environ: &'static Option<NonNull<*const c_char>>);
        let found = match variables {
            Some(variables) => channel_path((*variables)?).and_then(map),
            None => None,
        };
        _ = CHANNEL.compare_exchange(UNKNOWN, found.map_or(ABSENT, address), SeqCst, SeqCst);
    }
    let found = Some(CHANNEL.load(SeqCst)).filter(|&found| found > ABSENT)?;
    // SAFETY: it is a mapping of a channel's size that stays, and a channel holds only atomics.
    Some(unsafe { &*(found as *const Channel) })
}

fn channel_path(mut variables: NonNull<*const c_char>) -> Option<usize> {
    loop {
        // SAFETY: the environment is a list of C strings that ends with a null pointer.
        let entry = unsafe { CStr::from_ptr(NonNull::new(variables.read().cast_mut())?.as_ptr()) };
        if let Some([b'=', path @ ..]) = entry.to_bytes().strip_prefix(stream::VARIABLE.to_bytes())
        {
            return Some(path.as_ptr() as usize);
        }
        // SAFETY: this entry was not the last.
        variables = unsafe { variables.add(1) };
    }
}

/// On another host the path may name any file, so nothing is written until it proves a channel.
fn map(path: usize) -> Option<&'static Channel> {
    const READ_WRITE_NO_TERMINAL_CLOSE_ON_EXEC: usize = 0o2_000_402;
    const FROM_END: usize = 2;
    const SHARED: usize = 1;
    // SAFETY: `path` is a C string, and the mapping has a channel's size.
    let channel = unsafe {
        let file = system::call(OPEN, [path, READ_WRITE_NO_TERMINAL_CLOSE_ON_EXEC]);
        let (file, size) = (usize::try_from(file).ok()?, size_of::<Channel>());
        let mapping = (system::call(LSEEK, [file, 0, FROM_END]) >= size as isize)
            .then(|| system::call(MMAP, [0, size, READ_WRITE, SHARED, file]));
        system::call(CLOSE, [file]);
        &*(usize::try_from(mapping?).ok()? as *const Channel)
    };
    if channel.magic.load(SeqCst) != stream::MAGIC {
        return None;
    }
    if channel.version.load(SeqCst) != stream::VERSION {
        channel.other_version.store(stream::VERSION, SeqCst);
        return None;
    }
    Some(channel)
}

/// Sleeps for a moment, unless `flag` is or becomes something other than `value`.
fn nap(flag: &AtomicU32, value: u32) {
    let time = [0, NAP_NS];
    // SAFETY: both addresses are valid.
    unsafe { system::call(FUTEX, [address(flag), 0, value as usize, address(&time)]) };
}

/// The calling thread's end of the channel. A method gives `None` once pimtool is gone.
#[derive(Clone, Copy)]
struct Writer {
    channel: &'static Channel,
    ring: &'static Ring,
    index: usize,
}

impl Writer {
    fn own() -> Option<Self> {
        let channel = channel()?;
        // SAFETY: the call takes no arguments.
        let tid = unsafe { system::call(GETTID, []) };
        let own = (system::process_id() as u64) << 32 | tid as u64;
        let owners = || channel.owners.iter();
        if let Some(index) = owners().position(|owner| owner.load(Relaxed) == own) {
            return Self::at(channel, index);
        }
        for _ in 0..NAPS_FOR_RING {
            if let Some(index) =
                owners().position(|it| it.compare_exchange(0, own, SeqCst, SeqCst).is_ok())
            {
                let writer = Self::at(channel, index)?;
                return writer.say_hello().map(|()| writer);
            }
            if channel.lost_threads.load(Relaxed) > 0 {
                return None;
            }
            nap(&channel.lost_threads, 0);
        }
        channel.lost_threads.fetch_add(1, SeqCst);
        None
    }

    fn at(channel: &'static Channel, index: usize) -> Option<Self> {
        let ring = channel.rings.get(index)?;
        Some(Self {
            channel,
            ring,
            index,
        })
    }

    /// pimtool looks at the process while it waits here.
    fn say_hello(self) -> Option<()> {
        self.write(&[StreamEvent::Hello.word(refill as *const () as u64)])?;
        self.publish()?;
        self.wait_until_read(self.ring.cursor.position())
    }

    fn write(self, words: &[u64]) -> Option<()> {
        let cursor = &self.ring.cursor;
        if cursor.next.load(Relaxed) as u32 >= cursor.limit.load(Relaxed) {
            self.publish()?;
            self.make_room()?;
        }
        let first = cursor.next.fetch_add(8 * words.len() as u64, Relaxed) as u32 as usize / 8;
        for (place, &word) in self.ring.words.get(first..)?.iter().zip(words) {
            place.store(word, Relaxed);
        }
        Some(())
    }

    fn publish(self) -> Option<()> {
        let channel = self.channel;
        let entry = stream::log_entry(self.index, self.ring.cursor.position());
        loop {
            let length = channel.log_length.load(SeqCst);
            if length >= channel.log_read.load(SeqCst) + LOG_ENTRIES as u64 {
                self.wake_reader();
                nap(&channel.version, stream::VERSION);
                self.check_reader()?;
                continue;
            }
            let place = &channel.log[length as usize % LOG_ENTRIES];
            let lap = length / LOG_ENTRIES as u64;
            let is_entered = place.compare_exchange(lap, entry, SeqCst, SeqCst).is_ok();
            _ = channel
                .log_length
                .compare_exchange(length, length + 1, SeqCst, SeqCst);
            if is_entered {
                return Some(());
            }
        }
    }

    /// Enters the last words of the process's other threads, and of processes that have ended.
    fn publish_others(self) {
        let process =
            |index: usize| Some(self.channel.owners.get(index)?.load(SeqCst) as usize >> 32);
        for index in 0..stream::RINGS {
            let owner = process(index).filter(|&pid| pid != 0);
            if owner.is_some_and(|pid| owner == process(self.index) || has_ended(pid)) {
                Self::at(self.channel, index).and_then(Self::publish);
            }
        }
    }

    /// Lets the thread write another piece.
    fn make_room(self) -> Option<()> {
        const END: usize = RING_WORDS - SLACK_WORDS;
        const HALF: u64 = RING_WORDS as u64 / 2;
        let cursor = &self.ring.cursor;
        let next = cursor.next.load(Relaxed);
        let mut first = next as u32 as usize / 8;
        if first >= END {
            for place in self.ring.words.get(first..).unwrap_or_default() {
                place.store(StreamEvent::Nothing.word(0), Relaxed);
            }
            cursor.limit.store(0, Relaxed);
            cursor.next.store(((next >> 32) + 1) << 32, Release);
            first = 0;
        }
        let unread = cursor
            .position()
            .saturating_sub(self.ring.read.load(SeqCst));
        if unread > (RING_WORDS - PIECE_WORDS - SLACK_WORDS) as u64 {
            // Waking costs both sides much, so the thread waits for more room than it needs.
            self.wait_until_read(cursor.position() - HALF)?;
        } else if unread > HALF / 2 {
            self.wake_reader();
        }
        cursor
            .limit
            .store(8 * END.min(first + PIECE_WORDS) as u32, Relaxed);
        Some(())
    }

    fn wait_until_read(self, position: u64) -> Option<()> {
        let ring = self.ring;
        loop {
            ring.awaited.store(position, SeqCst);
            ring.writer_sleeps.store(1, SeqCst);
            if ring.read.load(SeqCst) >= position {
                ring.writer_sleeps.store(0, SeqCst);
                return Some(());
            }
            self.check_reader()?;
            self.wake_reader();
            nap(&ring.writer_sleeps, 1);
        }
    }

    fn wake_reader(self) {
        const WAKE: usize = 1;
        let flag = &self.channel.reader_sleeps;
        if flag.swap(0, SeqCst) == 1 {
            // SAFETY: the address is valid.
            unsafe { system::call(FUTEX, [address(flag), WAKE, 1]) };
        }
    }

    fn check_reader(self) -> Option<()> {
        let pid = self.channel.reader.load(SeqCst) as usize;
        if pid == 0 || has_ended(pid) {
            CHANNEL.store(ABSENT, SeqCst);
            return None;
        }
        Some(())
    }
}
