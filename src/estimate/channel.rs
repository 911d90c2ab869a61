//! pimtool's end of the memory that it shares with the program. The program may write anything
//! there, so no value from it is trusted as an index.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::thread::futex;

use crate::format::memory_stream::{
    self as stream, Channel, LOG_ENTRIES, MAX_RESERVED_WORDS, PIECE_WORDS, RING_WORDS, RINGS,
};

/// A piece is longer only if the program has damaged its cursor.
const MAX_PIECE_WORDS: usize = PIECE_WORDS + 4 * MAX_RESERVED_WORDS;

/// The thread that writes a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub pid: u32,
    pub tid: u32,
}

impl Owner {
    pub fn folder(self) -> PathBuf {
        format!("/proc/{}/task/{}", self.pid, self.tid).into()
    }

    pub fn is_alive(self) -> bool {
        Path::exists(&self.folder())
    }
}

pub struct ChannelReader {
    file: File,
    mapping: MmapRaw,
}

impl ChannelReader {
    pub fn new() -> Result<Self> {
        let open = || -> std::io::Result<Self> {
            let file = File::from(memfd_create("pimcc-memory", MemfdFlags::CLOEXEC)?);
            file.set_len(size_of::<Channel>() as u64)?;
            let mapping = MmapRaw::map_raw(&file)?;
            Ok(Self { file, mapping })
        };
        let reader = open().context("cannot make the memory to share with the program")?;
        let channel = reader.channel();
        channel.magic.store(stream::MAGIC, SeqCst);
        channel.version.store(stream::VERSION, SeqCst);
        channel.reader.store(std::process::id(), SeqCst);
        Ok(reader)
    }

    #[allow(unsafe_code)]
    fn channel(&self) -> &Channel {
        // SAFETY: the mapping is aligned to a page, has a channel's size, and lives as long as
        // `self`. A channel holds only atomics, for which any bytes and any writer are valid.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    /// The path by which the program opens it. A launcher such as mpirun passes on no descriptor.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    fn entry(&self, number: u64) -> Option<(usize, u64)> {
        stream::parse_log_entry(self.channel().log[number as usize % LOG_ENTRIES].load(SeqCst))
    }

    /// Takes the log's next entry: a ring, and the position up to which it is written.
    pub fn take_entry(&self) -> Option<(usize, u64)> {
        let channel = self.channel();
        let number = channel.log_read.load(SeqCst);
        let entry = self.entry(number)?;
        channel.log[number as usize % LOG_ENTRIES].store(number / LOG_ENTRIES as u64 + 1, SeqCst);
        channel.log_read.store(number.wrapping_add(1), SeqCst);
        Some(entry)
    }

    /// The rings that the log's waiting entries name.
    pub fn waiting_rings(&self) -> impl Iterator<Item = usize> {
        let first = self.channel().log_read.load(SeqCst);
        (0..LOG_ENTRIES as u64)
            .map_while(move |later| Some(self.entry(first.wrapping_add(later))?.0))
    }

    pub fn owner(&self, ring: usize) -> Option<Owner> {
        let owner = self.channel().owners[ring].load(SeqCst);
        (owner != 0).then_some(Owner {
            pid: (owner >> 32) as u32,
            tid: owner as u32,
        })
    }

    /// Lets another thread have `ring`.
    pub fn free(&self, ring: usize) {
        self.channel().owners[ring].store(0, SeqCst);
    }

    pub fn written(&self, ring: usize) -> u64 {
        self.channel().rings[ring].cursor.position()
    }

    /// Whether the thread of `ring` is in a call of another file's function, and not waiting for pimtool.
    pub fn is_outside(&self, ring: usize) -> bool {
        let ring = &self.channel().rings[ring];
        ring.writer_sleeps.load(SeqCst) == 0 && ring.cursor.is_outside.load(SeqCst) == 1
    }

    /// Hands `visit` the unread words of `ring` up to position `end`.
    pub fn read(
        &self,
        ring: usize,
        end: u64,
        mut visit: impl FnMut(&[AtomicU64]) -> Result<()>,
    ) -> Result<()> {
        let ring = &self.channel().rings[ring];
        let mut at = ring.read.load(SeqCst);
        ensure!(
            end.saturating_sub(at) <= 2 * RING_WORDS as u64,
            "the program has overwritten the memory that it shares with pimtool"
        );
        while at < end {
            let rest = &ring.words[at as usize % RING_WORDS..];
            let piece = &rest[..rest.len().min((end - at) as usize).min(MAX_PIECE_WORDS)];
            visit(piece)?;
            at += piece.len() as u64;
            ring.read.store(at, SeqCst);
        }
        if ring.writer_sleeps.load(SeqCst) == 1 && at >= ring.awaited.load(SeqCst) {
            wake(&ring.writer_sleeps);
        }
        Ok(())
    }

    /// Sleeps until a thread needs to be read, or `time` has passed.
    pub fn nap(&self, time: Duration) {
        let channel = self.channel();
        channel.reader_sleeps.store(1, SeqCst);
        if self.waiting_rings().next().is_none() {
            // Any reason to wake is as good as another.
            _ = futex::wait(
                &channel.reader_sleeps,
                futex::Flags::empty(),
                1,
                time.try_into().ok().as_ref(),
            );
        }
        channel.reader_sleeps.store(0, SeqCst);
    }

    /// Lets the program run on without being read.
    pub fn close(&self) {
        self.channel().reader.store(0, SeqCst);
    }

    /// Fails if part of the program could not write its stream.
    pub fn check(&self) -> Result<()> {
        let channel = self.channel();
        ensure!(
            channel.lost_threads.load(SeqCst) == 0,
            "the program has more than {RINGS} threads at once, which is the most that can be followed"
        );
        match channel.other_version.load(SeqCst) {
            0 => Ok(()),
            version => bail!(
                "the program writes accesses in version {version}, and this pimtool reads {}: \
                 build it with the pimcc that came with this pimtool",
                stream::VERSION
            ),
        }
    }
}

impl Drop for ChannelReader {
    fn drop(&mut self) {
        self.close();
    }
}

fn wake(flag: &AtomicU32) {
    flag.store(0, SeqCst);
    // The sleeper wakes by itself before long.
    _ = futex::wake(flag, futex::Flags::empty(), 1);
}
