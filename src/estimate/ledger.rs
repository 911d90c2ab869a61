//! What each core has done in each region, and the time that this took.

use super::caches::Traffic;
use super::code::StepWork;
use super::timing::{Backlog, CorePipeline, Latencies, Rates};
use crate::format::machine::{MAX_LEVELS, Machine};

/// What one core has done in one region. Times are in cycles.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub instructions: u64,
    pub arithmetic: u64,
    pub loads: u64,
    pub stores: u64,
    pub bytes: u64,
    pub busy: f64,
    pub cache_stalls: f64,
    pub dram_stalls: f64,
    /// Waits for DRAM's bandwidth.
    pub queueing: f64,
    /// The part of that which is for the stores of earlier regions, and the latest such region.
    pub inherited: f64,
    pub debtor: u32,
    pub traffic: Traffic,
}

impl Tally {
    pub fn cycles(&self) -> f64 {
        self.busy + self.cache_stalls + self.dram_stalls + self.queueing
    }
}

/// What the running thread has done since it was last entered in the ledger.
#[derive(Clone, Copy, Default)]
pub struct Stretch {
    pub work: StepWork,
    /// Unless this says that it has missed, the fields below are zero too.
    pub traffic: Traffic,
    /// The lines that `memcpy` and its like have read, by the level that had them.
    pub ranges_served: [u64; MAX_LEVELS + 1],
    /// The cycles that their instructions take.
    pub range_cycles: f64,
}

pub struct CoreLedger {
    pub pipeline: CorePipeline,
    /// By region.
    pub tallies: Vec<Tally>,
    /// By nesting: how often its inner region has started, and how often ended.
    pub switches: Vec<[u64; 2]>,
    backlog: Backlog,
    /// The region whose stores last added to the backlog.
    debtor: u32,
}

pub struct Ledger {
    pub cores: Vec<CoreLedger>,
    /// By region.
    pub rates: Vec<Rates>,
    pub latencies: Latencies,
    /// The cycles for which one line keeps all controllers busy.
    line_cycles: f64,
    /// How many of a copy's misses are under way at once.
    range_overlap: f64,
    /// The instructions of all cores, within the region of interest or not.
    pub instructions: u64,
    /// By region: work of the running core that is not entered yet.
    waiting: Vec<StepWork>,
    /// The regions that have some.
    waiting_regions: Vec<u32>,
}

/// About as many micro-operations as `memcpy` takes for a line.
const COPY_MICRO_OPS: u32 = 12;

impl Ledger {
    pub fn new(machine: &Machine) -> Self {
        let (latencies, core) = (Latencies::new(machine), machine.core);
        Self {
            cores: Vec::new(),
            rates: Vec::new(),
            latencies,
            line_cycles: latencies.transfer / f64::from(machine.dram.controllers),
            range_overlap: f64::from(
                (core.window / COPY_MICRO_OPS).clamp(1, core.outstanding_misses),
            ),
            instructions: 0,
            waiting: Vec::new(),
            waiting_regions: Vec::new(),
        }
    }

    pub fn add_core(&mut self, machine: &Machine) {
        self.cores.push(CoreLedger {
            pipeline: CorePipeline::new(machine),
            tallies: vec![Tally::default(); self.rates.len()],
            switches: Vec::new(),
            backlog: Backlog::default(),
            debtor: 0,
        });
    }

    pub fn add_region(&mut self) {
        self.rates.push(Rates::default());
        self.waiting.push(StepWork::default());
        for core in &mut self.cores {
            core.tallies.push(Tally::default());
        }
    }

    pub fn forget_counts(&mut self) {
        for core in &mut self.cores {
            core.tallies.fill(Tally::default());
            core.switches.clear();
            core.backlog = Backlog::default();
        }
    }

    #[inline(always)]
    pub fn count_switch(&mut self, core: usize, nesting: u32, ends: bool) {
        let switches = &mut self.cores[core].switches;
        if nesting as usize >= switches.len() {
            switches.resize(nesting as usize + 1, [0; 2]);
        }
        switches[nesting as usize][usize::from(ends)] += 1;
    }

