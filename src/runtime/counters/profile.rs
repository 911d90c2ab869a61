//! This process's part in the profile. `format/counts/` describes the file.

use core::slice;

use super::files::{Descriptor, Text};
use super::layout::{COUNTERS, ChunkHeader, MAGIC, VERSION};
use super::run::RunChoice;
use crate::system::{self, MAP_FIXED, MMAP, READ_WRITE, call};

/// No process id on Linux has more bits.
const PID_BITS: u32 = 22;

pub struct ProcessProfile {
    run: RunChoice,
    path: Text,
    family: u64,
    process: u64,
}

impl ProcessProfile {
    pub const UNOPENED: Self = Self {
        run: RunChoice::UNDECIDED,
        path: Text::EMPTY,
        family: 0,
        process: 0,
    };

    /// Decides on the file, and empties it if it is left from an earlier run.
    pub fn start(&mut self) -> Option<Descriptor> {
        let joins = self.run.decide(&mut self.path);
        let file = self.enter_process(joins);
        self.family = self.process;
        file
    }

    /// Goes on in a new process, which may have a file of its own. The result holds the file's lock.
    pub fn enter_process(&mut self, joins_run: bool) -> Option<Descriptor> {
        let start = start_time();
        self.process = start.unwrap_or(0) << PID_BITS ^ system::process_id() as u64;
        let is_own_file = self.run.write_path(&mut self.path);
        let file = Descriptor::for_appending(self.path.get())?;
        // Every mapping holds a shared lock, so the lock is free only when no process is counting.
        if (is_own_file || !joins_run) && file.try_lock_alone() {
            // This process may have counted before it called `exec`, and those counts must stay.
            // Ids are reused, so it takes the start time to tell.
            let is_own = |header: &ChunkHeader| {
                header.process == self.process && (joins_run || start.is_some())
            };
            if !headers(&file).any(|(_, header)| is_own(&header)) {
                file.truncate();
            }
        }
        file.lock_shared();
        Some(file)
    }

    fn open(&self) -> Option<Descriptor> {
        Descriptor::for_appending(self.path.get()).inspect(Descriptor::lock_shared)
    }

    fn header(&self) -> ChunkHeader {
        ChunkHeader {
            magic: MAGIC,
            version: VERSION,
            family: self.family,
            process: self.process,
            ..ChunkHeader::default()
        }
    }

    /// Makes the private memory of `chunk` a new chunk of the file, with the counts that it holds.
    ///
    /// # Safety
    /// `chunk` must be whole pages, as many as a chunk with this table has.
    pub unsafe fn publish(&self, chunk: *mut [u8], table: &[u8]) -> Option<()> {
        const MAP_SHARED: usize = 1;
        let address = chunk.expose_provenance();
        let header = ChunkHeader {
            table_bytes: table.len() as u64,
            address: address as u64,
            created: now(),
            ..self.header()
        };
        let file = self.open()?;
        // SAFETY: the caller vouches for the room, and the mapping has the same content.
        unsafe {
            chunk.cast::<ChunkHeader>().write(header);
            chunk
                .cast::<u8>()
                .add(header.size())
                .copy_from_nonoverlapping(table.as_ptr(), table.len());
            let offset = file.append(&*chunk)?;
            let flags = MAP_SHARED | MAP_FIXED;
            (call(
                MMAP,
                [address, chunk.len(), READ_WRITE, flags, file.0, offset],
            ) > 0)
                .then_some(())
        }
    }

    /// Notes an event of the region of interest, and copies the counters of every thread, library
    /// and living process of this family. Chunks that follow the note need no copy.
    pub fn record(&self, kind: u64) -> Option<()> {
        let (file, event) = (self.open()?, now());
        let note = ChunkHeader {
            kind,
            event,
            ..self.header()
        };
        let end = with_chunk(note.chunk_size()?, &|chunk| append_as(&file, chunk, note))?;
        for (offset, header) in headers(&file).take_while(|&(offset, _)| offset < end) {
            let pid = header.process as usize % (1 << PID_BITS);
            if header.kind == COUNTERS && header.family == self.family && !system::has_ended(pid) {
                with_chunk(header.chunk_size()?, &|chunk| {
                    (file.read_at(offset, chunk) == chunk.len()).then_some(())?;
                    append_as(
                        &file,
                        chunk,
                        ChunkHeader {
                            kind,
                            event,
                            ..header
                        },
                    )
                })?;
            }
        }
        Some(())
    }
}

fn append_as(file: &Descriptor, chunk: &mut [u8], header: ChunkHeader) -> Option<usize> {
    // SAFETY: a chunk is whole pages.
    unsafe { chunk.as_mut_ptr().cast::<ChunkHeader>().write(header) };
    file.append(chunk)
}

/// Calls `work` with zeroed pages, which are unmapped afterwards.
fn with_chunk(size: usize, work: &dyn Fn(&mut [u8]) -> Option<usize>) -> Option<usize> {
    const MUNMAP: usize = 11;
    let pages = system::map_zeros(size)?;
    // SAFETY: the pages are new, and are not used after they are unmapped.
    unsafe {
        let result = work(slice::from_raw_parts_mut(pages.as_ptr(), size));
        call(MUNMAP, [pages.addr().get(), size]);
        result
    }
}

/// The file's chunks, each with its offset.
fn headers(file: &Descriptor) -> impl Iterator<Item = (usize, ChunkHeader)> {
    let mut next = 0_usize;
    core::iter::from_fn(move || {
        let (offset, mut words) = (next, [0; ChunkHeader::WORDS]);
        file.read_at(offset, &mut words);
        let header = Some(ChunkHeader::from_words(words)).filter(|header| header.magic == MAGIC)?;
        next = offset.checked_add(header.chunk_size()?)?;
        Some((offset, header))
    })
}

fn now() -> u64 {
    const CLOCK_GETTIME: usize = 228;
    let mut time = [0_u64; 2];
    // SAFETY: the call writes two words.
    unsafe { call(CLOCK_GETTIME, [0, time.as_mut_ptr().expose_provenance()]) };
    time[0] * 1_000_000_000 + time[1]
}

/// When the process started, which `exec` does not change. It is the 20th field after the name.
fn start_time() -> Option<u64> {
    let mut status = [0; 512];
    Descriptor::for_reading(c"/proc/self/stat")?.read_at(0, &mut status);
    let fields = status.rsplit(|&byte| byte == b')').next()?;
    let digits = fields.split(|&byte| byte == b' ').nth(20)?;
    Some(
        digits
            .iter()
            .fold(0, |number, digit| number * 10 + u64::from(digit & 15)),
    )
}
