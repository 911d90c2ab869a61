//! The caches of all cores, and what follows from their accesses: coherence, footprints and DRAM
//! traffic.

use anyhow::{Result, ensure};

use super::areas::{AREA_LINES, Areas, ByLine, MAX_AREAS};
use super::keys::{LineKey, Salt};
use super::levels::{CoreCaches, Eviction, Found, LineRequest, Traffic, User};
use super::sets::Sets;
use super::sharers::SharerSets;
use crate::format::machine::{CacheDesign, Machine};
use crate::format::memory_stream::{PAYLOAD_SHIFT, WRITES};

/// The size of line for which the inner loops have copies, in which their shifts are constants.
pub const USUAL_LINE_SHIFT: u32 = 6;

pub struct Caches {
    designs: Vec<CacheDesign>,
    line_bytes: u32,
    controllers: usize,
    shared_by: usize,
    areas: Areas,
    pub(super) cores: Vec<CoreCaches>,
    last_levels: Vec<Sets>,
    /// Once there are two cores: for each line, the cores that may hold it, modulo 32.
    holders: ByLine<u32>,
    pub(super) sharer_sets: SharerSets,
    /// By region: its DRAM accesses at each controller, if there are several.
    by_controller: Vec<Vec<u64>>,
    /// The line that the latest miss evicted.
    evicted: u32,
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
            holders: ByLine::default(),
            sharer_sets: SharerSets::default(),
            by_controller: Vec::new(),
            evicted: 0,
        }
    }

    pub fn add_core(&mut self) {
        if let ([_], [only]) = (&self.cores[..], &self.last_levels[..]) {
            for line in only.lines() {
                *self.holders.entry(line) = 1;
            }
        }
        let (designs, group) = (&self.designs, self.cores.len() / self.shared_by);
        if group == self.last_levels.len() {
            let last = &designs[designs.len() - 1];
            self.last_levels
                .push(Sets::new(last.sets(self.line_bytes), last.ways));
        }
        self.cores
            .push(CoreCaches::new(designs, self.line_bytes, group));
    }

    /// Short cuts go by a process's own addresses, so they hold only until another process runs.
    pub fn switch_to(&mut self, core: usize, process: u32) {
        self.areas.switch_to(process);
        let core = &mut self.cores[core];
        if std::mem::replace(&mut core.process, process) != process {
            core.first.drop_all_short_cuts();
        }
    }

    pub fn add_region(&mut self) {
        self.by_controller.push(vec![0; self.controllers]);
    }

    pub(super) fn line_shift(&self) -> u32 {
        self.line_bytes.trailing_zeros()
    }

    /// How many levels there are, if one core runs, with lines of [`USUAL_LINE_SHIFT`].
    pub fn usual_levels(&self) -> Option<usize> {
        let is_usual = self.cores.len() == 1 && self.line_bytes == 1 << USUAL_LINE_SHIFT;
        is_usual.then_some(self.designs.len())
    }

    /// Reads or writes the line in which the plain access `word` starts, and returns the level that
    /// had it.
    #[inline(never)]
    pub fn access(&mut self, user: &User, word: u64, traffic: &mut Traffic) -> usize {
        let (line_shift, first) = (self.line_shift(), &mut self.cores[user.core].first);
        let mut clock = first.clock;
        if first.take(&mut clock, word, user.salt, line_shift) {
            first.clock = clock;
            return 0;
        }
        match self.designs.len() {
            3 => self.search::<3, false>(user, word, traffic),
            2 => self.search::<2, false>(user, word, traffic),
            _ => self.search::<1, false>(user, word, traffic),
        }
    }

    /// The same with no short cut. It is compiled for a number of `LEVELS`, and perhaps for [usual](Self::usual_levels) caches.
    #[inline(always)]
    pub(super) fn search<const LEVELS: usize, const IS_USUAL: bool>(
        &mut self,
        user: &User,
        word: u64,
        traffic: &mut Traffic,
    ) -> usize {
        let line_shift = if IS_USUAL {
            USUAL_LINE_SHIFT
        } else {
            self.line_shift()
        };
        let (key, writes) = (LineKey::new(word, line_shift), word & WRITES != 0);
        let line = self
            .areas
            .touch(user.region, word >> (PAYLOAD_SHIFT + line_shift));
        let has_others = !IS_USUAL && self.cores.len() > 1;
        let is_dirty_elsewhere = has_others && self.claim(user.core, line, writes);
        let core = &mut self.cores[if IS_USUAL { 0 } else { user.core }];
        let last = &mut self.last_levels[if IS_USUAL { 0 } else { core.group }];
        let request = LineRequest { line, key, writes };
        match core.serve::<LEVELS>(last, &mut self.sharer_sets, user, request) {
            Found::AtLevel(0) => 0,
            Found::AtLevel(level) => traffic.count(level),
            Found::Nowhere(mut eviction) => {
                if has_others && self.shared_by > 1 {
                    eviction.was_dirty |= self.tell_siblings(user, eviction);
                }
                traffic.dram_reads += u64::from(!is_dirty_elsewhere);
                traffic.dram_writes += u64::from(eviction.was_dirty);
                self.evicted = eviction.line;
                if self.controllers > 1 {
                    let counts = &mut self.by_controller[user.region as usize];
                    let controller = |line: u32| (line % self.controllers as u32) as usize;
                    counts[controller(line)] += u64::from(!is_dirty_elsewhere);
                    counts[controller(eviction.line)] += u64::from(eviction.was_dirty);
                }
                traffic.count(LEVELS)
            }
        }
    }

    /// Tells the other cores of the last level what a miss evicted. Returns whether one had changed it.
    #[inline(never)]
    fn tell_siblings(&mut self, user: &User, victim: Eviction) -> bool {
        let group = self.cores[user.core].group;
        let first = group * self.shared_by;
        let siblings = first..self.cores.len().min(first + self.shared_by);
        let mut was_dirty = false;
        for sibling in siblings.filter(|&sibling| sibling != user.core) {
            was_dirty |= self.cores[sibling].give_up(victim.line, victim.slot);
        }
        was_dirty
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
                let Some(outer) = self.last_levels[core.group].find(line) else {
                    continue;
                };
                if writes {
                    was_dirty |= core.give_up(line, outer);
                    copies.extend((core.group != own_group).then_some((core.group, outer)));
                } else {
                    was_dirty |= core.share(line, outer);
                }
            }
        }
        for (group, outer) in copies {
            self.last_levels[group].free(outer);
        }
        was_dirty
    }

    /// The program's number for the line that the latest access wrote back, if it wrote one.
    pub fn written_back(&self) -> u64 {
        self.areas.program_line(self.evicted)
    }

    /// Forgets all that has been counted, and keeps the lines.
    pub fn forget_counts(&mut self) {
        self.areas.forget_footprints();
        self.by_controller.iter_mut().for_each(|it| it.fill(0));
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
        let most = Salt::regions(self.line_shift());
        ensure!(
            self.by_controller.len() <= most,
            "the program runs more than {most} regions, which is the most that the model holds: \
             build it with --pim-granularity=loop"
        );
        Ok(())
    }

    pub fn footprint_bytes(&self, region: usize) -> u64 {
        self.areas.footprint(region) * u64::from(self.line_bytes)
    }

    /// The DRAM accesses of `region` at each controller. They are counted only if there are several.
    pub fn by_controller(&self, region: usize) -> &[u64] {
        &self.by_controller[region]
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
