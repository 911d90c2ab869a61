//! Where the model is: which thread runs on which core, in which region, and whether it is sampled.

use rustc_hash::FxHashSet;

use super::dealing::{Dealer, Hand};
use crate::estimate::caches::{Caches, User};
use crate::estimate::code::{CodeFiles, ProcessCode};
use crate::estimate::ledger::{Ledger, Stretch};
use crate::estimate::regions::{Nesting, OUTSIDE, RegionNumbers, UNCOUNTED};
use crate::estimate::tap::Tap;
use crate::estimate::timing::Served;
use crate::format::ids::RegionId;
use crate::format::machine::Machine;
use crate::format::memory_stream::{StreamEvent, region_check};

/// The length of a sample, in micro-operations. A region that has none yet gets a short one
/// whatever it costs.
const SAMPLE: i64 = 2000;
const FIRST_SAMPLE: i64 = 100;
/// Samples may take this many micro-operations, and one for every [`SAMPLED_SHARE`] instructions.
const FREE_SAMPLES: u64 = 1 << 20;
const SAMPLED_SHARE: u64 = 256;

/// One process of the program.
pub struct Process {
    pub pid: u32,
    /// Tells its memory from that of others.
    pub number: u32,
    pub code: ProcessCode,
    pub has_started_openmp: bool,
}

/// One thread of the program.
pub struct ModelledThread {
    /// The core that it runs on. That is its own, except in work that is dealt to another.
    pub(super) core: usize,
    pub(super) own_core: usize,
    /// The core that it started on.
    first_core: usize,
    pub(super) hand: Hand,
    /// Its open regions, each with what pairs it with its end.
    open: Vec<(u64, Nesting)>,
    innermost: u32,
}

impl ModelledThread {
    /// Ends the open region with this `check`. A forked child may end regions that it never started,
    /// and a jump may have skipped some ends.
    #[inline(always)]
    fn close(&mut self, check: u64) -> Option<Nesting> {
        if self.open.last()?.0 != check {
            let depth = self.open.iter().rposition(|&(known, _)| known == check)?;
            self.open.truncate(depth + 1);
        }
        let (_, nesting) = self.open.pop()?;
        self.innermost = nesting.outer;
        Some(nesting)
    }
}

