//! A first-level cache, built so that most hits cost one comparison.
//!
//! A table of short cuts remembers which region has used a line, and whether it has written it.
//! Another such access changes nothing but the line's age, so it needs no other part of the model.
//! A line with no short cut is found through the last level, which knows the way of each.

use std::hint::select_unpredictable;

use super::keys::{LineKey, NO_KEY, SHORT_CUTS, Salt, wanted_key};
use super::sets::{NOWHERE, SET_SLOTS};
use super::sharers::Sharers;
use crate::format::machine::MAX_FIRST_LEVEL_SETS;

const MAX_SLOTS: usize = MAX_FIRST_LEVEL_SETS as usize * SET_SLOTS;
const VISITS: usize = 1 << 13;

/// The clock's step. The bits of a stamp below it hold [`UNUSED`] and, in a search, the way.
const TICK: u64 = 32;
/// In a stamp: nothing has hit the line since it came from memory.
const UNUSED: u64 = 16;

/// What accesses change about a line. While it is in the first level, that has the true copy.
#[derive(Clone, Copy, Default)]
pub struct LineState {
    pub sharers: Sharers,
    pub is_dirty: bool,
}

/// The line in a slot.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Resident {
    state: LineState,
    /// The slot of the last level that holds it too.
    outer: u32,
    /// The index of its key.
    short_cut: u32,
}

/// Its tables have fixed sizes, so that one register leads to them all.
#[repr(C, align(64))]
pub struct FirstLevel {
    keys: [u64; SHORT_CUTS],
    key_slots: [u16; SHORT_CUTS],
    /// The keys of some lines that are in a region's footprint already.
    visits: [u64; VISITS],
    /// For each slot, when it was last used. A slot that only pads its set has the largest stamp.
    stamps: [u64; MAX_SLOTS],
    residents: [Resident; MAX_SLOTS],
    pub clock: Clock,
    set_mask: u32,
    has_many_ways: bool,
}

/// The source of stamps. The inner loop keeps a copy in a register.
#[derive(Clone, Copy)]
pub struct Clock(u64);

impl Clock {
    #[inline(always)]
    fn tick(&mut self) -> u64 {
        self.0 += TICK;
        self.0
    }
}

impl FirstLevel {
    pub fn new(sets: u64, ways: u32) -> Box<Self> {
        let empty = Resident {
            state: LineState::default(),
            outer: NOWHERE,
            short_cut: 0,
        };
        let pads = |slot| slot % SET_SLOTS >= ways as usize;
        Box::new(Self {
            keys: [NO_KEY; SHORT_CUTS],
            key_slots: [0; SHORT_CUTS],
            visits: [NO_KEY; VISITS],
            stamps: std::array::from_fn(|slot| u64::from(pads(slot)) * !(TICK - 1)),
            residents: [empty; MAX_SLOTS],
            clock: Clock(0),
            set_mask: sets as u32 - 1,
            has_many_ways: ways > 8,
        })
    }

    /// Takes the plain access `word`, if it has a short cut.
    #[inline(always)]
    pub fn take(&mut self, clock: &mut Clock, word: u64, salt: Salt, line_shift: u32) -> bool {
        let index = LineKey::new(word, line_shift).index;
        let is_match = wanted_key(word, salt, line_shift).wrapping_sub(self.keys[index]) <= 1;
        if is_match {
            self.stamps[usize::from(self.key_slots[index]) % MAX_SLOTS] = clock.tick();
        }
        is_match
    }

    /// The slot for the plain access `word`, if its line has a short cut for any region, and is known
    /// to be in this region's footprint.
    #[inline(always)]
    pub fn familiar_slot(&self, word: u64, salt: Salt, line_shift: u32) -> Option<usize> {
        let (key, wanted) = (
            LineKey::new(word, line_shift),
            wanted_key(word, salt, line_shift),
        );
        let differences = self.keys[key.index] ^ wanted;
        if !LineKey::is_same_line(differences, line_shift) {
            // This keeps a miss from waiting for `visits`.
            std::hint::cold_path();
            return None;
        }
        let has_visited = self.visits[key.visit::<VISITS>(salt)] ^ wanted <= 1;
        (has_visited | LineKey::is_same_region(differences))
            .then(|| usize::from(self.key_slots[key.index]) % MAX_SLOTS)
    }