    /// Enters `stretch`, and empties it. `was_sampled` says that the pipeline has seen it.
    ///
    /// A stretch that only hit the first level takes the same time in any order. There are very many
    /// of those, so they are added up, and wait for [`settle`](Self::settle).
    #[inline(always)]
    pub fn enter(&mut self, core: usize, region: u32, stretch: &mut Stretch, was_sampled: bool) {
        if was_sampled | stretch.traffic.has_missed | !self.cores[core].backlog.is_empty() {
            return self.enter_at_once(core, region, stretch, was_sampled);
        }
        let waiting = &mut self.waiting[region as usize];
        let was_empty = waiting.is_empty();
        waiting.add(std::mem::take(&mut stretch.work));
        if was_empty {
            self.waiting_regions.push(region);
        }
    }

    /// Enters the work that waits. All of it must be `core`'s, and from one piece of a stream.
    pub fn settle(&mut self, core: usize) {
        while let Some(region) = self.waiting_regions.pop() {
            let work = std::mem::take(&mut self.waiting[region as usize]);
            let spent = self.rates[region as usize].apply(work.instructions(), 0.0);
            self.count_work(core, region, work).busy += spent.busy;
        }
    }

    #[inline(always)]
    fn count_work(&mut self, core: usize, region: u32, work: StepWork) -> &mut Tally {
        let tally = &mut self.cores[core].tallies[region as usize];
        self.instructions += work.instructions();
        tally.instructions += work.instructions();
        tally.arithmetic += work.arithmetic();
        tally.loads += work.loads();
        tally.stores += work.stores();
        tally.bytes += work.bytes();
        tally
    }

    #[inline(never)]
    fn enter_at_once(
        &mut self,
        core: usize,
        region: u32,
        stretch: &mut Stretch,
        was_sampled: bool,
    ) {
        let stretch = std::mem::take(stretch);
        let work = stretch.work;
        self.count_work(core, region, work);
        let (ledger, memory) = (&mut self.cores[core], self.latencies.memory);
        let slow = |level: usize| f64::from(self.latencies.if_slow(level));
        let loading = |level: usize| f64::from(stretch.traffic.loads_served[level]) * slow(level);
        let copying =
            |level: usize| stretch.ranges_served[level] as f64 * slow(level) / self.range_overlap;
        let latency: f64 = (1..=memory).map(loading).sum();
        let rates = &mut self.rates[region as usize];
        let spent = if was_sampled {
            let spent = ledger.pipeline.take_spent();
            rates.learn(work.instructions(), latency, spent);
            spent
        } else {
            rates.apply(work.instructions(), latency)
        };

        let tally = &mut ledger.tallies[region as usize];
        let before = tally.cycles();
        let for_dram = spent.stalled * loading(memory) / latency.max(1.0);
        tally.busy += spent.busy + stretch.range_cycles;
        tally.cache_stalls += spent.stalled - for_dram + (1..memory).map(copying).sum::<f64>();
        tally.dram_stalls += for_dram + copying(memory);
        let Traffic {
            served,
            dram_reads,
            dram_writes,
            ..
        } = stretch.traffic;
        for (total, count) in tally.traffic.served.iter_mut().zip(served) {
            *total += count;
        }
        tally.traffic.dram_reads += dram_reads;
        tally.traffic.dram_writes += dram_writes;

        let cycles = tally.cycles() - before;
        let busy = (dram_reads + dram_writes) as f64 * self.line_cycles;
        let loads_from_dram =
            stretch.traffic.loads_served[memory] > 0 || stretch.ranges_served[memory] > 0;
        // A library is likely to miss, or to hold a fence.
        if loads_from_dram || work.calls_out() {
            let wait = ledger.backlog.wait_for_all(cycles, busy);
            tally.queueing += wait;
            let inherited = wait - (busy - cycles).max(0.0);
            if inherited > 0.0 && ledger.debtor != region {
                (tally.inherited, tally.debtor) = (tally.inherited + inherited, ledger.debtor);
            }
        } else {
            ledger.backlog.add(cycles, busy);
            if busy > cycles {
                ledger.debtor = region;
            }
        }
    }
}
