//! A first-level cache, built so that most hits cost one comparison.
//!
//! A table of short cuts remembers which region has used a line, and whether it has written it.
//! Another such access changes nothing but the line's age, so it needs no other part of the model.

use super::sets::{EMPTY, Tags};
use crate::format::memory_stream::{PAYLOAD_SHIFT, WRITES, last_byte};

const SHORT_CUTS: usize = 1 << 12;
const SALT_SHIFT: u32 = 45;
const MAX_SLOTS: usize = 1 << 16;

/// The clock's step. The bits of a stamp below it hold [`UNUSED`] and, in a search, the way.
const TICK: u64 = 32;
/// In a stamp: nothing has hit the line since it came from memory.
const UNUSED: u64 = 16;

/// Tells apart the short cuts of different regions. It lies above any line's number.
#[derive(Clone, Copy, Default)]
pub struct Salt(u64);

impl Salt {
    #[inline(always)]
    pub fn new(region: u32) -> Self {
        Self(u64::from(region) << SALT_SHIFT)
    }
}

pub struct FirstLevel {
    pub tags: Tags,
    /// For each slot, the slot of the last level that holds the same line.
    outer: Box<[u32; MAX_SLOTS]>,
    /// For each slot, when it was last used. A slot that only pads its set has the largest stamp.
    stamps: Box<[u64; MAX_SLOTS]>,
    clock: u64,
    /// The salt, the line's number in the program, and a last bit that is set once it is written.
    keys: Box<[u64; SHORT_CUTS]>,
    key_slots: Box<[u16; SHORT_CUTS]>,
    slot_keys: Box<[u16; MAX_SLOTS]>,
}

/// The part of a [`FirstLevel`] that short cuts use, with its clock where a register can hold it.
pub struct ShortCuts<'a> {
    keys: &'a [u64; SHORT_CUTS],
    key_slots: &'a [u16; SHORT_CUTS],
    stamps: &'a mut [u64; MAX_SLOTS],
    stored_clock: &'a mut u64,
    clock: u64,
}

impl ShortCuts<'_> {
    /// Takes the plain access `word`, if it has a short cut.
    #[inline(always)]
    pub fn take(&mut self, word: u64, salt: Salt, line_shift: u32) -> bool {
        let address = word >> PAYLOAD_SHIFT;
        let index = index(address >> line_shift);
        // An access that ends in the next line matches no key at this index.
        let written = key((address + last_byte(word)) >> line_shift, salt, true);
        if self.keys[index] ^ written > !word & WRITES {
            return false;
        }
        self.clock += TICK;
        self.stamps[usize::from(self.key_slots[index])] = self.clock;
        true
    }
}

impl Drop for ShortCuts<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.stored_clock = self.clock;
    }
}

#[inline(always)]
fn index(program_line: u64) -> usize {
    ((program_line as u32).wrapping_mul(0x9e37_79b1) >> (32 - SHORT_CUTS.ilog2())) as usize
}

#[inline(always)]
fn key(program_line: u64, salt: Salt, is_written: bool) -> u64 {
    2 * program_line + (salt.0 + u64::from(is_written))
}

const NO_KEY: u64 = u64::MAX;

pub fn boxed<T: Clone, const N: usize>(value: T) -> Box<[T; N]> {
    (vec![value; N].try_into()).unwrap_or_else(|_| unreachable!("the lengths are the same"))
}

impl FirstLevel {
    pub fn new(sets: u64, ways: u32) -> Self {
        let tags = Tags::new(sets, ways);
        let mut stamps = boxed(0);
        for set in stamps[..tags.slots()].chunks_mut(tags.slots_per_set()) {
            set[ways as usize..].fill(!(TICK - 1));
        }
        Self {
            outer: boxed(0),
            slot_keys: boxed(0),
            tags,
            stamps,
            clock: 0,
            keys: boxed(NO_KEY),
            key_slots: boxed(0),
        }
    }

    #[inline(always)]
    pub fn short_cuts(&mut self) -> ShortCuts<'_> {
        ShortCuts {
            keys: &self.keys,
            key_slots: &self.key_slots,
            stamps: &mut self.stamps,
            clock: self.clock,
            stored_clock: &mut self.clock,
        }
    }

    /// The least recently used slot of `line`'s set.
    #[inline(always)]
    pub fn oldest(&self, line: u32) -> usize {
        let first = self.tags.first_slot(line);
        let eight = |way: usize| {
            let stamps = &self.stamps.as_chunks::<8>().0[(first + way) % MAX_SLOTS / 8];
            let pair = |at: usize| {
                (stamps[at] + (way + at) as u64).min(stamps[at + 1] + (way + at + 1) as u64)
            };
            pair(0).min(pair(2)).min(pair(4).min(pair(6)))
        };
        let mut oldest = eight(0);
        if self.tags.slots_per_set() > 8 {
            oldest = oldest.min(eight(8));
        }
        first + oldest as usize % 16
    }

    /// Whether nothing has hit the line in `slot` since it came from memory.
    #[inline(always)]
    pub fn is_unused(&self, slot: usize) -> bool {
        self.stamps[slot % MAX_SLOTS] & UNUSED != 0
    }

    #[inline(always)]
    pub fn outer(&self, slot: usize) -> usize {
        self.outer[slot % MAX_SLOTS] as usize
    }

    #[inline(always)]
    pub fn fill(&mut self, slot: usize, line: u32, outer: usize) {
        self.drop_short_cut(slot);
        self.tags.put(slot, line);
        self.outer[slot % MAX_SLOTS] = outer as u32;
    }

    /// Makes `slot` the most recently used.
    #[inline(always)]
    pub fn stamp(&mut self, slot: usize, is_from_memory: bool) {
        self.clock += TICK;
        self.stamps[slot % MAX_SLOTS] = self.clock | (UNUSED * u64::from(is_from_memory));
    }

    #[inline(always)]
    pub fn add_short_cut(&mut self, slot: usize, program_line: u64, salt: Salt, is_written: bool) {
        let index = index(program_line);
        self.keys[index] = key(program_line, salt, is_written);
        self.key_slots[index] = slot as u16;
        self.slot_keys[slot % MAX_SLOTS] = index as u16;
    }

    /// The slot of a line that has a short cut for any region.
    #[inline(always)]
    pub fn known_slot(&self, program_line: u64) -> Option<usize> {
        let index = index(program_line);
        (self.keys[index] % (1 << SALT_SHIFT) / 2 == program_line)
            .then(|| usize::from(self.key_slots[index]))
    }

    #[inline(always)]
    pub fn drop_short_cut(&mut self, slot: usize) {
        let index = usize::from(self.slot_keys[slot % MAX_SLOTS]) % SHORT_CUTS;
        // The place may have gone to another line since, which then just takes the long way once.
        self.keys[index] = NO_KEY;
    }

    pub fn drop_all_short_cuts(&mut self) {
        self.keys.fill(NO_KEY);
    }

    pub fn remove(&mut self, slot: usize) {
        self.drop_short_cut(slot);
        self.tags.put(slot, EMPTY);
        self.stamps[slot] = 0;
    }
}
