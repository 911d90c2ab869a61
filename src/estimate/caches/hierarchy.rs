//! Takes an access through the levels of cache, and keeps what follows from it: footprints, reuse
//! and DRAM traffic.

use anyhow::{Result, ensure};

use super::areas::{AREA_LINES, Areas, ByArea, Footprint, MAX_AREAS};
use super::first_level::{FirstLevel, Salt, ShortCuts};
use super::sets::{EMPTY, Sets};
use super::sharers::{SharerCounts, SharerSets, Sharers};
use crate::format::machine::{CacheDesign, MAX_LEVELS, Machine};

/// Who makes an access.
#[derive(Clone, Copy, Default)]
pub struct User {
    pub core: usize,
    pub region: u32,
    pub process: u32,
    pub salt: Salt,
}

impl User {
    pub fn new(core: usize, region: u32, process: u32) -> Self {
        Self {
            core,
            region,
            process,
            salt: Salt::new(region, process),
        }
    }
}

/// What some accesses did past the first level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Lines by the level that had them. The one after the last level is memory, or another core.
    pub served: [u64; MAX_LEVELS + 1],
    pub dram_reads: u64,
    pub dram_writes: u64,
}

/// What one core knows of a line in its last level.
#[derive(Clone, Copy, Default)]
struct Use {
    sharers: Sharers,
    /// The slot of the first level that last had the line.
    inner: u16,
}

struct Middle {
    sets: Sets,
    /// For each slot, the last level's. A line that has left there counts as gone from here too.
    outer: Vec<u32>,
}

struct CoreCaches {
    first: FirstLevel,
    middle: Option<Middle>,
    /// Which last level it has.
    group: usize,
    uses: Vec<Use>,
    /// The sets of lines that have left the last level. Each is counted if its line comes back.
    departed: ByArea<Sharers, AREA_LINES>,
    counts: SharerCounts,
}

struct LastLevel {
    sets: Sets,
    is_dirty: Vec<bool>,
}

#[derive(Default)]
struct RegionLines {
    footprint: Footprint,
    by_controller: Vec<u64>,
}

pub struct Caches {
    designs: Vec<CacheDesign>,
    line_bytes: u32,
    controllers: usize,
    shared_by: usize,
    areas: Areas,
    cores: Vec<CoreCaches>,
    last_levels: Vec<LastLevel>,
    /// Once there are two cores: for each line, the cores that may hold it, modulo 32.
    holders: ByArea<u32, AREA_LINES>,
    sharer_sets: SharerSets,
    regions: Vec<RegionLines>,
    /// The line that was last written back.
    written_back: u32,
}

impl CoreCaches {
    #[inline(always)]
    fn forget_if_unused(&mut self, slot: usize) {
        // A miss joins no set. It enters its region anyway, so that the next hit has a short cut.
        if self.first.is_unused(slot) {
            self.uses[self.first.outer[slot] as usize].sharers = Sharers::NONE;
        }
    }

    /// `line` leaves slot `outer` of the last level, or another core takes it.
    #[inline(always)]
    fn give_up(&mut self, line: u32, outer: usize) {
        let inner = usize::from(self.uses[outer].inner);
        if self.first.tags.line(inner) == line {
            self.forget_if_unused(inner);
            self.first.remove(inner);
        }
        let sharers = std::mem::take(&mut self.uses[outer].sharers);
        if sharers.place().is_some() {
            *self.departed.entry(line) = sharers;
        }
    }
}

impl Caches {
    pub fn new(machine: &Machine) -> Self {
        let designs = machine.caches();
        Self {
            shared_by: designs[designs.len() - 1].shared_by as usize,
            designs,
            line_bytes: machine.line_bytes,
            controllers: machine.dram.controllers as usize,
            areas: Areas::default(),
            cores: Vec::new(),
            last_levels: Vec::new(),
            holders: ByArea::default(),
            sharer_sets: SharerSets::default(),
            regions: Vec::new(),
            written_back: 0,
        }
    }

