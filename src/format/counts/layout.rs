//! The chunks of a count profile. The run-time support shares this file, so it needs only `core`.

pub const MAGIC: u64 = u64::from_le_bytes(*b"PIMCCCNT");
pub const VERSION: u64 = 2;

/// The live counters of one thread.
pub const COUNTERS: u64 = 0;
/// The region of interest starts. If such a chunk has a table, it is a copy of the counters at that
/// moment.
pub const ROI_START: u64 = 1;
/// The same for its end.
pub const ROI_END: u64 = 2;

const PAGE_BYTES: usize = 4096;

/// The start of a chunk. Version 1 has only the first three words.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ChunkHeader {
    pub magic: u64,
    pub version: u64,
    pub table_bytes: u64,
    pub kind: u64,
    /// The `process` that loaded the code. A forked child keeps its parent's value, so the two are
    /// one *family*, and share a region of interest.
    pub family: u64,
    /// The process's id, mixed with its start time if that is known.
    pub process: u64,
    /// The address of the counters. With `process` and `created`, it tells which counters a copy
    /// was made of.
    pub address: u64,
    /// When the counters were made, in nanoseconds since 1970.
    pub created: u64,
    /// When the region of interest started or ended, in chunks of those kinds.
    pub event: u64,
}

impl ChunkHeader {
    pub const WORDS: usize = size_of::<Self>() / 8;

    /// The size of the header as it is stored.
    pub fn size(&self) -> usize {
        if self.version == 1 {
            24
        } else {
            size_of::<Self>()
        }
    }

    /// The size of the whole chunk, unless the header is absurd.
    pub fn chunk_size(&self) -> Option<usize> {
        let both = (self.table_bytes as usize).checked_mul(2)?;
        both.checked_add(self.size())?
            .checked_next_multiple_of(PAGE_BYTES)
    }

    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [
            magic,
            version,
            table_bytes,
            kind,
            family,
            process,
            address,
            created,
            event,
        ] = words;
        let start = Self {
            magic,
            version,
            table_bytes,
            ..Self::default()
        };
        if version == 1 {
            return start;
        }
        Self {
            kind,
            family,
            process,
            address,
            created,
            event,
            ..start
        }
    }
}
