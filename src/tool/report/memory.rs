//! What `pimtool estimate` adds to the page: each region's memory traffic, and the roofline plot.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::binary::profile::Profile;
use crate::binary::{Binary, Position};
use crate::format::estimate::{Estimate, Peaks, RegionEstimate};
use crate::format::sniper_stats::Stats;

/// A region with less of the run than this would only crowd the plot.
const LEAST_PLOTTED_SHARE: f64 = 0.005;

/// One machine's estimate, laid over a binary.
pub struct EstimatedRun {
    pub machine: Peaks,
    pub regions: HashMap<Position, RegionEstimate>,
    pub unmarked_share: f64,
}

/// One machine in the roofline plot.
#[derive(Serialize)]
pub struct Roof<'a> {
    name: &'a str,
    peak: f64,
    bandwidth: f64,
    /// The function's index, the region's number, its place in the plot, and its heat.
    points: Vec<(usize, u32, f64, f64, f64)>,
}

impl EstimatedRun {
    /// If `profile`, which was read from `file`, is an estimate, reads the rest of that estimate.
    pub fn beside(binary: &Binary, file: &Path, profile: &Profile) -> Result<Option<Self>> {
        if !profile.stats.as_ref().is_some_and(Stats::is_estimate) {
            return Ok(None);
        }
        let locate = |region: RegionEstimate| Some((binary.position(region.id)?, region));
        Ok(Estimate::beside(file)?.map(|estimate| Self {
            machine: estimate.machine,
            regions: estimate.regions.into_iter().filter_map(locate).collect(),
            unmarked_share: estimate.unmarked_share,
        }))
    }

    /// The machine's part of the plot. The axes are logarithmic, so regions with no arithmetic or no
    /// DRAM access are left out.
    pub fn roof(&self, binary: &Binary, profile: &Profile) -> Roof<'_> {
        let least = LEAST_PLOTTED_SHARE * profile.total().time_ns;
        let point = |(at, region): (&Position, &RegionEstimate)| {
            let heat = profile.samples[at.function][at.region].time_ns;
            let per_byte = region.arithmetic_per_dram_byte(&self.machine)?;
            let per_ns = region.arithmetic as f64 / region.time_ns;
            let number = binary.functions()[at.function].regions()[at.region].number;
            (heat >= least && per_ns.is_normal()).then_some((
                at.function,
                number,
                per_byte,
                per_ns,
                heat,
            ))
        };
        let mut points: Vec<_> = self.regions.iter().filter_map(point).collect();
        // Large dots go below small ones.
        points.sort_by(|a, b| b.4.total_cmp(&a.4).then((a.0, a.1).cmp(&(b.0, b.1))));
        Roof {
            name: &self.machine.name,
            peak: self.machine.operations_per_ns,
            bandwidth: self.machine.dram_bytes_per_ns,
            points,
        }
    }
}