    pub fn add_core(&mut self) {
        if let ([_], [only]) = (&self.cores[..], &self.last_levels[..]) {
            let lines = (0..only.sets.tags.slots()).map(|slot| only.sets.tags.line(slot));
            for line in lines.filter(|&line| line != EMPTY) {
                *self.holders.entry(line) = 1;
            }
        }
        let (designs, line_bytes) = (&self.designs, self.line_bytes);
        let sets = |level: usize| Sets::new(designs[level].sets(line_bytes), designs[level].ways);
        let group = self.cores.len() / self.shared_by;
        if group == self.last_levels.len() {
            let sets = sets(designs.len() - 1);
            let is_dirty = vec![false; sets.tags.slots()];
            self.last_levels.push(LastLevel { sets, is_dirty });
        }
        self.cores.push(CoreCaches {
            first: FirstLevel::new(designs[0].sets(line_bytes), designs[0].ways),
            middle: (designs.len() > 2).then(|| sets(1)).map(|sets| Middle {
                outer: vec![0; sets.tags.slots()],
                sets,
            }),
            group,
            uses: vec![Use::default(); self.last_levels[group].is_dirty.len()],
            departed: ByArea::default(),
            counts: SharerCounts::default(),
        });
    }

    pub fn add_region(&mut self) {
        self.regions.push(RegionLines {
            footprint: Footprint::default(),
            by_controller: vec![0; self.controllers],
        });
    }