/// The thread whose words are being read.
pub struct Running<'a> {
    pub thread: &'a mut ModelledThread,
    pub process: &'a mut Process,
    pub files: &'a mut CodeFiles,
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
    pub(super) has_joined: bool,
    pub(super) dealer: Dealer,
    pub(super) line_shift: u32,
    pub(super) user: User,
    pub(super) stretch: Stretch,
    /// The micro-operations that are left of the sample, if one is under way.
    pub(super) sample: Option<i64>,
    pub(super) sampled: u64,
    /// The accesses of the sampled segment so far.
    pub(super) accesses: Vec<Served>,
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
            dealer: Dealer::new(machine.cores as usize),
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

    /// Whether a tap listens to the running code.
    #[inline(always)]
    pub(super) fn is_tapped(&self) -> bool {
        self.tap.as_ref().is_some_and(|tap| tap.is_open)
    }

    /// Gives a new thread the core that has the fewest. On a host with few cores, a thread may end
    /// before its sibling starts, so it keeps its core until some thread has been waited for.
    pub fn start_thread(&mut self) -> ModelledThread {
        if std::mem::take(&mut self.has_joined) {
            for core in self.cores_of_ended.drain(..) {
                self.threads_on[core] -= 1;
            }
        }
        let cores = 0..self.threads_on.len();
        let core = cores.min_by_key(|&core| self.threads_on[core]).unwrap_or(0);
        self.threads_on[core] += 1;
        self.add_cores_up_to(core);
        ModelledThread {
            core,
            own_core: core,
            first_core: core,
            hand: Hand::default(),
            open: Vec::new(),
            innermost: OUTSIDE,
        }
    }

    pub(super) fn add_cores_up_to(&mut self, core: usize) {
        while self.ledger.cores.len() <= core {
            self.caches.add_core();
            self.ledger.add_core(self.machine);
        }
    }

    /// Takes up the running thread on its core.
    pub(super) fn resume(&mut self, running: &Running) {
        self.accesses.clear();
        self.go_on(running);
        self.caches.switch_to(self.user.core, self.user.process);
    }

    pub fn end_thread(&mut self, thread: &ModelledThread) {
        self.cores_of_ended.push(thread.first_core);
    }

    /// Notes that a process has left its region of interest, or has ended.
    pub fn leave_roi(&mut self, process: &Process) {
        if self.processes_in_roi.remove(&process.number) {
            self.is_counting = !self.processes_in_roi.is_empty();
        }
    }

    pub(super) fn change_roi(&mut self, running: &mut Running, event: StreamEvent) {
        if self.tap.as_ref().is_some_and(|tap| tap.wants_whole_run) {
            return;
        }
        self.settle();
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

    #[inline(always)]
    pub(super) fn start_region(&mut self, running: &mut Running, id: RegionId) {
        self.enter_stretch();
        let nesting = self.regions.nesting(running.thread.innermost, id);
        if nesting.inner as usize >= self.ledger.rates.len() {
            self.add_regions();
        }
        running.thread.innermost = nesting.inner;
        (running.thread.open).push((region_check(id.function.0, id.block), nesting));
        self.switch_region(running, nesting, false);
    }

    #[inline(always)]
    pub(super) fn end_region(&mut self, running: &mut Running, check: u64) {
        if let Some(nesting) = running.thread.close(check) {
            self.enter_stretch();
            self.switch_region(running, nesting, true);
        }
    }

    #[inline(always)]
    fn switch_region(&mut self, running: &Running, nesting: Nesting, ends: bool) {
        if self.is_counting {
            (self.ledger).count_switch(self.user.core, nesting.number, ends);
        }
        if self.is_counting && self.tap.is_none() {
            self.user.enter(running.thread.innermost);
            self.consider_sampling();
        } else {
            self.go_on(running);
        }
    }

    #[cold]
    fn add_regions(&mut self) {
        while self.ledger.rates.len() < self.regions.ids.len() {
            self.ledger.add_region();
            self.caches.add_region();
        }
    }

    #[inline(always)]
    pub(super) fn enter_stretch(&mut self) {
        let User { core, region, .. } = self.user;
        if self.tap.is_some() {
            return self.enter_tapped_stretch();
        }
        (self.ledger).enter(core, region, &mut self.stretch, self.sample.is_some());
    }

    /// Brings the ledger up to date.
    pub(super) fn settle(&mut self) {
        self.enter_stretch();
        self.ledger.settle(self.user.core);
        self.dealer.count(self.user.core, self.ledger.instructions);
    }

    #[inline(never)]
    fn enter_tapped_stretch(&mut self) {
        let (User { core, region, .. }, work) = (self.user, self.stretch.work);
        let cycles = |ledger: &Ledger| ledger.cores[core].tallies[region as usize].cycles();
        let before = cycles(&self.ledger);
        (self.ledger).enter(core, region, &mut self.stretch, self.sample.is_some());
        self.ledger.settle(core);
        if let Some(tap) = self.tap.as_mut().filter(|tap| tap.is_open) {
            tap.advance(
                work,
                (cycles(&self.ledger) - before) / self.machine.core.gigahertz,
            );
        }
    }

    /// Starts a stretch in the thread's innermost region.
    #[inline(never)]
    pub(super) fn go_on(&mut self, running: &Running) {
        let region = match self.is_counting {
            true => running.thread.innermost,
            false => UNCOUNTED,
        };
        self.user = User::new(running.thread.core, region, running.process.number);
        if self.tap.is_some() {
            self.set_tap(running);
        } else {
            self.consider_sampling();
        }
    }

    /// Opens the tap if it wants one of the thread's regions. Unless it may skim, all that it gets is sampled.
    #[inline(never)]
    fn set_tap(&mut self, running: &Running) {
        if let Some(tap) = &mut self.tap {
            let open = running.thread.open.iter();
            let ids = open.map(|(_, it)| self.regions.ids[it.inner as usize]);
            tap.is_open = self.is_counting && tap.wants(ids);
            self.sample = (tap.is_open && !tap.may_skim).then_some(i64::MAX);
        }
    }

    #[inline(always)]
    pub(super) fn consider_sampling(&mut self) {
        let rates = &self.ledger.rates[self.user.region as usize];
        if rates.is_due() && self.is_counting && self.sample.is_none() {
            if self.sampled < FREE_SAMPLES + self.ledger.instructions / SAMPLED_SHARE {
                self.sample = Some(SAMPLE);
            } else if rates.is_unknown() {
                self.sample = Some(FIRST_SAMPLE);
            }
        }
    }
}
