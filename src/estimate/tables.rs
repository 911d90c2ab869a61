//! Tables for the model's inner loops, where a check of each index would take a tenth of the time.

/// A table full of `value`. It is built on the heap, where zeros take no memory until they are used.
pub fn boxed<T: Clone, const N: usize>(value: T) -> Box<[T; N]> {
    (vec![value; N].try_into()).unwrap_or_else(|_| unreachable!("the lengths are the same"))
}

/// Spreads `key` over the places of a table of `N` entries. `N` is a power of two.
#[inline(always)]
pub fn place<const N: usize>(key: u32) -> usize {
    (key.wrapping_mul(0x9e37_79b1) >> (32 - N.ilog2())) as usize
}

/// The same for a key of 64 bits.
#[inline(always)]
pub fn wide_place<const N: usize>(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - N.ilog2())) as usize
}

/// A table whose size is a power of two, and which takes every index modulo that size.
pub struct Wrapping<T> {
    entries: Box<[T]>,
    mask: usize,
}

impl<T: Clone> Wrapping<T> {
    /// A table of at least `size` copies of `value`.
    pub fn new(size: usize, value: T) -> Self {
        let size = size.next_power_of_two();
        Self {
            entries: vec![value; size].into(),
            mask: size - 1,
        }
    }
}

impl<T> Wrapping<T> {
    /// The place of the entry that `index` leads to, and that entry.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn at(&mut self, index: usize) -> (usize, &mut T) {
        let place = index & self.mask;
        // SAFETY: the mask is one less than the number of entries, and neither ever changes.
        (place, unsafe { self.entries.get_unchecked_mut(place) })
    }

    pub fn entries(&self) -> &[T] {
        &self.entries
    }

    pub fn entries_mut(&mut self) -> &mut [T] {
        &mut self.entries
    }
}
