//! Takes one core's access through its levels of cache.

use std::mem::{replace, take};

use super::areas::ByLine;
use super::first_level::{FirstLevel, LineState};
use super::keys::{LineKey, Salt};
use super::middle_level::MiddleLevel;
use super::sets::{SET_SLOTS, Sets};
use super::sharers::{SharerCounts, SharerSets, Sharers};
use crate::estimate::tables::Wrapping;
use crate::format::machine::{CacheDesign, MAX_LEVELS};
use crate::format::memory_stream::reads;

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

    #[inline(always)]
    pub fn enter(&mut self, region: u32) {
        (self.region, self.salt) = (region, Salt::new(region));
    }
}

#[derive(Clone, Copy)]
pub struct LineRequest {
    /// The line's dense number.
    pub line: u32,
    pub key: LineKey,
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
    /// Whether any access missed the first level.
    pub has_missed: bool,
}

impl Traffic {
    /// Counts a line that came from `level`, which is not the first, and returns that level.
    #[inline(always)]
    pub fn count(&mut self, level: usize) -> usize {
        self.served[level] += 1;
        self.has_missed = true;
        level
    }

    /// Counts the wait for an access with these `flags`, whose outermost line came from `level`.
    #[inline(always)]
    pub fn count_wait(&mut self, flags: u64, level: usize) {
        if level > 0 {
            self.loads_served[level] += u32::from(reads(flags));
        }
    }
}

/// Where an access found its line.
#[derive(Clone, Copy)]
pub enum Found {
    AtLevel(usize),
    /// In no level, so that another line has left the last.
    Nowhere(Eviction),
}

/// The way in which an inner level holds a line, if it does.
#[derive(Clone, Copy, Default)]
struct InnerWay(u8);

impl InnerWay {
    const NONE: Self = Self(0);

    #[inline(always)]
    fn new(way: usize) -> Self {
        Self((way | SET_SLOTS) as u8)
    }

    #[inline(always)]
    fn get(self) -> Option<usize> {
        (self.0 != 0).then_some(usize::from(self.0) % SET_SLOTS)
    }
}

/// What one core knows of a line of its last level. So one search finds a line at every level.
#[derive(Clone, Copy, Default)]
struct Held {
    /// These two are out of date while the line is in the first level.
    sharers: Sharers,
    is_dirty: bool,
    first: InnerWay,
    middle: InnerWay,
}

impl Held {
    #[inline(always)]
    fn state(self) -> LineState {
        LineState {
            sharers: self.sharers,
            is_dirty: self.is_dirty,
        }
    }

    /// Whether there is more to do than to overwrite this, when its line leaves the last level.
    #[inline(always)]
    fn needs_giving_up(self) -> bool {
        (self.first.0 | self.middle.0 != 0) | self.sharers.are_several()
    }
}

/// All but the last level, and the core's own view of reuse.
pub struct CoreCaches {
    pub first: Box<FirstLevel>,
    /// It is used only if there are three levels.
    middle: MiddleLevel,
    /// Which last level it has.
    pub group: usize,
    /// The process that it last ran.
    pub process: u32,
    /// By set and way of the last level.
    held: Wrapping<[Held; SET_SLOTS]>,
    /// The sets of lines that have left the last level. Each is counted if its line comes back.
    departed: ByLine<Sharers>,
    pub counts: SharerCounts,
}

impl CoreCaches {
    pub fn new(designs: &[CacheDesign], line_bytes: u32, group: usize) -> Self {
        let middle = match designs {
            [_, middle, _] => MiddleLevel::new(middle.sets(line_bytes), middle.ways),
            _ => MiddleLevel::new(1, 1),
        };
        let last_sets = designs[designs.len() - 1].sets(line_bytes);
        Self {
            first: FirstLevel::new(designs[0].sets(line_bytes), designs[0].ways),
            middle,
            group,
            process: 0,
            held: Wrapping::new(last_sets as usize, Default::default()),
            departed: ByLine::default(),
            counts: SharerCounts::default(),
        }
    }

    /// Takes an access through the machine's `LEVELS`, of which `last` is the last.
    #[inline(always)]
    pub fn serve<const LEVELS: usize>(
        &mut self,
        last: &mut Sets,
        sharer_sets: &mut SharerSets,
        user: &User,
        request: LineRequest,
    ) -> Found {
        let LineRequest { line, key, writes } = request;
        let (number, set) = last.sets.at(line as usize);
        let Some(way) = set.way_of(line) else {
            let way = match LEVELS {
                1 => self.first.oldest(line),
                _ => set.recency.renew_oldest(last.oldest),
            };
            let (slot, victim) = (number * SET_SLOTS + way, replace(&mut set.tags[way], line));
            let held = self.held.at(number).1[way];
            let was_dirty = match held.needs_giving_up() {
                true => self.give_up(victim, slot),
                false => held.is_dirty,
            };
            self.count_return(line, user.region);
            let middle = self.fill_middle::<LEVELS>(line, slot);
            let state = LineState {
                sharers: Sharers::only(user.region),
                is_dirty: writes,
            };
            let first = self.fill_first(request, slot, user.salt, state, true);
            let held = &mut self.held.at(number).1[way];
            (held.first, held.middle) = (first, middle);
            return Found::Nowhere(Eviction {
                line: victim,
                slot,
                was_dirty,
            });
        };
        let (outer, held) = (number * SET_SLOTS + way, self.held.at(number).1[way]);
        if let Some(first) = held.first.get() {
            let slot = self.first.slot(line, first);
            self.first.rediscover(slot, key, user.salt);
            self.hit(sharer_sets, user, slot, key, writes);
            return Found::AtLevel(0);
        }
        let (level, middle) = if let Some(middle) = held.middle.get().filter(|_| LEVELS == 3) {
            self.middle.renew(line, middle);
            (1, held.middle)
        } else {
            set.recency.renew(way);
            (LEVELS.max(1) - 1, self.fill_middle::<LEVELS>(line, outer))
        };
        let state = self.after_hit(held.state(), sharer_sets, user, writes);
        let first = self.fill_first(request, outer, user.salt, state, false);
        let held = &mut self.held.at(number).1[way];
        (held.first, held.middle) = (first, middle);
        Found::AtLevel(level)
    }

