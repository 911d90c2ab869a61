//! Joining a CPU run and a PIM run of one program.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::model::{Candidate, Model, Passage, SharedLine, Transition};
use crate::format::ids::{FunctionId, RegionId};
use crate::format::sniper_reuse::Reuse;
use crate::format::sniper_stats::{Provenance, RegionStats, Stats};

/// No simulation comes near this limit. It keeps the minimum cut's sums within 128 bits.
pub(super) const MAX_TOTAL_COUNT: u64 = 1 << 62;
/// A PIM run may lack regions with this share of the CPU run's time, since a program takes slightly
/// different paths with another number of threads.
pub(super) const MAX_MISSING_SHARE: f64 = 0.01;

/// What a file holds, with the name by which messages call it.
pub type Named<'a, T> = (&'a Path, &'a T);

impl Model {
    /// It is an error if the three come from different programs.
    pub fn join(
        (cpu_path, cpu): Named<Stats>,
        (pim_path, pim): Named<Stats>,
        (reuse_path, reuse): Named<Reuse>,
    ) -> Result<Self> {
        let (cpu_name, pim_name, reuse_name) =
            (cpu_path.display(), pim_path.display(), reuse_path.display());
        if let Some(region) = sign_of_another_program(cpu, pim) {
            bail!(
                "{cpu_name}: line {}: function {} is not in {pim_name}, and the two have little else in common: \
                 they are profiles of different programs, or of different builds",
                region.line,
                region.id.function
            );
        }
        let origins = [Provenance::PartialEstimate, Provenance::Estimate].into_iter();
        let mut origins = origins.filter(|&origin| origin == cpu.origin || origin == pim.origin);
        let mut model = Self {
            origin: origins.next().unwrap_or_default(),
            ..Self::default()
        };
        model.add_regions(cpu, pim, pim_path);
        model
            .add_reuse(reuse)
            .with_context(|| format!("{reuse_name} does not fit {cpu_name}"))?;
        if let Some(region) = model.first_region_never_left(cpu) {
            let line = region.line;
            let doubt =
                format!("{cpu_name}: line {line}: {reuse_name} has no switch from this region");
            ensure!(
                !model.switches_form_a_whole_run(),
                "{doubt}: it is a profile of a different program"
            );
            model.warnings.push(format!("{doubt}, and may be cut off"));
        }
        Ok(model)
    }

    pub(super) fn set_switches(&mut self, passages: Vec<Passage>) {
        let transition = |&(from, to, count): &Passage| Transition { from, to, count };
        self.switches = passages.iter().map(transition).collect();
        (self.switches).sort_unstable_by_key(|it| (it.from, it.to, u64::MAX - it.count));
        self.switches.dedup_by_key(|it| (it.from, it.to));
        self.passages = passages;
    }

    fn add_regions(&mut self, cpu: &Stats, pim: &Stats, pim_path: &Path) {
        let on_pim: HashMap<RegionId, &RegionStats> = pim
            .regions
            .iter()
            .map(|region| (region.id, region))
            .collect();
        let (mut missing, mut missing_ns) = (0, 0.0);
        for region in &cpu.regions {
            let twin = on_pim.get(&region.id).copied();
            if twin.is_none() {
                missing += 1;
                missing_ns += region.time_ns();
            }
            self.regions.push(Candidate {
                id: region.id,
                bblid: region.bblid,
                cpu_ns: region.time_ns(),
                pim_ns: twin.map_or(0.0, RegionStats::time_ns),
                parallelism: twin.map_or(0, RegionStats::parallelism),
                cpu_instructions: region.instructions(),
                pim_instructions: twin.map_or(0, RegionStats::instructions),
                pim_memory_accesses: twin.map_or(0, RegionStats::memory_accesses),
            });
        }
        let share = missing_ns / self.regions.iter().map(|it| it.cpu_ns).sum::<f64>();
        let lack = format!(
            "{} lacks {missing} of the CPU run's regions",
            pim_path.display()
        );
        if share > MAX_MISSING_SHARE {
            self.missing_regions = Some(format!(
                "{lack}, with {:.1}% of its time, which would seem free on PIM. The file is cut \
                 off, or the PIM run ended early or had another input: simulate it again",
                100.0 * share
            ));
        } else if missing > 0 {
            self.warnings.push(format!(
                "{lack}, which took {missing_ns:.0} ns there; the cost model takes those as free on PIM"
            ));
        }
    }

