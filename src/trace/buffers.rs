//! The memory through which stubs hand events to the supervisor.
//!
//! One file is mapped into every traced process, and each thread's `%gs` points at a part of its
//! own. A part is an array of 32-byte entries. The first holds the cursor.
//! The others are events (rax, rbx, rcx, site), written from high offsets down. The cursor is the
//! offset for the next event, so it is 0 when there is no more room.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{MemfdFlags, memfd_create};

use super::marker::{Event, Simulator};
use super::system::SharedWords;

const BUFFERS: usize = 1024;
/// The buffer that threads share when the others are taken. It never has room, so those threads stop
/// at every marker.
const ALWAYS_FULL: usize = 0;
pub const ENTRIES: usize = 1024;
const ENTRY_WORDS: usize = 4;
const ENTRY_BYTES: usize = 8 * ENTRY_WORDS;
pub const TOTAL_BYTES: u64 = (BUFFERS * ENTRIES * ENTRY_BYTES) as u64;

/// Hands out the buffers.
pub struct Buffers {
    file: File,
    memory: Rc<SharedWords>,
    free: Vec<usize>,
}

impl Buffers {
    pub fn new() -> io::Result<Self> {
        let file = File::from(memfd_create("pimtool-trace", MemfdFlags::CLOEXEC)?);
        file.set_len(TOTAL_BYTES)?;
        Ok(Self {
            memory: Rc::new(SharedWords::map(&file)?),
            file,
            free: (ALWAYS_FULL + 1..BUFFERS).rev().collect(),
        })
    }

    /// A name under which a traced process can open the file.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    /// An empty buffer with no room.
    pub fn take(&mut self) -> Buffer {
        let mut buffer = Buffer {
            memory: self.memory.clone(),
            index: self.free.pop().unwrap_or(ALWAYS_FULL),
            unread: 0,
        };
        buffer.reset(0);
        buffer
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        self.free
            .extend(Some(buffer.index).filter(|&index| index != ALWAYS_FULL));
    }
}

/// One thread's buffer. The program could scribble on it, so nothing in it is trusted as an index.
pub struct Buffer {
    memory: Rc<SharedWords>,
    index: usize,
    /// The entry of the next event to read.
    unread: usize,
}

impl Buffer {
    /// Where the buffer is within the file.
    pub fn offset(&self) -> u64 {
        (self.index * ENTRIES * ENTRY_BYTES) as u64
    }

    /// Empties the buffer and makes room for at most `events`. The thread must be stopped outside any stub.
    pub fn reset(&mut self, events: u64) {
        let room = if self.index == ALWAYS_FULL {
            0
        } else {
            ENTRIES - 1
        };
        self.unread = events.min(room as u64) as usize;
        self.entry(0)[0].store((self.unread * ENTRY_BYTES) as u64, Ordering::Release);
    }

    /// The events not yet read. The thread may be running.
    pub fn drain(&mut self) -> impl Iterator<Item = Event> {
        let newest = self.cursor().min(self.unread);
        let oldest = std::mem::replace(&mut self.unread, newest);
        (newest + 1..oldest + 1).rev().map(|entry| {
            let [command, rbx, rcx, site] = self.entry(entry);
            let read = |word: &AtomicU64| word.load(Ordering::Relaxed);
            Event {
                simulator: Simulator::Sniper,
                command: read(command),
                arguments: [read(rbx), read(rcx)],
                site: read(site) as u32,
            }
        })
    }

    fn cursor(&self) -> usize {
        (self.entry(0)[0].load(Ordering::Acquire) as usize / ENTRY_BYTES).min(ENTRIES - 1)
    }

    fn entry(&self, entry: usize) -> &[AtomicU64; ENTRY_WORDS] {
        &self.memory.words().as_chunks().0[self.index * ENTRIES + entry]
    }
}
