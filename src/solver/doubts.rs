//! Signs, in a simulation's own files, that its numbers would mislead.

use std::collections::HashMap;
use std::path::Path;

use super::cost::Costs;
pub use super::model::Passage;
use crate::format::ids::RegionId;
use crate::format::sniper_reuse::{REUSE_FILE, Reuse};
use crate::format::sniper_stats::{RegionStats, Stats};

/// A *stay* in a region lasts from a switch to it until the next switch. Sniper charges an
/// instruction when it leaves the core's window of 128. So if a stay has fewer instructions than
/// this, at least half its time is charged to whatever follows it.
const SHORTEST_TIMED_STAY: u64 = 256;
/// No marker is shorter than a load of its command and the `xchg`.
pub const LEAST_MARKER_INSTRUCTIONS: f64 = 2.0;
/// The window also shifts a few instructions from one region to the next.
const SHIFTED_INSTRUCTIONS: u64 = 16;

/// The shares from which each sign is worth a warning.
const NOTABLE_SHORT_SHARE: f64 = 0.1;
const NOTABLE_MARKER_SHARE: f64 = 0.05;
const NOTABLE_COST_SHARE: f64 = 0.01;

/// How far one simulated run can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Doubts {
    /// The share of the time that is in regions too short to time.
    pub short_share: f64,
    /// The share of the instructions that are markers'.
    pub marker_share: f64,
    /// What shows that the switches were not all counted in the region of interest, if it matters.
    pub false_switches: Option<String>,
}

/// The switches of the run whose statistics were read from `file`, from the reuse file beside that.
/// There are none if it is missing or is another run's.
pub fn passages_beside(file: &Path, stats: &Stats) -> Option<Vec<Passage>> {
    let reuse = Reuse::read(&file.with_file_name(REUSE_FILE)).ok()?;
    let index = |bblid| (stats.regions.binary_search_by_key(&bblid, |it| it.bblid)).ok();
    (reuse.switches.iter())
        .map(|switch| Some((index(switch.from)?, index(switch.to)?, switch.count)))
        .collect()
}

impl Doubts {
    /// Judges a run in which each marker takes `marker_instructions`.
    pub fn of(stats: &Stats, passages: &[Passage], marker_instructions: f64) -> Self {
        // An estimate leaves the markers out, and charges each region at once.
        if stats.is_estimate() {
            return Self::default();
        }
        let regions = &stats.regions;
        let mut stays = vec![0u64; regions.len()];
        for &(_, to, count) in passages {
            stays[to] = stays[to].saturating_add(count);
        }
        let time_ns: f64 = regions.iter().map(RegionStats::time_ns).sum();
        let false_switches = false_switches(regions, passages, &stays, time_ns);
        if false_switches.is_some() {
            // The other two signs rest on the switch counts.
            return Self {
                false_switches,
                ..Self::default()
            };
        }
        let measured = || (regions.iter().zip(&stays)).filter(|(it, _)| it.instructions() > 0);
        let short_ns: f64 = measured()
            .filter(|(it, stays)| it.instructions() < stays.saturating_mul(SHORTEST_TIMED_STAY))
            .map(|(it, _)| it.time_ns())
            .sum();
        let instructions: f64 = regions.iter().map(|it| it.instructions() as f64).sum();
        let markers: f64 = measured().map(|(_, &stays)| stays as f64).sum();
        Self {
            short_share: short_ns / time_ns.max(f64::MIN_POSITIVE),
            marker_share: (markers * marker_instructions / instructions.max(1.0)).min(1.0),
            false_switches,
        }
    }

    /// What to tell the user about the run in `file`, each with its remedy.
    pub fn warnings(&self, file: &Path) -> Vec<String> {
        let file = file.display();
        let mut warnings = Vec::new();
        if self.short_share >= NOTABLE_SHORT_SHARE || self.marker_share >= NOTABLE_MARKER_SHARE {
            warnings.push(format!(
                "{file}: {:.1}% of the time is in regions too short to time, so it may belong to \
                 their neighbours, and at least {:.1}% of the instructions are markers'. Pick \
                 longer regions with `pimtool choose`, build with --pim-regions, and simulate again",
                100.0 * self.short_share,
                100.0 * self.marker_share,
            ));
        }
        warnings.extend((self.false_switches.iter()).map(|sign| format!("{file}: {sign}")));
        warnings
    }
}

/// Sniper counts switches outside the region of interest too, but instructions only inside it.
/// Every stay in a region runs a marker, so a region cannot have more stays than instructions.
fn false_switches(
    regions: &[RegionStats],
    passages: &[Passage],
    stays: &[u64],
    time_ns: f64,
) -> Option<String> {
    let instructions: Vec<u64> = regions.iter().map(RegionStats::instructions).collect();
    let is_measured = |at: usize| instructions[at] > 0 && regions[at].id != RegionId::OUTSIDE;
    let is_overrun = |at: usize| stays[at] > instructions[at].saturating_add(SHIFTED_INSTRUCTIONS);

    // Switches among regions that ran only outside the region of interest do not matter: those
    // regions take no time on either side.
    let mut suspect: HashMap<usize, f64> = HashMap::new();
    for &(from, to, count) in passages {
        if (is_measured(from) || is_measured(to))
            && let Some(overrun) = [to, from].into_iter().find(|&at| is_overrun(at))
        {
            *suspect.entry(overrun).or_default() += count as f64;
        }
    }
    let cost_ns = suspect.values().sum::<f64>() * Costs::DEFAULT.switch;
    let worst = suspect.into_keys().max_by_key(|&at| (stays[at], at));
    let sign = match worst.filter(|_| cost_ns > NOTABLE_COST_SHARE * time_ns) {
        Some(at) => format!(
            "control passes to region {} {} times, but it ran only {} instructions",
            regions[at].id, stays[at], instructions[at]
        ),
        None => {
            let measured = || (0..regions.len()).filter(|&at| is_measured(at));
            let switches: f64 = measured().map(|at| stays[at] as f64).sum();
            let all: f64 = measured().map(|at| instructions[at] as f64).sum();
            let allowed = all / LEAST_MARKER_INSTRUCTIONS + SHIFTED_INSTRUCTIONS as f64;
            (switches > allowed)
                .then(|| format!("there are {switches} switches in only {all} instructions"))?
        }
    };
    Some(format!(
        "{sign}. Sniper counts switches outside the region of interest too, so this code also ran \
         before it. Count them with `pimtool trace --switches FILE PROGRAM`, and give `pimtool \
         solve` --switches FILE"
    ))
}
