//! Numbers the regions of a run, and the switches between them.

use rustc_hash::FxHashMap;

use super::tables::{boxed, place};
use crate::format::ids::RegionId;

/// Stands for all code outside the region of interest.
pub const UNCOUNTED: u32 = 0;
/// What is charged when no region is open.
pub const OUTSIDE: u32 = 1;

const RECENT: usize = 1 << 12;

/// The start of one region inside another.
#[derive(Clone, Copy)]
pub struct Nesting {
    pub number: u32,
    pub outer: u32,
    pub inner: u32,
}

pub struct RegionNumbers {
    pub ids: Vec<RegionId>,
    pub nestings: Vec<Nesting>,
    numbers: FxHashMap<RegionId, u32>,
    by_ends: FxHashMap<(u32, RegionId), Nesting>,
    recent: Box<[(RegionId, Nesting); RECENT]>,
}

impl Default for RegionNumbers {
    fn default() -> Self {
        let none = Nesting {
            number: 0,
            outer: u32::MAX,
            inner: 0,
        };
        Self {
            ids: vec![RegionId::OUTSIDE; 2],
            nestings: Vec::new(),
            numbers: FxHashMap::from_iter([(RegionId::OUTSIDE, OUTSIDE)]),
            by_ends: FxHashMap::default(),
            recent: boxed((RegionId::OUTSIDE, none)),
        }
    }
}

impl RegionNumbers {
    #[inline(always)]
    pub fn nesting(&mut self, outer: u32, id: RegionId) -> Nesting {
        let key = (id.function.0 as u32).wrapping_add(id.block as u32) ^ outer << 12;
        let index = place::<RECENT>(key);
        let (known, nesting) = self.recent[index];
        if known == id && nesting.outer == outer {
            return nesting;
        }
        self.recent[index] = (id, self.look_up(outer, id));
        self.recent[index].1
    }

    #[cold]
    fn look_up(&mut self, outer: u32, id: RegionId) -> Nesting {
        *self.by_ends.entry((outer, id)).or_insert_with(|| {
            let inner = *self.numbers.entry(id).or_insert_with(|| {
                self.ids.push(id);
                self.ids.len() as u32 - 1
            });
            let nesting = Nesting {
                number: self.nestings.len() as u32,
                outer,
                inner,
            };
            self.nestings.push(nesting);
            nesting
        })
    }
}
