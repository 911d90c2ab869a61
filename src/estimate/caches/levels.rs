//! Takes one core's access through its levels of cache.

use std::hint::select_unpredictable;

use super::areas::{AREA_LINES, ByArea, Footprint};
use super::first_level::{FirstLevel, Salt};
use super::sets::{EMPTY, Sets};
use super::sharers::{SharerCounts, SharerSets, Sharers};
use crate::format::machine::{CacheDesign, MAX_LEVELS};

/// Who makes an access.
#[derive(Clone, Copy, Default)]
pub struct User {
    pub core: usize,
    pub region: u32,
    pub process: u32,
    pub salt: Salt,
}

impl User {
    #[inline(always)]
    pub fn new(core: usize, region: u32, process: u32) -> Self {
        Self {
            core,
            region,
            process,
            salt: Salt::new(region),
        }
    }
}

#[derive(Clone, Copy)]
pub struct LineRequest {
    /// The line's dense number, and its number in the program.
    pub line: u32,
    pub program_line: u64,
    pub writes: bool,
}

/// The line that left the last level to make room.
#[derive(Clone, Copy, Default)]
pub struct Eviction {
    pub line: u32,
    pub slot: usize,
    pub was_dirty: bool,
}

/// What some accesses did past the first level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Lines by the level that had them. The one after the last level is memory, or another core.
    pub served: [u64; MAX_LEVELS + 1],
    /// The same for plain loads, which the core waits for.
    pub loads_served: [u32; MAX_LEVELS + 1],
    pub dram_reads: u64,
    pub dram_writes: u64,
    /// Whether there was any.
    pub has_missed: bool,
}

/// The lines that one region has used.
pub struct RegionLines {
    pub footprint: Footprint,
    /// Its DRAM accesses at each controller.
    pub by_controller: Vec<u64>,
}

impl RegionLines {
    /// Counts a miss of the last level, which has `read` a line from DRAM unless another core had it.
    #[inline(always)]
    pub fn count_miss(&mut self, read: Option<u32>, eviction: Eviction, traffic: &mut Traffic) {
        traffic.dram_reads += u64::from(read.is_some());
        traffic.dram_writes += u64::from(eviction.was_dirty);
        let mask = self.by_controller.len() - 1;
        if mask > 0 {
            self.by_controller[read.unwrap_or(0) as usize & mask] += u64::from(read.is_some());
            self.by_controller[eviction.line as usize & mask] += u64::from(eviction.was_dirty);
        }
    }
}

pub struct LastLevel {
    pub sets: Sets,
    pub is_dirty: Vec<bool>,
    /// What the latest miss evicted.
    pub eviction: Eviction,
}

impl LastLevel {
    pub fn new(design: &CacheDesign, line_bytes: u32) -> Self {
        let sets = Sets::new(design.sets(line_bytes), design.ways);
        Self {
            is_dirty: vec![false; sets.tags.slots()],
            sets,
            eviction: Eviction::default(),
        }
    }
}

/// All but the last level, and the core's own view of reuse.
pub struct CoreCaches {
    pub first: FirstLevel,
    /// It is used only if there are three levels.
    middle: Sets,
    /// For each slot of `middle`, the last level's. A line that has left there is gone from here too.
    middle_outer: Vec<u32>,
    /// Which last level it has.
    pub group: usize,
    /// The process that it last ran.
    pub process: u32,
    /// By slot of the last level.
    sharers: Vec<Sharers>,
    /// The sets of lines that have left the last level. Each is counted if its line comes back.
    departed: ByArea<Sharers, AREA_LINES>,
    pub counts: SharerCounts,
}

impl CoreCaches {
    pub fn new(designs: &[CacheDesign], line_bytes: u32, group: usize, last: &LastLevel) -> Self {
        let middle = match designs {
            [_, middle, _] => Sets::new(middle.sets(line_bytes), middle.ways),
            _ => Sets::new(1, 1),
        };
        Self {
            first: FirstLevel::new(designs[0].sets(line_bytes), designs[0].ways),
            middle_outer: vec![0; middle.tags.slots()],
            middle,
            group,
            process: 0,
            sharers: vec![Sharers::NONE; last.is_dirty.len()],
            departed: ByArea::default(),
            counts: SharerCounts::default(),
        }
    }

