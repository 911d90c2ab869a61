//! Turns what a model has counted into the contents of an estimate's files.

use std::collections::BTreeMap;

use super::ledger::Tally;
use super::model::MachineModel;
use super::regions::OUTSIDE;
use super::timing::queueing_cycles;
use crate::format::estimate::{Estimate, Limit, RegionEstimate};
use crate::format::ids::RegionId;
use crate::format::sniper_reuse::{Reuse, Segment, Switch};
use crate::format::sniper_stats::{Provenance, RegionStats, Sample, Stats};

/// DRAM that is busy for this share of a region's time limits it.
const BUSY_SHARE: f64 = 0.5;
/// A region would gain from a larger cache if its data is at most this many times the last level.
const NEARLY_FITS: u64 = 4;

/// The estimate of one rank, or of a program without MPI, on one machine.
pub struct RankResults {
    /// For `estimate.json`.
    pub estimate: Estimate,
    /// For `pimprofstats.out`, with a thread for each core.
    pub stats: Stats,
    /// For `pimprofreuse.out`, by core.
    pub reuse: Vec<Reuse>,
    /// Whether a region of interest started. If none did, the whole run was counted.
    pub has_roi: bool,
    /// What makes the numbers less sure than usual.
    pub doubts: Vec<String>,
    /// The waits for stores that are in the times of other regions than those that stored.
    pub store_waits: Vec<StoreWait>,
}

/// The time for which one region waits until DRAM has taken the stores of another.
pub struct StoreWait {
    /// The region in whose time it is.
    pub waiter: RegionId,
    /// The region that stored.
    pub storer: RegionId,
    /// How long it lasts.
    pub ns: f64,
}

impl RankResults {
    pub(super) fn of(model: &MachineModel, partial: Option<String>, unmarked_share: f64) -> Self {
        let reuse: Vec<_> = (0..model.ledger.cores.len())
            .map(|core| reuse(model, core))
            .collect();
        let mut is_named = vec![false; model.regions.ids.len()];
        for switch in reuse.iter().flat_map(|core| &core.switches) {
            is_named[switch.from as usize + 1] = true;
            is_named[switch.to as usize + 1] = true;
        }
        for &member in reuse
            .iter()
            .flat_map(|core| &core.segments)
            .flat_map(|it| &it.members)
        {
            is_named[member as usize + 1] = true;
        }
        is_named[OUTSIDE as usize] = true;
        let regions =
            (OUTSIDE as usize..is_named.len()).filter_map(|it| region(model, it, is_named[it]));
        let (estimates, regions) = regions.unzip();

        let mut doubts = Vec::new();
        if model.caches.reuse_is_cut() {
            doubts.push("too many sets of regions share lines, so some reuse is left out; loops as regions have fewer".into());
        }
        // A crash or a signal may leave a few words unwritten.
        if model.unknown_steps > 100 {
            let steps = model.unknown_steps;
            doubts.push(format!(
                "{steps} runs of blocks are left out, as the program's files do not show their code: \
                 link without -fbasic-block-sections and -fsplit-machine-functions"
            ));
        }
        let origin = if partial.is_some() {
            Provenance::PartialEstimate
        } else {
            Provenance::Estimate
        };
        Self {
            estimate: Estimate {
                machine: model.machine.peaks(),
                partial,
                unmarked_share,
                regions: estimates,
            },
            stats: Stats { regions, origin },
            reuse,
            has_roi: model.has_roi,
            doubts,
            store_waits: store_waits(model),
        }
    }
}

/// For each region, the longest such wait on any core.
fn store_waits(model: &MachineModel) -> Vec<StoreWait> {
    let ids = &model.regions.ids;
    let waits = (OUTSIDE as usize..ids.len()).filter_map(|region| {
        let tallies = model.ledger.cores.iter().map(|core| &core.tallies[region]);
        let longest = tallies.max_by(|a, b| a.inherited.total_cmp(&b.inherited))?;
        (longest.debtor >= OUTSIDE).then(|| StoreWait {
            waiter: ids[region],
            storer: ids[longest.debtor as usize],
            ns: longest.inherited / model.machine.core.gigahertz,
        })
    });
    waits.collect()
}

/// The first region is not counted, and has no place in the files.
fn bblid(region: u32) -> u64 {
    u64::from(region - OUTSIDE)
}

