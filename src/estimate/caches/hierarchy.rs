//! The caches of all cores, and what follows from their accesses: coherence, footprints and DRAM
//! traffic.

use std::sync::atomic::AtomicU64;

use anyhow::{Result, ensure};

use super::areas::{AREA_LINES, Areas, ByArea, Footprint, MAX_AREAS};
use super::first_level::ShortCuts;
use super::levels::{CoreCaches, LastLevel, LineRequest, RegionLines, Traffic, User};
use super::sets::EMPTY;
use super::sharers::SharerSets;
use super::skim::{Shared, StepCounter, USUAL_LINE_SHIFT, skim};
use crate::format::machine::{CacheDesign, Machine};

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
        }
    }

    pub fn add_core(&mut self) {
        if let ([_], [only]) = (&self.cores[..], &self.last_levels[..]) {
            let lines = (0..only.sets.tags.slots()).map(|slot| only.sets.tags.line(slot));
            for line in lines.filter(|&line| line != EMPTY) {
                *self.holders.entry(line) = 1;
            }
        }
        let (designs, group) = (&self.designs, self.cores.len() / self.shared_by);
        if group == self.last_levels.len() {
            (self.last_levels).push(LastLevel::new(&designs[designs.len() - 1], self.line_bytes));
        }
        (self.cores).push(CoreCaches::new(
            designs,
            self.line_bytes,
            group,
            &self.last_levels[group],
        ));
    }

    /// Short cuts go by a process's own addresses, so they hold only until another process runs.
    pub fn switch_to(&mut self, core: usize, process: u32) {
        let core = &mut self.cores[core];
        if std::mem::replace(&mut core.process, process) != process {
            core.first.drop_all_short_cuts();
        }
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

    /// Takes `words` up to the first that needs [`access`](Self::access) or is an event, and returns
    /// how many it took.
    #[inline(always)]
    pub fn skim(
        &mut self,
        user: &User,
        words: &[AtomicU64],
        traffic: &mut Traffic,
        steps: &mut impl StepCounter,
    ) -> usize {
        let line_shift = self.line_bytes.trailing_zeros();
        let is_usual = self.cores.len() == 1 && line_shift == USUAL_LINE_SHIFT;
        let core = &mut self.cores[user.core];
        let (last, region) = (
            &mut self.last_levels[core.group],
            &mut self.regions[user.region as usize],
        );
        let shared = &mut Shared {
            areas: &mut self.areas,
            sets: &mut self.sharer_sets,
            user,
            line_shift,
        };
        match self.designs.len() {
            3 if is_usual => skim::<3>(core, last, region, traffic, shared, words, steps),
            2 if is_usual => skim::<2>(core, last, region, traffic, shared, words, steps),
            _ => skim::<0>(core, last, region, traffic, shared, words, steps),
        }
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
        let request = LineRequest {
            line,
            program_line,
            writes,
        };
        let is_dirty_elsewhere = self.cores.len() > 1 && self.claim(user.core, line, writes);
        let core = &mut self.cores[user.core];
        let (last, sets) = (&mut self.last_levels[core.group], &mut self.sharer_sets);
        let level = match self.designs.len() {
            3 => serve::<3>(core, last, sets, user, request),
            2 => serve::<2>(core, last, sets, user, request),
            _ => serve::<1>(core, last, sets, user, request),
        };
        if level == self.designs.len() {
            let region = &mut self.regions[user.region as usize];
            region.count_miss(
                (!is_dirty_elsewhere).then_some(line),
                last.eviction,
                traffic,
            );
            if self.cores.len() > 1 && self.shared_by > 1 {
                self.tell_siblings(user);
            }
        }
        traffic.served[level] += u64::from(level > 0);
        traffic.has_missed |= level > 0;
        level
    }

    /// Tells the other cores of the last level what the latest miss evicted.
    #[inline(never)]
    fn tell_siblings(&mut self, user: &User) {
        let group = self.cores[user.core].group;
        let victim = self.last_levels[group].eviction;
        let first = group * self.shared_by;
        let siblings = first..self.cores.len().min(first + self.shared_by);
        for sibling in siblings.filter(|&sibling| sibling != user.core) {
            self.cores[sibling].give_up(victim.line, victim.slot);
        }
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
                    core.invalidate(line, outer);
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

    /// The program's number for the line that the latest access of `core` wrote back, if it wrote one.
    pub fn written_back(&self, core: usize) -> u64 {
        let last = &self.last_levels[self.cores[core].group];
        self.areas.program_line(last.eviction.line)
    }

    /// Forgets all that has been counted, and keeps the lines.
    pub fn forget_counts(&mut self) {
        for region in &mut self.regions {
            region.footprint = Footprint::default();
            region.by_controller.fill(0);
        }
        self.sharer_sets = SharerSets::default();
        self.cores.iter_mut().for_each(CoreCaches::forget_counts);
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
        let counts = self.cores[core].counts.of_several().iter().enumerate();
        (counts.filter(|&(_, &count)| count > 0))
            .map(|(place, &count)| (self.sharer_sets.members(place), count))
    }

    /// Whether some sets of regions were too many to keep whole.
    pub fn reuse_is_cut(&self) -> bool {
        self.sharer_sets.overflowed
    }
}

/// As a function of its own, this knows that its arguments do not overlap.
#[inline(never)]
fn serve<const LEVELS: usize>(
    core: &mut CoreCaches,
    last: &mut LastLevel,
    sets: &mut SharerSets,
    user: &User,
    request: LineRequest,
) -> usize {
    core.serve::<LEVELS>(last, sets, user, request)
}
