//! The model of one machine. It reads the threads' streams, and takes each word to the caches, the
//! pipeline and the ledger.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::caches::{Caches, User};
use super::code::{Files, ProcessCode};
use super::ledger::{Ledger, Stretch};
use super::regions::{Nesting, OUTSIDE, RegionNumbers, UNCOUNTED};
use super::tap::Tap;
use super::timing::Served;
use crate::format::address_trace::LineAccess;
use crate::format::ids::RegionId;
use crate::format::machine::Machine;
use crate::format::memory_stream::{
    COMPUTED, NOT_ACCESS, PAYLOAD_SHIFT, STEP, StreamEvent, UPDATES, WRITES, last_byte,
    region_check,
};

/// The length of a sample, in micro-operations. A region that has none yet gets a short one
/// whatever it costs.
const SAMPLE: i64 = 2000;
const FIRST_SAMPLE: i64 = 100;
/// Samples may take this many micro-operations, and one for every [`SAMPLED_SHARE`] instructions.
const FREE_SAMPLES: u64 = 1 << 20;
const SAMPLED_SHARE: u64 = 256;

/// What OpenMP's library runs: once in a process, for each parallel region, and for each thread's
/// share of a loop. Left out, they would make the code around a parallel loop look free on any machine.
const OPENMP_START_INSTRUCTIONS: f64 = 2.5e6;
const OPENMP_PARALLEL_INSTRUCTIONS: f64 = 1500.0;
const OPENMP_LOOP_INSTRUCTIONS: f64 = 5000.0;

/// `memcpy` and its like move this many bytes with each load or store.
const RANGE_STEP: u64 = 16;
/// No machine has more memory. A larger range comes from a program that is about to crash.
const MAX_RANGE_BYTES: u64 = 1 << 40;

/// One process of the program.
pub struct Process {
    pub pid: u32,
    /// Tells its memory from that of others.
    pub number: u32,
    pub code: ProcessCode,
    pub has_started_openmp: bool,
}

/// One thread of the program.
pub struct Thread {
    core: usize,
    /// Its open regions, each with what pairs it with its end.
    open: Vec<(u64, Nesting)>,
}

/// The thread whose words are being read.
pub struct Running<'a> {
    pub thread: &'a mut Thread,
    pub process: &'a mut Process,
    pub files: &'a mut Files,
}

pub struct MachineModel<'a> {
    pub machine: &'a Machine,
    pub caches: Caches,
    pub ledger: Ledger,
    pub regions: RegionNumbers,
    /// Whether any region of interest has started. Until then all is counted, in case none does.
    pub has_roi: bool,
    /// How many steps named no known code.
    pub unknown_steps: u64,
    pub tap: Option<Tap<'a>>,
    is_counting: bool,
    processes_in_roi: FxHashSet<u32>,
    /// For each core, the threads that run on it or have not been waited for.
    threads_on: Vec<u32>,
    cores_of_ended: Vec<usize>,
    has_joined: bool,
    line_shift: u32,
    user: User,
    stretch: Stretch,
    /// The micro-operations that are left of the sample, if one is under way.
    sample: Option<i64>,
    sampled: u64,
    /// The accesses of the sampled segment so far.
    accesses: Vec<Served>,
}

#[inline(always)]
fn word_at(words: &[AtomicU64], at: usize) -> u64 {
    words.get(at).map_or(0, |word| word.load(Ordering::Relaxed))
}

impl<'a> MachineModel<'a> {
    pub fn new(machine: &'a Machine, tap: Option<Tap<'a>>) -> Self {
        let mut model = Self {
            machine,
            caches: Caches::new(machine),
            ledger: Ledger::new(machine),
            regions: RegionNumbers::default(),
            has_roi: false,
            unknown_steps: 0,
            is_counting: tap.as_ref().is_none_or(|tap| tap.wants_whole_run),
            tap,
            processes_in_roi: FxHashSet::default(),
            threads_on: vec![0; machine.cores as usize],
            cores_of_ended: Vec::new(),
            has_joined: false,
            line_shift: machine.line_bytes.ilog2(),
            user: User::default(),
            stretch: Stretch::default(),
            sample: None,
            sampled: 0,
            accesses: Vec::new(),
        };
        model.add_regions();
        model
    }

