//! The caches see every access, but the pipeline is too slow to see every instruction. It runs on
//! samples, and a region's latest samples give the time of what lies between them.

/// Cycles that a core has spent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    /// On instructions, wrong branches and quick loads. These grow with the instructions.
    pub busy: f64,
    /// On waiting for slow loads. These grow with the misses.
    pub stalled: f64,
}

/// Older samples fade once there are this many instructions.
const REMEMBERED_INSTRUCTIONS: f64 = 20_000.0;
/// The instructions between samples, over the square root of all that the region has run. So a
/// short run is sampled densely, and a long one costs ever less.
const GAP_FACTOR: f64 = 60.0;
/// The weight, in cycles, of the guess that a slow load is not overlapped.
const GUESS_CYCLES: f64 = 30.0;

/// What the samples say of one region.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    instructions: f64,
    /// The sum of the slow loads' latencies.
    latency: f64,
    spent: Spent,
    cycles_per_instruction: f64,
    /// The share of a slow load's latency that is not overlapped.
    exposure: f64,
    total_instructions: u64,
    next_sample: u64,
}

impl Rates {
    pub fn is_due(&self) -> bool {
        self.total_instructions >= self.next_sample
    }

    pub fn is_unknown(&self) -> bool {
        self.instructions == 0.0
    }

    /// Learns that `instructions`, whose slow loads had this `latency` in all, took `spent`.
    pub fn learn(&mut self, instructions: u64, latency: f64, spent: Spent) {
        if instructions == 0 {
            return;
        }
        let kept = if self.instructions > REMEMBERED_INSTRUCTIONS {
            0.5
        } else {
            1.0
        };
        self.instructions = kept * self.instructions + instructions as f64;
        self.latency = kept * self.latency + latency;
        self.spent.busy = kept * self.spent.busy + spent.busy;
        self.spent.stalled = kept * self.spent.stalled + spent.stalled;
        self.cycles_per_instruction = self.spent.busy / self.instructions;
        self.exposure = (self.spent.stalled + GUESS_CYCLES) / (self.latency + GUESS_CYCLES);
        self.total_instructions += instructions;
        let gap = GAP_FACTOR * (self.total_instructions as f64).sqrt();
        self.next_sample = self.total_instructions + gap as u64;
    }

    /// The time of `instructions` that the pipeline has not seen.
    #[inline(always)]
    pub fn apply(&mut self, instructions: u64, latency: f64) -> Spent {
        self.total_instructions += instructions;
        Spent {
            busy: f64::from(instructions as u32) * self.cycles_per_instruction,
            stalled: latency * self.exposure,
        }
    }
}
