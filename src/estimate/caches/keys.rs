//! The keys of the first level's short cuts.
//!
//! A key is a line's address as an access's word has it, plus a region's [`Salt`], less one unless
//! that region has written the line. So one subtraction tells whether an access may take the short cut.

use crate::estimate::tables::place;
use crate::format::memory_stream::{PAYLOAD_SHIFT, SIZE_SHIFT, WRITES};

pub const SHORT_CUTS: usize = 1 << 12;
/// The key of an address that no program can use.
pub const NO_KEY: u64 = 1 << 63;

/// Tells apart the short cuts of different regions. It lies between a word's line and its two lowest bits.
#[derive(Clone, Copy, Default)]
pub struct Salt(u32);

impl Salt {
    /// How many regions can be told apart.
    pub fn regions(line_shift: u32) -> usize {
        1 << (PAYLOAD_SHIFT + line_shift - 2)
    }

    #[inline(always)]
    pub fn new(region: u32) -> Self {
        Self(4 * region + 2)
    }
}

/// A line by its address in the program.
#[derive(Clone, Copy)]
pub struct LineKey {
    /// The line's bits of an access's word.
    bits: u64,
    /// Its place among the short cuts.
    pub index: usize,
}

impl LineKey {
    /// The line of the first byte of the plain access `word`.
    #[inline(always)]
    pub fn new(word: u64, line_shift: u32) -> Self {
        let shift = PAYLOAD_SHIFT + line_shift;
        Self {
            bits: word >> shift << shift,
            index: place::<SHORT_CUTS>((word >> shift) as u32),
        }
    }

    /// The key of a short cut for the region with `salt`.
    #[inline(always)]
    pub fn with(self, salt: Salt, is_written: bool) -> u64 {
        self.bits + u64::from(salt.0) + u64::from(is_written) - 1
    }

    /// A place for the line and the region together, in a table of `N` entries.
    #[inline(always)]
    pub fn visit<const N: usize>(self, salt: Salt) -> usize {
        (self.index ^ place::<N>(salt.0)) % N
    }

    /// Whether two keys with these different bits are of one line.
    #[inline(always)]
    pub fn is_same_line(differences: u64, line_shift: u32) -> bool {
        differences >> (PAYLOAD_SHIFT + line_shift) == 0
    }

    /// Whether they are of one line and one region.
    #[inline(always)]
    pub fn is_same_region(differences: u64) -> bool {
        differences < 4
    }
}

/// What exceeds a key by 0 or 1 if the plain access `word` may take that short cut. It has the line
/// of the last byte, so an access that crosses lines matches no key at the index of its first.
#[inline(always)]
pub fn wanted_key(word: u64, salt: Salt, line_shift: u32) -> u64 {
    at_last_byte(word) & (u64::MAX << (PAYLOAD_SHIFT + line_shift) | WRITES) | u64::from(salt.0)
}

/// Whether the plain access `word` ends in another line than it starts in.
#[inline(always)]
pub fn crosses_lines(word: u64, line_shift: u32) -> bool {
    !LineKey::is_same_line(at_last_byte(word) ^ word, line_shift)
}

/// The plain access `word` with the address of its last byte. Of its flags, only [`WRITES`] is kept.
#[inline(always)]
fn at_last_byte(word: u64) -> u64 {
    word.wrapping_add(u64::from(word as u8) << (PAYLOAD_SHIFT - SIZE_SHIFT))
}
