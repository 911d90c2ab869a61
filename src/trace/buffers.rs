//! The memory through which stubs hand events to the supervisor.
//!
//! One file is mapped into every traced process, and each thread's `%gs` points at a part of its
//! own. A part is an array of 32-byte entries. The first holds the cursor and a place to park rcx.
//! The others are events (rax, rbx, rcx, site), written from high offsets down. The cursor is the
//! offset for the next event, so it is 0 when there is no more room.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{MemfdFlags, memfd_create};

use super::check::Event;
use super::system::SharedWords;

pub const MAX_THREADS: usize = 8192;
pub const ENTRIES: usize = 1024;
const ENTRY_WORDS: usize = 4;
const ENTRY_BYTES: usize = 8 * ENTRY_WORDS;
pub const TOTAL_BYTES: u64 = (MAX_THREADS * ENTRIES * ENTRY_BYTES) as u64;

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
            free: (0..MAX_THREADS).rev().collect(),
        })
    }

    /// A name under which a traced process can open the file.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    /// An empty buffer with no room, unless all are in use.
    pub fn take(&mut self) -> Option<Buffer> {
        let mut buffer = Buffer {
            memory: self.memory.clone(),
            index: self.free.pop()?,
            unread: 0,
        };
        buffer.reset(0);
        Some(buffer)
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        self.free.push(buffer.index);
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
        self.unread = events.min(ENTRIES as u64 - 1) as usize;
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
                command: read(command),
                rbx: read(rbx),
                rcx: read(rcx),
                site: read(site) as u32,
            }
        })
    }

    pub fn parked_rcx(&self) -> u64 {
        self.entry(0)[1].load(Ordering::Relaxed)
    }

    /// The command of the event that a stopped thread was in the middle of writing.
    pub fn uncommitted_command(&self) -> u64 {
        self.entry(self.cursor())[0].load(Ordering::Relaxed)
    }

    fn cursor(&self) -> usize {
        (self.entry(0)[0].load(Ordering::Acquire) as usize / ENTRY_BYTES).min(ENTRIES - 1)
    }

    fn entry(&self, entry: usize) -> &[AtomicU64; ENTRY_WORDS] {
        &self.memory.words().as_chunks().0[self.index * ENTRIES + entry]
    }
}
