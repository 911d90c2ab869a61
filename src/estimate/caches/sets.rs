//! The parts of a set-associative cache. A line keeps its slot while it is held, so that other
//! tables can be indexed by slot.

use crate::estimate::tables::Wrapping;

/// The tag of a slot that holds no line.
pub const EMPTY: u32 = u32::MAX;

/// Every set has this many slots, of which it uses one for each of its ways.
pub const SET_SLOTS: usize = 16;

/// What an empty slot of an inner level has in place of a slot of the last level.
pub const NOWHERE: u32 = u32::MAX;

const EVERY_NIBBLE: u64 = 0x1111_1111_1111_1111;

/// The ways of one set, at four bits each, with the most recently used lowest.
#[derive(Clone, Copy)]
pub struct Recency(u64);

/// Where a [`Recency`] has the least recently used way, which depends on the number of ways.
#[derive(Clone, Copy)]
pub struct OldestShift(u32);

impl OldestShift {
    pub fn new(ways: u32) -> Self {
        Self(4 * (ways - 1))
    }
}

impl Recency {
    pub const UNUSED: Self = Self(0xfedc_ba98_7654_3210);

    /// The bits of the ways that were used after `way`.
    #[inline(always)]
    fn newer(self, way: usize) -> u64 {
        let others = self.0 ^ (way as u64 * EVERY_NIBBLE);
        let zero_nibbles = others.wrapping_sub(EVERY_NIBBLE) & !others & (EVERY_NIBBLE << 3);
        (zero_nibbles.wrapping_sub(1) & !zero_nibbles) >> 3
    }

    /// Makes `way` the most recently used.
    #[inline(always)]
    pub fn renew(&mut self, way: usize) {
        let newer = self.newer(way);
        self.0 = self.0 & !(newer << 4 | 15) | (self.0 & newer) << 4 | way as u64;
    }

    /// Makes the least recently used way the most recently used, and returns it.
    #[inline(always)]
    pub fn renew_oldest(&mut self, OldestShift(shift): OldestShift) -> usize {
        let way = self.0 >> shift & 15;
        self.0 = self.0 << 4 | way;
        way as usize
    }

    /// Makes `way` the next to be replaced.
    pub fn free(&mut self, way: usize, OldestShift(shift): OldestShift) {
        let newer = self.newer(way);
        let without = self.0 & newer | self.0 >> 4 & !newer;
        self.0 = without & !(15 << shift) | (way as u64) << shift;
    }
}

/// One set of a cache.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Set {
    pub tags: [u32; SET_SLOTS],
    pub recency: Recency,
}

impl Set {
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn way_of(&self, line: u32) -> Option<usize> {
        use std::arch::x86_64::*;
        // SAFETY: every x86-64 processor has SSE2, and the aligned loads cover just the tags.
        let found = unsafe {
            let (wanted, tags) = (_mm_set1_epi32(line.cast_signed()), &self.tags);
            let four = |at| _mm_cmpeq_epi32(_mm_load_si128(tags[at..].as_ptr().cast()), wanted);
            let eight = |at| _mm_packs_epi32(four(at), four(at + 4));
            _mm_movemask_epi8(_mm_packs_epi16(eight(0), eight(8))) as u16
        };
        (found != 0).then(|| found.trailing_zeros() as usize)
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn way_of(&self, line: u32) -> Option<usize> {
        self.tags.iter().position(|&tag| tag == line)
    }
}

/// A cache that replaces the least recently used line.
pub struct Sets {
    /// A line's number leads to its set.
    pub sets: Wrapping<Set>,
    pub oldest: OldestShift,
}

impl Sets {
    /// `sets` is a power of two, and `ways` at most [`SET_SLOTS`].
    pub fn new(sets: u64, ways: u32) -> Self {
        let empty = Set {
            tags: [EMPTY; SET_SLOTS],
            recency: Recency::UNUSED,
        };
        Self {
            sets: Wrapping::new(sets as usize, empty),
            oldest: OldestShift::new(ways),
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = u32> {
        let tags = self.sets.entries().iter().flat_map(|set| set.tags);
        tags.filter(|&line| line != EMPTY)
    }

    /// The slot of `line`.
    pub fn find(&mut self, line: u32) -> Option<usize> {
        let (number, set) = self.sets.at(line as usize);
        Some(number * SET_SLOTS + set.way_of(line)?)
    }

    /// Empties `slot`, and makes it the next of its set to be filled.
    pub fn free(&mut self, slot: usize) {
        let (set, way) = (self.sets.at(slot / SET_SLOTS).1, slot % SET_SLOTS);
        set.tags[way] = EMPTY;
        set.recency.free(way, self.oldest);
    }

    /// Brings `line` in, and returns whether it was there already.
    #[inline]
    pub fn access(&mut self, line: u32) -> bool {
        let set = self.sets.at(line as usize).1;
        let found = set.way_of(line);
        match found {
            Some(way) => set.recency.renew(way),
            None => set.tags[set.recency.renew_oldest(self.oldest)] = line,
        }
        found.is_some()
    }
}