    /// Notes that `slot` has the line of `key`, which is in the footprint of the region with `salt`.
    #[inline(always)]
    pub fn rediscover(&mut self, slot: usize, key: LineKey, salt: Salt) {
        self.key_slots[key.index] = slot as u16;
        self.visits[key.visit::<VISITS>(salt)] = key.with(salt, true);
    }

    #[inline(always)]
    pub fn slot(&self, line: u32, way: usize) -> usize {
        (line & self.set_mask) as usize % (MAX_SLOTS / SET_SLOTS) * SET_SLOTS + way
    }

    /// The least recently used way of `line`'s set.
    #[inline(always)]
    pub fn oldest(&self, line: u32) -> usize {
        // Vector loads would have to wait for the latest stamps to reach the host's cache.
        let eight = |first_way: usize| {
            let stamps = &self.stamps[self.slot(line, first_way)..][..8];
            let one = |at: usize| stamps[at] + (first_way + at) as u64;
            let pair = |at| one(at).min(one(at + 1));
            pair(0).min(pair(2)).min(pair(4).min(pair(6)))
        };
        let mut oldest = eight(0);
        if self.has_many_ways {
            oldest = oldest.min(eight(8));
        }
        oldest as usize % SET_SLOTS
    }

    /// The state of the line in `slot`. A miss does not count as a use. Its region is recorded at
    /// once all the same, so that the next hit has a short cut, and this takes that back if no hit came.
    #[inline(always)]
    pub fn state(&self, slot: usize) -> LineState {
        let (state, is_unused) = (self.residents[slot].state, self.stamps[slot] & UNUSED != 0);
        let sharers = select_unpredictable(is_unused, Sharers::NONE, state.sharers);
        LineState { sharers, ..state }
    }

    /// Gives `slot` to the line of `key`. Returns the last level's slot and the state of the line
    /// that was there.
    #[inline(always)]
    pub fn replace(&mut self, slot: usize, key: LineKey, outer: usize) -> (usize, LineState) {
        let replaced = (self.residents[slot].outer as usize, self.state(slot));
        self.key_slots[key.index] = slot as u16;
        self.residents[slot].outer = outer as u32;
        self.drop_short_cut(slot);
        self.residents[slot].short_cut = key.index as u32;
        replaced
    }

    /// Makes `slot` the most recently used, and gives its line a state and the short cut `key`.
    #[inline(always)]
    pub fn renew(&mut self, slot: usize, index: usize, key: u64, state: LineState, is_new: bool) {
        self.stamps[slot] = self.clock.tick() + UNUSED * u64::from(is_new);
        self.residents[slot].state = state;
        self.keys[index] = key;
    }

    #[inline(always)]
    pub fn drop_short_cut(&mut self, slot: usize) {
        // The place may have gone to another line since, which then just takes the long way once.
        self.keys[self.residents[slot].short_cut as usize % SHORT_CUTS] = NO_KEY;
    }

    pub fn drop_all_short_cuts(&mut self) {
        self.keys.fill(NO_KEY);
        self.visits.fill(NO_KEY);
    }

    pub fn forget_sharers(&mut self) {
        self.drop_all_short_cuts();
        for resident in &mut self.residents {
            resident.state.sharers = Sharers::NONE;
        }
    }

    /// Empties `slot`, and returns the state of its line.
    pub fn remove(&mut self, slot: usize) -> LineState {
        let state = self.state(slot);
        self.drop_short_cut(slot);
        self.residents[slot].outer = NOWHERE;
        self.stamps[slot] = 0;
        state
    }
}