    pub fn is_counting(&self) -> bool {
        self.is_counting
    }

    /// Gives a new thread the core that has the fewest. On a host with few cores, a thread may end
    /// before its sibling starts, so it keeps its core until some thread has been waited for.
    pub fn start_thread(&mut self) -> Thread {
        if std::mem::take(&mut self.has_joined) {
            for core in self.cores_of_ended.drain(..) {
                self.threads_on[core] -= 1;
            }
        }
        let cores = 0..self.threads_on.len();
        let core = cores.min_by_key(|&core| self.threads_on[core]).unwrap_or(0);
        self.threads_on[core] += 1;
        if core == self.ledger.cores.len() {
            self.caches.add_core();
            self.ledger.add_core(self.machine);
        }
        Thread {
            core,
            open: Vec::new(),
        }
    }

    pub fn end_thread(&mut self, thread: &Thread) {
        self.cores_of_ended.push(thread.core);
    }

    /// Notes that a process has left its region of interest, or has ended.
    pub fn leave_roi(&mut self, process: &Process) {
        if self.processes_in_roi.remove(&process.number) {
            self.is_counting = !self.processes_in_roi.is_empty();
        }
    }

    /// Reads one piece of a thread's stream.
    pub fn read(&mut self, running: &mut Running, words: &[AtomicU64]) -> Result<()> {
        self.accesses.clear();
        self.go_on(running);
        let mut at = 0;
        while at < words.len() {
            at = match self.sample {
                None => self.skim(running, words, at),
                Some(left) => self.study(running, words, at, left),
            };
            let word = word_at(words, at);
            if word & NOT_ACCESS != 0 && word & 3 != STEP {
                at += self.event(running, word, &words[at + 1..])?;
            }
        }
        self.enter_stretch();
        self.caches.check_size()
    }