    /// Returns the level that had the line, which is `LEVELS` for memory.
    #[inline(always)]
    pub fn serve<const LEVELS: usize>(
        &mut self,
        last: &mut LastLevel,
        sets: &mut SharerSets,
        user: &User,
        request: LineRequest,
    ) -> usize {
        let LineRequest { line, writes, .. } = request;
        let (level, slot) = if let Some(slot) = self.first.tags.find(line) {
            (0, slot)
        } else {
            let (level, outer) = self.fetch::<LEVELS>(last, line, user.region);
            let slot = if LEVELS == 1 {
                outer
            } else {
                self.first.oldest(line)
            };
            self.forget_if_unused(slot);
            self.first.fill(slot, line, outer);
            self.first.stamp(slot, level == LEVELS);
            if level == LEVELS {
                self.sharers[outer] = Sharers::only(user.region);
                last.is_dirty[outer] = writes;
                (self.first).add_short_cut(slot, request.program_line, user.salt, writes);
                return level;
            }
            (level, slot)
        };
        self.hit(last, sets, user, slot, request);
        level
    }

    /// Takes a hit of `slot` of the first level. Calls between small functions make very many of
    /// these, in no order that the host could predict, so it avoids branches.
    #[inline(always)]
    pub fn hit(
        &mut self,
        last: &mut LastLevel,
        sets: &mut SharerSets,
        user: &User,
        slot: usize,
        request: LineRequest,
    ) {
        let (outer, writes) = (self.first.outer(slot), request.writes);
        let sharers = &mut self.sharers[outer];
        let before = select_unpredictable(self.first.is_unused(slot), Sharers::NONE, *sharers);
        let after = sets.with(before, user.region);
        let restarts = writes & (user.region != 0);
        *sharers = select_unpredictable(restarts, Sharers::only(user.region), after);
        self.counts
            .count(select_unpredictable(restarts, after, Sharers::NONE));
        last.is_dirty[outer] |= writes;
        self.first.stamp(slot, false);
        (self.first).add_short_cut(slot, request.program_line, user.salt, writes);
    }

    /// Brings `line` into all but the first level. Returns the level that had it, and its slot in
    /// the last.
    #[inline(always)]
    fn fetch<const LEVELS: usize>(
        &mut self,
        last: &mut LastLevel,
        line: u32,
        region: u32,
    ) -> (usize, usize) {
        let mut middle_slot = 0;
        if LEVELS == 3 {
            if let Some(slot) = self.middle.use_line(line) {
                let outer = self.middle_outer[slot] as usize;
                if last.sets.tags.line(outer) == line {
                    return (1, outer);
                }
                middle_slot = slot;
            } else {
                middle_slot = self.middle.replace(line).0;
            }
        }
        let (level, outer) = match last.sets.use_line(line) {
            Some(outer) => (LEVELS - 1, outer),
            None => (LEVELS, self.miss::<LEVELS>(last, line, region)),
        };
        if LEVELS == 3 {
            self.middle_outer[middle_slot] = outer as u32;
        }
        (level, outer)
    }

    /// Brings `line` into the last level, and returns its slot.
    #[inline(always)]
    fn miss<const LEVELS: usize>(&mut self, last: &mut LastLevel, line: u32, region: u32) -> usize {
        if let Some(departed) = self.departed.existing(line) {
            let sharers = std::mem::take(departed);
            if region != 0 {
                self.counts.count(sharers);
            }
        }
        let (slot, victim) = if LEVELS == 1 {
            let slot = self.first.oldest(line);
            (slot, last.sets.tags.put(slot, line))
        } else {
            last.sets.replace(line)
        };
        last.eviction = Eviction {
            line: victim,
            slot,
            was_dirty: std::mem::take(&mut last.is_dirty[slot]),
        };
        self.give_up(victim, slot);
        slot
    }

    /// A miss joins no set. It enters its region anyway, so that the next hit has a short cut, and
    /// this takes that back if no hit came.
    #[inline(always)]
    fn forget_if_unused(&mut self, slot: usize) {
        if self.first.is_unused(slot) {
            self.sharers[self.first.outer(slot)] = Sharers::NONE;
        }
    }

    /// `line` leaves slot `outer` of the last level.
    #[inline(always)]
    pub fn give_up(&mut self, line: u32, outer: usize) {
        if line == EMPTY {
            return;
        }
        if let Some(slot) = self.first.tags.find(line) {
            self.forget_if_unused(slot);
            self.first.remove(slot);
        }
        let sharers = std::mem::take(&mut self.sharers[outer]);
        if sharers.place().is_some() {
            *self.departed.entry(line) = sharers;
        }
    }

    /// Another core writes `line`, which is in slot `outer` of this one's last level.
    pub fn invalidate(&mut self, line: u32, outer: usize) {
        self.give_up(line, outer);
        if let Some(slot) = self.middle.tags.find(line) {
            self.middle.tags.put(slot, EMPTY);
        }
    }

    pub fn forget_counts(&mut self) {
        self.first.drop_all_short_cuts();
        self.sharers.fill(Sharers::NONE);
        (self.departed, self.counts) = Default::default();
    }
}