    fn add_reuse(&mut self, reuse: &Reuse) -> Result<()> {
        let index = |bblid: u64, line: usize| {
            let found = self
                .regions
                .binary_search_by_key(&bblid, |region| region.bblid)
                .ok();
            found.with_context(|| {
                format!(
                    "line {line}: the CPU run has no BBLID {bblid}: \
                     the files are from different programs or runs, or one is cut off"
                )
            })
        };
        let mut total = 0u64;
        let mut tally = |count: u64, line: usize| {
            total = total.saturating_add(count);
            ensure!(
                total <= MAX_TOTAL_COUNT,
                "line {line}: the counts add up to more than 2^62"
            );
            Ok(count)
        };
        let mut passages = Vec::new();
        for switch in &reuse.switches {
            let (from, to) = (
                index(switch.from, switch.line)?,
                index(switch.to, switch.line)?,
            );
            passages.push((from, to, tally(switch.count, switch.line)?));
        }
        for segment in &reuse.segments {
            let head = index(segment.head, segment.line)?;
            let others = segment
                .members
                .iter()
                .filter(|&&member| member != segment.head);
            let mut others: Vec<usize> = others
                .map(|&member| index(member, segment.line))
                .collect::<Result<_>>()?;
            others.sort_unstable();
            others.dedup();
            if !others.is_empty() {
                self.segments.push(SharedLine {
                    head,
                    others,
                    count: tally(segment.count, segment.line)?,
                });
            }
        }
        self.segments
            .sort_unstable_by(|a, b| (a.head, &a.others).cmp(&(b.head, &b.others)));
        self.segments.dedup_by(|repeat, kept| {
            let same = repeat.head == kept.head && repeat.others == kept.others;
            kept.count += if same { repeat.count } else { 0 };
            same
        });
        self.set_switches(passages);
        Ok(())
    }

    /// A region that the first thread ran, but that no switch leaves.
    fn first_region_never_left<'a>(&self, cpu: &'a Stats) -> Option<&'a RegionStats> {
        let mut switches = vec![[0; 2]; self.regions.len()];
        for switch in &self.switches {
            switches[switch.from][0] += switch.count;
            switches[switch.to][1] += switch.count;
        }
        // A region entered just once may be the one in which the program exited.
        let never_left = cpu
            .regions
            .iter()
            .zip(switches)
            .filter(|(region, [left, entered])| {
                *left == 0
                    && *entered != 1
                    && region.samples.iter().any(|sample| sample.thread == 0)
            });
        never_left
            .map(|(region, _)| region)
            .find(|region| region.id != RegionId::OUTSIDE)
    }

    /// Whether the switches are, beyond chance, one complete walk over the first few BBLIDs.
    /// BBLIDs are ranks, so that is what the reuse file of a smaller program looks like.
    fn switches_form_a_whole_run(&self) -> bool {
        const TOO_FEW_TO_TELL: usize = 5;
        let mut balance: HashMap<usize, i128> = HashMap::new();
        for switch in &self.switches {
            *balance.entry(switch.from).or_default() -= i128::from(switch.count);
            *balance.entry(switch.to).or_default() += i128::from(switch.count);
        }
        balance.len() > TOO_FEW_TO_TELL
            && balance.keys().all(|&region| region < balance.len())
            && balance.values().map(|net| net.abs()).sum::<i128>() <= 2
    }
}

/// The slowest region of the CPU run that shows the PIM run to be of other code.
///
/// Runs of one program differ a little with the number of threads, and different programs
/// share library functions. So most of each run, by regions or by time, must be foreign to the other.
fn sign_of_another_program<'a>(cpu: &'a Stats, pim: &Stats) -> Option<&'a RegionStats> {
    fn own_code(run: &Stats) -> impl Iterator<Item = &RegionStats> {
        run.regions
            .iter()
            .filter(|region| ![RegionId::OUTSIDE, RegionId::MAIN].contains(&region.id))
    }
    fn foreign<'a>(run: &'a Stats, other: &Stats) -> (Vec<&'a RegionStats>, bool) {
        let known: HashSet<FunctionId> = other
            .regions
            .iter()
            .map(|region| region.id.function)
            .collect();
        let foreign: Vec<_> = own_code(run)
            .filter(|region| !known.contains(&region.id.function))
            .collect();
        let foreign_ns: f64 = foreign.iter().map(|region| region.time_ns()).sum();
        let mostly = 2 * foreign.len() > own_code(run).count()
            || 2.0 * foreign_ns > own_code(run).map(RegionStats::time_ns).sum();
        (foreign, mostly)
    }
    let (only_on_cpu, mostly) = foreign(cpu, pim);
    let differ = mostly && (own_code(pim).next().is_none() || foreign(pim, cpu).1);
    only_on_cpu
        .into_iter()
        .filter(|_| differ)
        .max_by(|a, b| a.time_ns().total_cmp(&b.time_ns()))
}