    /// Reads up to the next event without the pipeline. Nearly all of a long run goes through here.
    #[inline(always)]
    fn skim(&mut self, running: &mut Running, words: &[AtomicU64], mut at: usize) -> usize {
        let (salt, line_shift) = (self.user.salt, self.line_shift);
        let mut work = self.stretch.work;
        'words: loop {
            let mut short_cuts = self.caches.short_cuts(self.user.core);
            let word = loop {
                let Some(word) = words.get(at).map(|word| word.load(Ordering::Relaxed)) else {
                    break 'words;
                };
                if word & NOT_ACCESS == 0 {
                    if !short_cuts.take(word, salt, line_shift) {
                        break word;
                    }
                } else if let Some(step) = running.process.code.recent_work(word) {
                    work.add(step);
                } else {
                    break word;
                }
                at += 1;
            };
            drop(short_cuts);
            if word & NOT_ACCESS == 0 {
                self.access(word);
            } else if word & 3 != STEP {
                break;
            } else if running.process.code.segment(running.files, word).is_some() {
                continue;
            } else {
                self.unknown_steps += 1;
            }
            at += 1;
        }
        self.stretch.work = work;
        at
    }

    /// Reads up to the next event, or the end of the sample, with the pipeline.
    #[inline(never)]
    fn study(
        &mut self,
        running: &mut Running,
        words: &[AtomicU64],
        mut at: usize,
        left: i64,
    ) -> usize {
        let code = &mut running.process.code;
        let mut count = 0;
        while at < words.len() && count < left {
            let word = word_at(words, at);
            if word & NOT_ACCESS == 0 {
                let level = if self.tap.is_some() {
                    self.span(word >> PAYLOAD_SHIFT, last_byte(word) + 1, word)
                } else if (self.caches.short_cuts(self.user.core)).take(
                    word,
                    self.user.salt,
                    self.line_shift,
                ) {
                    0
                } else {
                    self.access(word)
                };
                self.accesses.push(Served { word, level });
            } else if word & 3 != STEP {
                break;
            } else if let Some((segment, condition)) = code.segment(running.files, word).cloned() {
                self.stretch
                    .work
                    .add(code.recent_work(word).unwrap_or_default());
                let route = segment.route(condition).unwrap_or_else(|| {
                    let mut later = (at + 1..words.len()).map(|at| word_at(words, at));
                    let next = later.find(|word| word & 3 == STEP);
                    let next = next.and_then(|word| code.segment(running.files, word));
                    segment.route_to(next.map_or(0, |(next, _)| next.tag.number))
                });
                self.ledger.cores[self.user.core]
                    .pipeline
                    .run(&route.micro_ops, &self.accesses, word);
                self.accesses.clear();
                count += route.micro_ops.len() as i64;
            } else {
                self.unknown_steps += 1;
            }
            at += 1;
        }
        self.sampled += count as u64;
        self.sample = Some(left - count);
        if count >= left {
            self.enter_stretch();
            self.sample = None;
            self.consider_sampling();
        }
        at
    }

    /// Takes the plain access `word` through the caches, and returns the outermost level it needed.
    #[inline(never)]
    fn access(&mut self, word: u64) -> usize {
        let address = word >> PAYLOAD_SHIFT;
        let line = address >> self.line_shift;
        if (address + last_byte(word)) >> self.line_shift != line {
            return self.span(address, last_byte(word) + 1, word);
        }
        let level = self.caches.access(
            &self.user,
            line,
            word & WRITES != 0,
            &mut self.stretch.traffic,
        );
        self.stretch.has_missed |= level > 0;
        self.stretch.loads_served[level] +=
            u32::from(level > 0 && word & (WRITES | UPDATES) != WRITES);
        level
    }

    /// The same for any bytes, with the `flags` of a plain access.
    fn span(&mut self, address: u64, bytes: u64, flags: u64) -> usize {
        let lines = address >> self.line_shift..=(address + bytes - 1) >> self.line_shift;
        let levels =
            lines.map(|line| self.line(address.max(line << self.line_shift), flags & WRITES != 0));
        let level = levels.max().unwrap_or(0);
        self.stretch.loads_served[level] +=
            u32::from(level > 0 && flags & (WRITES | UPDATES) != WRITES);
        level
    }

    /// Takes the line of `address` through the caches, and tells the tap.
    fn line(&mut self, address: u64, writes: bool) -> usize {
        let (line, before) = (address >> self.line_shift, self.stretch.traffic);
        let has_short_cut = (self.caches.short_cuts(self.user.core)).take(
            address << PAYLOAD_SHIFT | u64::from(writes),
            self.user.salt,
            self.line_shift,
        );
        let level = match has_short_cut {
            true => 0,
            false => self
                .caches
                .access(&self.user, line, writes, &mut self.stretch.traffic),
        };
        self.stretch.has_missed |= level > 0;
        if let Some(tap) = self.tap.as_mut().filter(|tap| tap.is_open) {
            let (after, core) = (self.stretch.traffic, &self.ledger.cores[self.user.core]);
            let spent = core.pipeline.spent();
            let access = LineAccess {
                address,
                writes,
                fetched: (after.dram_reads > before.dram_reads).then_some(line << self.line_shift),
                written_back: (after.dram_writes > before.dram_writes)
                    .then(|| self.caches.written_back() << self.line_shift),
            };
            let cycles = spent.busy + spent.stalled + self.stretch.range_cycles;
            tap.tell(
                access,
                self.stretch.work,
                cycles / self.machine.core.gigahertz,
            );
        }
        level
    }

    /// Handles the event that starts with `word`, and returns its length.
    #[inline(always)]
    fn event(&mut self, running: &mut Running, word: u64, rest: &[AtomicU64]) -> Result<usize> {
        let payload = word >> PAYLOAD_SHIFT;
        if word as u16 == StreamEvent::RegionStart.word(0) as u16 {
            self.start_region(running, RegionId::new(word_at(rest, 0), payload));
            Ok(2)
        } else if word as u16 == StreamEvent::RegionEnd.word(0) as u16 {
            self.end_region(running, payload);
            Ok(1)
        } else {
            self.rare_event(running, StreamEvent::of(word), payload, rest)
        }
    }

    #[inline(never)]
    fn rare_event(
        &mut self,
        running: &mut Running,
        event: StreamEvent,
        payload: u64,
        rest: &[AtomicU64],
    ) -> Result<usize> {
        let (process, bytes) = (&mut *running.process, word_at(rest, 0));
        match event {
            StreamEvent::ReadLanes | StreamEvent::WriteLanes => {
                self.lanes(payload, bytes, event == StreamEvent::WriteLanes);
                return Ok(2);
            }
            StreamEvent::ReadRange | StreamEvent::WriteRange => {
                self.ranges(&[(payload, event == StreamEvent::WriteRange)], bytes);
                return Ok(2);
            }
            StreamEvent::CopyRange => {
                let source = word_at(rest, 1) & u64::MAX >> PAYLOAD_SHIFT;
                self.ranges(&[(source, false), (payload, true)], bytes);
                return Ok(3);
            }
            StreamEvent::RoiStart | StreamEvent::RoiEnd => self.change_roi(running, event),
            StreamEvent::Hello => process.code.greet(running.files, process.pid, payload)?,
            StreamEvent::Parallel if !std::mem::replace(&mut process.has_started_openmp, true) => {
                self.allow_for(OPENMP_START_INSTRUCTIONS);
            }
            StreamEvent::Parallel => self.allow_for(OPENMP_PARALLEL_INSTRUCTIONS),
            StreamEvent::ShareLoop => self.allow_for(OPENMP_LOOP_INSTRUCTIONS),
            StreamEvent::Join => self.has_joined = true,
            _ => {}
        }
        Ok(1)
    }

    fn change_roi(&mut self, running: &mut Running, event: StreamEvent) {
        if self.tap.as_ref().is_some_and(|tap| tap.wants_whole_run) {
            return;
        }
        self.enter_stretch();
        if event == StreamEvent::RoiEnd {
            self.leave_roi(running.process);
        } else {
            if !std::mem::replace(&mut self.has_roi, true) {
                self.caches.forget_counts();
                self.ledger.forget_counts();
            }
            self.processes_in_roi.insert(running.process.number);
            self.is_counting = true;
        }
        self.go_on(running);
    }

    fn lanes(&mut self, address: u64, bytes: u64, writes: bool) {
        if !(1..=u64::from(u16::MAX)).contains(&bytes) {
            return;
        }
        let word = address << PAYLOAD_SHIFT | COMPUTED | u64::from(writes);
        let level = self.span(address, bytes, word);
        self.accesses
            .extend(self.sample.map(|_| Served { word, level }));
        let tally = &mut self.ledger.cores[self.user.core].tallies[self.user.region as usize];
        tally.bytes += bytes;
        *(if writes {
            &mut tally.stores
        } else {
            &mut tally.loads
        }) += 1;
    }

    /// Goes through `bytes` from each start side by side, as a copy does.
    fn ranges(&mut self, starts: &[(u64, bool)], bytes: u64) {
        if bytes == 0 || bytes > MAX_RANGE_BYTES {
            return;
        }
        let (shift, core) = (self.line_shift, self.machine.core);
        let steps = bytes.div_ceil(RANGE_STEP);
        let cycles =
            (starts.len() as f64 / f64::from(core.width)).max(1.0 / f64::from(core.store_units));
        let turns = (bytes >> shift) + 2;
        for turn in 0..turns {
            self.stretch.range_cycles += steps as f64 * cycles / turns as f64;
            for &(start, writes) in starts {
                let address = start.max(((start >> shift) + turn) << shift);
                if address < start + bytes {
                    let level = self.line(address, writes);
                    self.stretch.ranges_served[level] += u64::from(!writes);
                }
            }
        }
        self.stretch.has_missed = true;
        let tally = &mut self.ledger.cores[self.user.core].tallies[self.user.region as usize];
        for &(_, writes) in starts {
            tally.instructions += steps;
            tally.bytes += bytes;
            *(if writes {
                &mut tally.stores
            } else {
                &mut tally.loads
            }) += steps;
        }
    }

    /// Adds the time of a library's `instructions`, at half of the core's peak rate.
    fn allow_for(&mut self, instructions: f64) {
        let tally = &mut self.ledger.cores[self.user.core].tallies[self.user.region as usize];
        tally.busy += 2.0 * instructions / f64::from(self.machine.core.width);
    }

    #[inline(always)]
    fn start_region(&mut self, running: &mut Running, id: RegionId) {
        self.enter_stretch();
        let open = &mut running.thread.open;
        let nesting = self
            .regions
            .nesting(open.last().map_or(OUTSIDE, |top| top.1.inner), id);
        open.push((region_check(id.function.0, id.block), nesting));
        if nesting.inner as usize >= self.ledger.rates.len() {
            self.add_regions();
        }
        if self.is_counting {
            self.ledger
                .count_switch(self.user.core, nesting.number, false);
        }
        self.go_on(running);
    }

    /// A forked child may end regions that it never started, and a jump may have skipped some ends.
    #[inline(always)]
    fn end_region(&mut self, running: &mut Running, check: u64) {
        let open = &mut running.thread.open;
        let Some(depth) = open.iter().rposition(|&(known, _)| known == check) else {
            return;
        };
        self.enter_stretch();
        if self.is_counting {
            self.ledger
                .count_switch(self.user.core, open[depth].1.number, true);
        }
        open.truncate(depth);
        self.go_on(running);
    }

    #[cold]
    fn add_regions(&mut self) {
        while self.ledger.rates.len() < self.regions.ids.len() {
            self.ledger.add_region();
            self.caches.add_region();
        }
    }

    #[inline(always)]
    fn enter_stretch(&mut self) {
        let User { core, region, .. } = self.user;
        if self.tap.is_some() {
            return self.enter_tapped_stretch();
        }
        (self.ledger).enter(core, region, &mut self.stretch, self.sample.is_some());
    }

    #[inline(never)]
    fn enter_tapped_stretch(&mut self) {
        let (User { core, region, .. }, work) = (self.user, self.stretch.work);
        let cycles = |ledger: &Ledger| ledger.cores[core].tallies[region as usize].cycles();
        let before = cycles(&self.ledger);
        (self.ledger).enter(core, region, &mut self.stretch, self.sample.is_some());
        if let Some(tap) = self.tap.as_mut().filter(|tap| tap.is_open) {
            tap.advance(
                work,
                (cycles(&self.ledger) - before) / self.machine.core.gigahertz,
            );
        }
    }

    /// Starts a stretch in the thread's innermost region.
    #[inline(always)]
    fn go_on(&mut self, running: &Running) {
        let open = &running.thread.open;
        let region = match self.is_counting {
            true => open.last().map_or(OUTSIDE, |top| top.1.inner),
            false => UNCOUNTED,
        };
        self.user = User::new(running.thread.core, region, running.process.number);
        if let Some(tap) = &mut self.tap {
            let ids = open
                .iter()
                .map(|(_, it)| self.regions.ids[it.inner as usize]);
            tap.is_open = self.is_counting && tap.wants(ids);
            self.sample = tap.is_open.then_some(i64::MAX);
        } else if self.sample.is_none() {
            self.consider_sampling();
        }
    }

    #[inline(always)]
    fn consider_sampling(&mut self) {
        let rates = &self.ledger.rates[self.user.region as usize];
        if rates.is_due() && self.is_counting {
            if self.sampled < FREE_SAMPLES + self.ledger.instructions / SAMPLED_SHARE {
                self.sample = Some(SAMPLE);
            } else if rates.is_unknown() {
                self.sample = Some(FIRST_SAMPLE);
            }
        }
    }
}
