//! What the cost of a placement depends on.

use crate::format::ids::RegionId;
use crate::format::sniper_stats::Provenance;

/// A region of the CPU run, with what the PIM run adds. One that the PIM run lacks has zeros there.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The marker's ids.
    pub id: RegionId,
    /// Its rank in the CPU run.
    pub bblid: u64,
    /// The slowest thread's time in the CPU run.
    pub cpu_ns: f64,
    /// The slowest thread's time in the PIM run.
    pub pim_ns: f64,
    /// The threads that spent time in it in the PIM run.
    pub parallelism: usize,
    /// Instructions of all threads in the CPU run.
    pub cpu_instructions: u64,
    /// Instructions of all threads in the PIM run.
    pub pim_instructions: u64,
    /// DRAM accesses of all threads in the PIM run.
    pub pim_memory_accesses: u64,
}

/// Control passing from one region to another. Both are indices into [`Model::regions`].
#[derive(Clone, Copy, Debug)]
pub struct Transition {
    /// The region left.
    pub from: usize,
    /// The region entered or resumed.
    pub to: usize,
    /// The largest count of any thread.
    pub count: u64,
}

/// The region left, the region entered, and how often one thread did so.
pub type Passage = (usize, usize, u64);

/// A reuse segment: regions that share a cache line, as indices into [`Model::regions`].
#[derive(Clone, Debug)]
pub struct SharedLine {
    /// The region that has the line first.
    pub head: usize,
    /// The rest, each once. There is at least one.
    pub others: Vec<usize>,
    /// How often they shared one, in all threads.
    pub count: u64,
}

/// Everything that the cost of a placement depends on, apart from the [`Costs`](super::Costs).
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// The regions of the CPU run, in the order of their BBLIDs.
    pub regions: Vec<Candidate>,
    /// Each ordered pair of regions at most once.
    pub switches: Vec<Transition>,
    /// The same switches, thread by thread.
    pub(super) passages: Vec<Passage>,
    /// The reuse segments, each once.
    pub segments: Vec<SharedLine>,
    /// Whether the times were simulated, or those of either run estimated.
    pub origin: Provenance,
    /// Doubts about how the profiles fit together, to show to the user.
    pub warnings: Vec<String>,
    /// Doubts about the CPU run's times, to show to the user.
    pub timing_doubts: Vec<String>,
    /// Why the PIM run's times would give a false answer, if they would.
    pub missing_regions: Option<String>,
    /// Why the switch counts would give a false answer, if they would.
    pub false_switches: Option<String>,
}
