//! Reuse as PIMProf defines it. Each line has the set of regions that have hit it. A write that
//! hits, or a miss of the last level, counts the set and starts another.

use rustc_hash::FxHashMap;

use crate::estimate::tables::{boxed, wide_place};

/// The most sets of several regions. Past it a set stops growing, so memory stays bounded.
const MAX_SETS: usize = 1 << 19;
const RECENT: usize = 1 << 14;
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

    #[inline(always)]
    pub fn are_several(self) -> bool {
        self.0 >= SEVERAL
    }

    /// Its place in [`SharerSets`], if it has several regions.
    fn place(self) -> Option<usize> {
        self.0.checked_sub(SEVERAL).map(|place| place as usize)
    }

    #[inline(always)]
    pub fn counter(self) -> Counter {
        Counter(self.0.saturating_sub(SEVERAL - 1))
    }
}

/// Where [`SharerCounts`] counts a set. All sets of one region or none share the first counter.
#[derive(Clone, Copy, Default)]
pub struct Counter(u32);

/// What a hit does to a line's set.
#[derive(Clone, Copy, Default)]
struct Transition {
    /// The set before the hit, and above it twice the region, plus 1 for a write.
    key: u64,
    to: Sharers,
    ended: Counter,
}

/// Every set of several regions that some line has had.
pub struct SharerSets {
    /// Each set is its first region, and then the others in rising order.
    sets: Vec<Box<[u32]>>,
    places: FxHashMap<Box<[u32]>, Sharers>,
    recent: Box<[Transition; RECENT]>,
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
    /// The set that follows `set` when `region` hits its line, and the set that this ends.
    #[inline(always)]
    pub fn after_hit(&mut self, set: Sharers, region: u32, writes: bool) -> (Sharers, Counter) {
        let key = u64::from(set.0) | (2 * u64::from(region) + u64::from(writes)) << 32;
        let index = wide_place::<RECENT>(key);
        if self.recent[index].key != key {
            self.work_out(index, key);
        }
        (self.recent[index].to, self.recent[index].ended)
    }

    #[cold]
    #[inline(never)]
    fn work_out(&mut self, index: usize, key: u64) {
        let (from, region, writes) = (Sharers(key as u32), (key >> 33) as u32, key >> 32 & 1 == 1);
        let joined = self.with(from, region);
        let (to, ended) = match writes && region != 0 {
            true => (Sharers::only(region), joined.counter()),
            false => (joined, Counter::default()),
        };
        self.recent[index] = Transition { key, to, ended };
    }

    fn with(&mut self, set: Sharers, region: u32) -> Sharers {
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

/// How often one core has counted each set.
#[derive(Default)]
pub struct SharerCounts(Vec<u64>);

impl SharerCounts {
    #[inline(always)]
    pub fn count(&mut self, Counter(index): Counter) {
        match self.0.get_mut(index as usize) {
            Some(count) => *count += 1,
            None => self.count_first(index as usize),
        }
    }

    #[cold]
    #[inline(never)]
    fn count_first(&mut self, index: usize) {
        self.0.resize(index, 0);
        self.0.push(1);
    }

    /// The counts by place. A set of one region costs nothing wherever that runs, so it is left out.
    pub fn of_several(&self) -> &[u64] {
        self.0.get(1..).unwrap_or_default()
    }
}