    /// Takes a hit of `slot` of the first level. Calls between small functions make very many of
    /// these, in no order that the host could predict, so it avoids branches.
    #[inline(always)]
    pub fn hit(
        &mut self,
        sharer_sets: &mut SharerSets,
        user: &User,
        slot: usize,
        key: LineKey,
        writes: bool,
    ) {
        let state = self.after_hit(self.first.state(slot), sharer_sets, user, writes);
        self.first
            .renew(slot, key.index, key.with(user.salt, writes), state, false);
    }

    /// The state of a line after a hit. A write counts the set that the line had.
    #[inline(always)]
    fn after_hit(
        &mut self,
        state: LineState,
        sets: &mut SharerSets,
        user: &User,
        writes: bool,
    ) -> LineState {
        let (sharers, ended) = sets.after_hit(state.sharers, user.region, writes);
        self.counts.count(ended);
        LineState {
            sharers,
            is_dirty: state.is_dirty | writes,
        }
    }

    /// Counts the set that `line` had when it left the last level.
    #[inline(always)]
    fn count_return(&mut self, line: u32, region: u32) {
        if let Some(sharers) = self.departed.existing(line).map(take)
            && region != 0
        {
            self.counts.count(sharers.counter());
        }
    }

    /// The entry for slot `outer` of the last level, unless that is the slot of no line.
    #[inline(always)]
    fn held_in(&mut self, outer: usize) -> Option<&mut Held> {
        self.held.entries_mut().as_flattened_mut().get_mut(outer)
    }

    /// Brings `line`, which is in slot `outer` of the last level, into the middle one.
    #[inline(always)]
    fn fill_middle<const LEVELS: usize>(&mut self, line: u32, outer: usize) -> InnerWay {
        if LEVELS < 3 {
            return InnerWay::NONE;
        }
        let (way, replaced) = self.middle.fill(line, outer);
        if let Some(replaced) = self.held_in(replaced) {
            replaced.middle = InnerWay::NONE;
        }
        InnerWay::new(way)
    }

    /// The same for the first level. `is_new` says that the line comes from memory.
    #[inline(always)]
    fn fill_first(
        &mut self,
        request: LineRequest,
        outer: usize,
        salt: Salt,
        state: LineState,
        is_new: bool,
    ) -> InnerWay {
        let (LineRequest { line, key, writes }, first) = (request, &mut *self.first);
        let way = first.oldest(line);
        let slot = first.slot(line, way);
        let (replaced, its_state) = first.replace(slot, key, outer);
        first.renew(slot, key.index, key.with(salt, writes), state, is_new);
        if let Some(held) = self.held_in(replaced) {
            (held.sharers, held.is_dirty) = (its_state.sharers, its_state.is_dirty);
            held.first = InnerWay::NONE;
        }
        InnerWay::new(way)
    }

    /// `line` leaves slot `outer` of the last level, or another core writes it. Returns whether this
    /// core has changed it.
    #[inline(never)]
    pub fn give_up(&mut self, line: u32, outer: usize) -> bool {
        let held = self.held_in(outer).map(take).unwrap_or_default();
        let state = match held.first.get() {
            Some(way) => self.first.remove(self.first.slot(line, way)),
            None => held.state(),
        };
        if let Some(way) = held.middle.get() {
            self.middle.remove(line, way);
        }
        if state.sharers.are_several() {
            *self.departed.entry(line) = state.sharers;
        }
        state.is_dirty
    }

    /// Another core reads `line`, so this one's next write of it must be noticed. Returns whether
    /// this core has changed it.
    pub fn share(&mut self, line: u32, outer: usize) -> bool {
        let held = self.held_in(outer).copied().unwrap_or_default();
        let Some(way) = held.first.get() else {
            return held.is_dirty;
        };
        let slot = self.first.slot(line, way);
        self.first.drop_short_cut(slot);
        self.first.state(slot).is_dirty
    }

    pub fn forget_counts(&mut self) {
        self.first.forget_sharers();
        for held in self.held.entries_mut().as_flattened_mut() {
            held.sharers = Sharers::NONE;
        }
        (self.departed, self.counts) = Default::default();
    }
}
