//! The simple placements that PIMProf compares its answer with.

use super::model::{Candidate, Model};
use crate::format::decisions::Side;
use crate::format::ids::RegionId;

impl Model {
    /// Every region on one side.
    pub fn all_on(&self, side: Side) -> Vec<Side> {
        vec![side; self.regions.len()]
    }

    /// Each region on the side where it alone is faster.
    pub fn greedy(&self) -> Vec<Side> {
        self.offload_where(|region| region.gain_ns() > 0.0)
    }

    /// PIM for the marked regions that, in the PIM run, have more than 5 DRAM accesses per 1000
    /// instructions, more than 15 threads, and more than 1% of all instructions.
    pub fn mpki(&self) -> Vec<Side> {
        let total: u128 = self
            .regions
            .iter()
            .map(|region| u128::from(region.pim_instructions))
            .sum();
        self.offload_where(|region| {
            let instructions = u128::from(region.pim_instructions);
            region.id != RegionId::OUTSIDE
                && 1000 * u128::from(region.pim_memory_accesses) > 5 * instructions
                && region.parallelism > 15
                && 100 * instructions > total
        })
    }

    fn offload_where(&self, rule: impl Fn(&Candidate) -> bool) -> Vec<Side> {
        self.regions
            .iter()
            .map(|region| if rule(region) { Side::Pim } else { Side::Cpu })
            .collect()
    }
}
