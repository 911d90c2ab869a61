//! The tags of a set-associative cache. A line keeps its slot while it is held, so that other
//! tables can be indexed by slot.

/// The tag of a slot that holds no line.
pub const EMPTY: u32 = u32::MAX;

const EVERY_NIBBLE: u64 = 0x1111_1111_1111_1111;

/// Tags alone. Each set is padded to 8 or 16 slots.
pub struct Tags {
    tags: Vec<[u32; 8]>,
    set_mask: u32,
    slots_shift: u32,
}

impl Tags {
    /// `sets` is a power of two, and `ways` at most 16.
    pub fn new(sets: u64, ways: u32) -> Self {
        let slots_shift = if ways > 8 { 4 } else { 3 };
        Self {
            tags: vec![[EMPTY; 8]; (sets as usize) << (slots_shift - 3)],
            set_mask: sets as u32 - 1,
            slots_shift,
        }
    }

    pub fn slots(&self) -> usize {
        8 * self.tags.len()
    }

    #[inline(always)]
    pub fn slots_per_set(&self) -> usize {
        1 << self.slots_shift
    }

    #[inline(always)]
    pub fn first_slot(&self, line: u32) -> usize {
        ((line & self.set_mask) as usize) << self.slots_shift
    }

    #[inline(always)]
    pub fn find(&self, line: u32) -> Option<usize> {
        let first = self.first_slot(line);
        let eight = |at: usize| matches(&self.tags[at / 8], line);
        let mut found = eight(first);
        if self.slots_shift > 3 {
            found |= eight(first + 8) << 16;
        }
        (found != 0).then(|| first + found.trailing_zeros() as usize / 2)
    }

    #[inline(always)]
    pub fn line(&self, slot: usize) -> u32 {
        self.tags[slot / 8][slot % 8]
    }

    /// Returns the line that was there.
    #[inline(always)]
    pub fn put(&mut self, slot: usize, line: u32) -> u32 {
        std::mem::replace(&mut self.tags[slot / 8][slot % 8], line)
    }
}

/// Two bits for each of eight tags, set where it equals `line`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code)]
fn matches(tags: &[u32; 8], line: u32) -> u32 {
    use std::arch::x86_64::*;
    // SAFETY: every x86-64 processor has SSE2, and the two loads cover just the eight tags.
    unsafe {
        let wanted = _mm_set1_epi32(line.cast_signed());
        let four = |at: usize| _mm_cmpeq_epi32(_mm_loadu_si128(tags[at..].as_ptr().cast()), wanted);
        _mm_movemask_epi8(_mm_packs_epi32(four(0), four(4))).cast_unsigned()
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn matches(tags: &[u32; 8], line: u32) -> u32 {
    (tags.iter().position(|&tag| tag == line)).map_or(0, |way| 3 << (2 * way))
}

/// A cache that replaces the least recently used line.
pub struct Sets {
    pub tags: Tags,
    /// For each set, its ways at four bits each, with the most recently used lowest.
    orders: Vec<u64>,
    oldest_shift: u32,
}

impl Sets {
    pub fn new(sets: u64, ways: u32) -> Self {
        Self {
            tags: Tags::new(sets, ways),
            orders: vec![0xfedc_ba98_7654_3210; sets as usize],
            oldest_shift: 4 * (ways - 1),
        }
    }

    /// The slot of `line`, which becomes the most recently used.
    #[inline(always)]
    pub fn use_line(&mut self, line: u32) -> Option<usize> {
        let slot = self.tags.find(line)?;
        let way = (slot - self.tags.first_slot(line)) as u64;
        let order = &mut self.orders[(line & self.tags.set_mask) as usize];
        let others = *order ^ (way * EVERY_NIBBLE);
        let zero_nibbles = others.wrapping_sub(EVERY_NIBBLE) & !others & (EVERY_NIBBLE << 3);
        let newer = (1u64 << (zero_nibbles.trailing_zeros() & 60)) - 1;
        *order = *order & !(newer << 4 | 15) | (*order & newer) << 4 | way;
        Some(slot)
    }

    /// Puts `line` in the place of its set's oldest. Returns the slot and the old line.
    #[inline(always)]
    pub fn replace(&mut self, line: u32) -> (usize, u32) {
        let order = &mut self.orders[(line & self.tags.set_mask) as usize];
        let way = *order >> self.oldest_shift & 15;
        *order = *order << 4 | way;
        let slot = self.tags.first_slot(line) + way as usize;
        (slot, self.tags.put(slot, line))
    }
}
