//! Reuse as PIMProf defines it. Each line has the set of regions that have hit it. A write that
//! hits, or a miss of the last level, counts the set and starts another.

use rustc_hash::FxHashMap;

use super::first_level::boxed;

/// The most sets of several regions. Past it a set stops growing, so memory stays bounded.
const MAX_SETS: usize = 1 << 19;
const RECENT: usize = 1 << 12;
const SEVERAL: u32 = 1 << 31;

/// A set of regions: none, the number of one, or a place in [`SharerSets`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sharers(u32);

impl Sharers {
    pub const NONE: Self = Self(0);

    /// Region 0 stands for code that is not counted, so it makes the empty set.
    #[inline(always)]
    pub fn only(region: u32) -> Self {
        Self(region)
    }

    /// Its place in [`SharerSets`], if it has several regions.
    #[inline(always)]
    pub fn place(self) -> Option<usize> {
        self.0.checked_sub(SEVERAL).map(|place| place as usize)
    }
}

/// Every set of several regions that some line has had.
pub struct SharerSets {
    /// Each set is its first region, and then the others in rising order.
    sets: Vec<Box<[u32]>>,
    places: FxHashMap<Box<[u32]>, Sharers>,
    recent: Box<[(Sharers, u32, Sharers); RECENT]>,
    /// Whether some set could not grow.
    pub overflowed: bool,
}

impl Default for SharerSets {
    fn default() -> Self {
        Self {
            sets: Vec::new(),
            places: FxHashMap::default(),
            recent: boxed(Default::default()),
            overflowed: false,
        }
    }
}

impl SharerSets {
    #[inline(always)]
    pub fn with(&mut self, set: Sharers, region: u32) -> Sharers {
        let index = (set.0.wrapping_mul(0x9e37_79b1) >> 20 ^ region) as usize % RECENT;
        let (from, added, to) = self.recent[index];
        if (from, added) == (set, region) {
            return to;
        }
        self.recent[index] = (set, region, self.look_up(set, region));
        self.recent[index].2
    }

    #[cold]
    fn look_up(&mut self, set: Sharers, region: u32) -> Sharers {
        if set == Sharers::NONE {
            return Sharers::only(region);
        }
        let one = [set.0];
        let members = set.place().map_or(&one[..], |place| &self.sets[place]);
        if region == 0 || members.contains(&region) {
            return set;
        }
        let mut members = [members, &[region]].concat().into_boxed_slice();
        members[1..].sort_unstable();
        if let Some(&known) = self.places.get(&members) {
            return known;
        }
        if self.sets.len() == MAX_SETS {
            self.overflowed = true;
            return set;
        }
        let new = Sharers(SEVERAL + self.sets.len() as u32);
        self.sets.push(members.clone());
        self.places.insert(members, new);
        new
    }

    /// The regions of the set at `place`, with the first to use the line first.
    pub fn members(&self, place: usize) -> &[u32] {
        &self.sets[place]
    }
}

/// How often one core has counted each set: all sets of one or none first, and then the others by place.
#[derive(Default)]
pub struct SharerCounts(Vec<u64>);

impl SharerCounts {
    #[inline(always)]
    pub fn count(&mut self, set: Sharers) {
        let index = set.0.saturating_sub(SEVERAL - 1) as usize;
        if index >= self.0.len() {
            self.0.resize(index + 1, 0);
        }
        self.0[index] += 1;
    }

    /// The counts by place. A set of one region costs nothing wherever that runs, so it is left out.
    pub fn of_several(&self) -> &[u64] {
        self.0.get(1..).unwrap_or_default()
    }
}