fn reuse(model: &MachineModel, core: usize) -> Reuse {
    let segments = model.caches.reuse(core).map(|(members, count)| Segment {
        head: bblid(members[0]),
        count,
        members: members.iter().copied().map(bblid).collect(),
        line: 0,
    });
    let mut counts: BTreeMap<_, u64> = BTreeMap::new();
    for (nesting, [starts, ends]) in model
        .regions
        .nestings
        .iter()
        .zip(&model.ledger.cores[core].switches)
    {
        let (outer, inner) = (bblid(nesting.outer), bblid(nesting.inner));
        *counts.entry((outer, inner)).or_default() += starts;
        *counts.entry((inner, outer)).or_default() += ends;
    }
    let switches = counts.into_iter().filter(|&(_, count)| count > 0);
    Reuse {
        segments: segments.collect(),
        switches: (switches.map(|((from, to), count)| Switch {
            from,
            to,
            count,
            line: 0,
        }))
        .collect(),
    }
}

/// A region that did nothing is left out, unless the reuse file names it.
fn region(
    model: &MachineModel,
    region: usize,
    is_named: bool,
) -> Option<(RegionEstimate, RegionStats)> {
    let latencies = model.ledger.latencies;
    let tallies = model
        .ledger
        .cores
        .iter()
        .map(|core| core.tallies[region])
        .enumerate();
    let mut tallies: Vec<_> = tallies
        .filter(|(_, it)| it.instructions > 0 || it.cycles() > 0.0)
        .collect();
    let threads = tallies.len() as u32;
    if tallies.is_empty() {
        tallies.push(is_named.then(Default::default)?);
    }
    let sum = |field: &dyn Fn(&Tally) -> u64| tallies.iter().map(|(_, it)| field(it)).sum::<u64>();
    let mut estimate = RegionEstimate {
        id: model.regions.ids[region],
        threads,
        time_ns: 0.0,
        instructions: sum(&|it| it.instructions),
        loads: sum(&|it| it.loads),
        stores: sum(&|it| it.stores),
        bytes: sum(&|it| it.bytes),
        arithmetic: sum(&|it| it.arithmetic),
        misses: Vec::from_iter(
            (0..latencies.memory)
                .map(|level| sum(&|it| it.traffic.served[level + 1..].iter().sum())),
        ),
        dram_reads: sum(&|it| it.traffic.dram_reads),
        dram_writes: sum(&|it| it.traffic.dram_writes),
        footprint_bytes: model.caches.footprint_bytes(region),
        limit: Limit::Compute,
    };

    let all = [estimate.dram_accesses()];
    let accesses = Some(model.caches.by_controller(region))
        .filter(|it| it.len() > 1)
        .unwrap_or(&all);
    if threads > 1 {
        for (_, tally) in &mut tallies {
            let stalls = tally.dram_stalls / f64::from(latencies.by_level[latencies.memory].max(1));
            tally.queueing += queueing_cycles(tally.cycles(), stalls, accesses, latencies.transfer);
        }
    }
    let slowest = tallies
        .iter()
        .map(|(_, it)| it)
        .max_by(|a, b| a.cycles().total_cmp(&b.cycles()))?;
    let gigahertz = model.machine.core.gigahertz;
    estimate.time_ns = slowest.cycles() / gigahertz;
    let dram_cycles = *accesses.iter().max()? as f64 * latencies.transfer;
    estimate.limit = limit(model, &estimate, slowest, dram_cycles);

    let samples = tallies.iter().map(|(core, tally)| Sample {
        thread: *core as u64,
        time_ns: tally.cycles() / gigahertz,
        instructions: tally.instructions,
        memory_accesses: tally.traffic.dram_reads + tally.traffic.dram_writes,
    });
    let stats = RegionStats {
        id: estimate.id,
        bblid: bblid(region as u32),
        line: 0,
        samples: samples.collect(),
    };
    Some((estimate, stats))
}

/// `dram_cycles` is the time for which the busiest controller works for the region.
fn limit(
    model: &MachineModel,
    region: &RegionEstimate,
    slowest: &Tally,
    dram_cycles: f64,
) -> Limit {
    let is_dram_busy = dram_cycles.max(slowest.queueing) > BUSY_SHARE * slowest.cycles();
    let last_level = model.machine.caches().last().map_or(0, |cache| {
        cache.bytes() * u64::from(region.threads.div_ceil(cache.shared_by))
    });
    let fetches_again =
        region.dram_reads * u64::from(model.machine.line_bytes) > 2 * region.footprint_bytes;
    if !is_dram_busy && 2.0 * slowest.busy >= slowest.cycles() {
        Limit::Compute
    } else if slowest.cache_stalls > slowest.dram_stalls + slowest.queueing && !is_dram_busy
        || fetches_again && region.footprint_bytes <= NEARLY_FITS * last_level
    {
        Limit::CacheCapacity
    } else if is_dram_busy {
        Limit::Bandwidth
    } else {
        Limit::Latency
    }
}