    #[inline(always)]
    pub fn short_cuts(&mut self, core: usize) -> ShortCuts<'_> {
        self.cores[core].first.short_cuts()
    }

    /// Reads or writes one line, and returns the level that had it.
    #[inline(always)]
    pub fn access(
        &mut self,
        user: &User,
        program_line: u64,
        writes: bool,
        traffic: &mut Traffic,
    ) -> usize {
        let line = self.areas.line(user.process, program_line);
        self.regions[user.region as usize].footprint.insert(line);
        let core = &mut self.cores[user.core];
        let (level, slot, outer) = match core.first.tags.find(line) {
            Some(slot) => {
                core.forget_if_unused(slot);
                (0, slot, core.first.outer[slot] as usize)
            }
            None => self.fetch(user, line, writes, traffic),
        };
        if writes && level == 0 && self.cores.len() > 1 {
            self.claim(user.core, line, true);
        }

        let core = &mut self.cores[user.core];
        let is_from_memory = level == self.designs.len();
        let sharers = &mut core.uses[outer].sharers;
        if is_from_memory {
            *sharers = Sharers::only(user.region);
        } else {
            *sharers = self.sharer_sets.with(*sharers, user.region);
            if writes && user.region != 0 {
                core.counts.count(*sharers);
                *sharers = Sharers::only(user.region);
            }
        }
        self.last_levels[core.group].is_dirty[outer] |= writes;
        core.first.stamp(slot, is_from_memory);
        core.first
            .add_short_cut(slot, program_line, user.salt, writes);
        level
    }

    /// Brings `line` into the first level. Returns the level that had it, and its slots in the
    /// first level and in the last.
    #[inline(always)]
    fn fetch(
        &mut self,
        user: &User,
        line: u32,
        writes: bool,
        traffic: &mut Traffic,
    ) -> (usize, usize, usize) {
        let levels = self.designs.len();
        let is_dirty_elsewhere = self.cores.len() > 1 && self.claim(user.core, line, writes);
        let core = &mut self.cores[user.core];
        let (group, last) = (core.group, &mut self.last_levels[core.group]);
        let (mut found, mut middle_slot) = (None, 0);
        if let Some(middle) = &mut core.middle {
            if let Some(slot) = middle.sets.use_line(line) {
                let outer = middle.outer[slot] as usize;
                found = (last.sets.tags.line(outer) == line).then_some((1, outer));
                middle_slot = slot;
            } else {
                middle_slot = middle.sets.replace(line).0;
            }
        }
        let found = found.or_else(|| Some((levels - 1, last.sets.use_line(line)?)));

        let (level, outer) = if let Some(found) = found {
            found
        } else {
            if let Some(departed) = core.departed.existing(line) {
                let sharers = std::mem::take(departed);
                if user.region != 0 {
                    core.counts.count(sharers);
                }
            }
            let (outer, victim) = if levels == 1 {
                let slot = core.first.oldest(line);
                (slot, last.sets.tags.put(slot, line))
            } else {
                last.sets.replace(line)
            };
            let is_written_back = std::mem::take(&mut last.is_dirty[outer]);
            traffic.dram_reads += u64::from(!is_dirty_elsewhere);
            traffic.dram_writes += u64::from(is_written_back);
            self.written_back = victim;
            if self.controllers > 1 {
                let counts = &mut self.regions[user.region as usize].by_controller;
                counts[line as usize & (self.controllers - 1)] += u64::from(!is_dirty_elsewhere);
                counts[victim as usize & (self.controllers - 1)] += u64::from(is_written_back);
            }
            if victim != EMPTY {
                let start = group * self.shared_by;
                let end = self.cores.len().min(start + self.shared_by);
                for core in &mut self.cores[start..end] {
                    core.give_up(victim, outer);
                }
            }
            (levels, outer)
        };
        traffic.served[level] += 1;

        let core = &mut self.cores[user.core];
        if let Some(middle) = &mut core.middle {
            middle.outer[middle_slot] = outer as u32;
        }
        let slot = if levels == 1 {
            outer
        } else {
            core.first.oldest(line)
        };
        core.forget_if_unused(slot);
        core.first.drop_short_cut(slot);
        core.first.tags.put(slot, line);
        core.first.outer[slot] = outer as u32;
        core.uses[outer].inner = slot as u16;
        (level, slot, outer)
    }

    /// Keeps the other cores coherent with an access by core `own`. Returns whether one of them had
    /// changed the line, in which case it supplies it.
    #[inline(never)]
    fn claim(&mut self, own: usize, line: u32, writes: bool) -> bool {
        let own_bit = 1 << (own % 32);
        let holders = self.holders.entry(line);
        let before = std::mem::replace(holders, if writes { own_bit } else { *holders | own_bit });
        let mut others = if self.cores.len() > 32 {
            before
        } else {
            before & !own_bit
        };
        // Only a sole holder can have changed the line.
        if others == 0 || !(writes || before.is_power_of_two()) {
            return false;
        }
        let (own_group, mut was_dirty) = (self.cores[own].group, false);
        let mut copies = Vec::new();
        while others != 0 {
            let numbers = (others.trailing_zeros() as usize..self.cores.len()).step_by(32);
            others &= others - 1;
            for number in numbers.filter(|&number| number != own) {
                let core = &mut self.cores[number];
                let last = &self.last_levels[core.group];
                let Some(outer) = last.sets.tags.find(line) else {
                    continue;
                };
                was_dirty |= last.is_dirty[outer];
                if writes {
                    core.give_up(line, outer);
                    if let Some(middle) = &mut core.middle
                        && let Some(slot) = middle.sets.tags.find(line)
                    {
                        middle.sets.tags.put(slot, EMPTY);
                    }
                    copies.extend((core.group != own_group).then_some((core.group, outer)));
                } else if let Some(slot) = core.first.tags.find(line) {
                    // Its next write must take the line back.
                    core.first.drop_short_cut(slot);
                }
            }
        }
        for (group, outer) in copies {
            self.last_levels[group].sets.tags.put(outer, EMPTY);
            self.last_levels[group].is_dirty[outer] = false;
        }
        was_dirty
    }

    /// The program's number for the line that the latest access wrote back, if it wrote one.
    pub fn written_back(&self) -> u64 {
        self.areas.program_line(self.written_back)
    }

    /// Forgets all that has been counted, and keeps the lines.
    pub fn forget_counts(&mut self) {
        for region in &mut self.regions {
            region.footprint = Footprint::default();
            region.by_controller.fill(0);
        }
        self.sharer_sets = SharerSets::default();
        for core in &mut self.cores {
            core.first.drop_all_short_cuts();
            core.uses
                .iter_mut()
                .for_each(|it| it.sharers = Sharers::NONE);
            (core.departed, core.counts) = Default::default();
        }
    }

    /// Fails if the program has touched more than the model can number.
    pub fn check_size(&self) -> Result<()> {
        ensure!(
            !self.areas.overflowed,
            "the program's data is spread over more than {} GB, which is the most that the model holds",
            ((MAX_AREAS + 1) * AREA_LINES * self.line_bytes as usize) >> 30
        );
        Ok(())
    }

    pub fn footprint_bytes(&self, region: usize) -> u64 {
        self.regions[region].footprint.lines() * u64::from(self.line_bytes)
    }

    /// The DRAM accesses of `region` at each controller. They are counted only if there are several.
    pub fn by_controller(&self, region: usize) -> &[u64] {
        &self.regions[region].by_controller
    }

    /// The sets of regions that `core` has counted, each with its count.
    pub fn reuse(&self, core: usize) -> impl Iterator<Item = (&[u32], u64)> {
        let counts = self.cores[core].counts.0.iter().enumerate();
        (counts.filter(|&(_, &count)| count > 0))
            .map(|(place, &count)| (self.sharer_sets.members(place), count))
    }

    /// Whether some sets of regions were too many to keep whole.
    pub fn reuse_is_cut(&self) -> bool {
        self.sharer_sets.overflowed
    }
}
