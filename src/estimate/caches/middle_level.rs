//! The cache between the first and the last level. It has no tags: the last level holds all of its
//! lines, and knows the way of each.

use super::sets::{NOWHERE, OldestShift, Recency, SET_SLOTS};
use crate::estimate::tables::Wrapping;

#[derive(Clone, Copy)]
struct MiddleSet {
    recency: Recency,
    /// For each way, the slot of the last level that holds the same line.
    outer: [u32; SET_SLOTS],
}

pub struct MiddleLevel {
    sets: Wrapping<MiddleSet>,
    oldest: OldestShift,
}

impl MiddleLevel {
    pub fn new(sets: u64, ways: u32) -> Self {
        let empty = MiddleSet {
            recency: Recency::UNUSED,
            outer: [NOWHERE; SET_SLOTS],
        };
        Self {
            sets: Wrapping::new(sets as usize, empty),
            oldest: OldestShift::new(ways),
        }
    }

    /// Makes `line`, which is in `way`, the most recently used of its set.
    #[inline(always)]
    pub fn renew(&mut self, line: u32, way: usize) {
        self.sets.at(line as usize).1.recency.renew(way);
    }

    /// Takes in `line`, which is in slot `outer` of the last level. Returns its way, and the last
    /// level's slot of the line that it replaces.
    #[inline(always)]
    pub fn fill(&mut self, line: u32, outer: usize) -> (usize, usize) {
        let set = self.sets.at(line as usize).1;
        let way = set.recency.renew_oldest(self.oldest);
        let replaced = std::mem::replace(&mut set.outer[way], outer as u32);
        (way, replaced as usize)
    }

    pub fn remove(&mut self, line: u32, way: usize) {
        let set = self.sets.at(line as usize).1;
        set.outer[way] = NOWHERE;
        set.recency.free(way, self.oldest);
    }
}
