//! Reading a model from files, with parts of it from other runs than the CPU's.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::doubts::{Doubts, LEAST_MARKER_INSTRUCTIONS};
use super::join::{MAX_MISSING_SHARE, MAX_TOTAL_COUNT, Named};
use super::model::{Model, Passage, SharedLine};
use crate::format::ids::RegionId;
use crate::format::sniper_reuse::{REUSE_FILE, Reuse};
use crate::format::sniper_stats::{STATS_FILE, Stats};
use crate::format::switches::SwitchCounts;

/// The files that a model is read from.
pub struct ModelFiles<'a> {
    /// The CPU run's statistics, which the caller has read.
    pub cpu: Named<'a, Stats>,
    /// The same for the PIM run.
    pub pim: Named<'a, Stats>,
    /// The CPU run's reuse file.
    pub reuse: &'a Path,
    /// Traced switch counts, to take in place of the reuse file's.
    pub switches: Option<&'a Path>,
    /// The folder of another run, whose reuse segments to take in place of the reuse file's.
    pub segments: Option<&'a Path>,
}

impl ModelFiles<'_> {
    /// It is an error if the files come from different programs.
    pub fn read(&self) -> Result<Model> {
        let ((cpu, stats), reuse) = (self.cpu, self.reuse);
        let records = Reuse::read(reuse)?;
        let mut model = Model::join(self.cpu, self.pim, (reuse, &records))?;
        let misfit = |file: &Path| format!("{} does not fit {}", file.display(), cpu.display());
        if let Some(file) = self.switches {
            let counts = SwitchCounts::read(file)?;
            model.take_switches(&counts).with_context(|| misfit(file))?;
        }
        if let Some(folder) = self.segments {
            let (stats, reuse) = (folder.join(STATS_FILE), folder.join(REUSE_FILE));
            let (other, records) = (Stats::read(&stats)?, Reuse::read(&reuse)?);
            let other = Model::join((&stats, &other), (&stats, &other), (&reuse, &records))?;
            model
                .take_segments(&other)
                .with_context(|| misfit(&stats))?;
        } else if records.segments.is_empty() && !stats.is_estimate() {
            model.warnings.push(format!(
                "{} has no reuse segments, so data moves between the sides for free. Stock Sniper \
                 cannot record them: give an estimate's folder, as in --segments estimate/cpu",
                reuse.display()
            ));
        }
        let mut doubts = Doubts::of(stats, &model.passages, LEAST_MARKER_INSTRUCTIONS);
        let sign = doubts.false_switches.take();
        model.false_switches = sign.map(|sign| format!("{}: {sign}", cpu.display()));
        model.timing_doubts = doubts.warnings(cpu);
        Ok(model)
    }
}

impl Model {
    fn indices(&self) -> HashMap<RegionId, usize> {
        self.regions.iter().map(|it| it.id).zip(0..).collect()
    }

    fn take_switches(&mut self, counts: &SwitchCounts) -> Result<()> {
        let indices = self.indices();
        let passages: Vec<Passage> = (counts.rows.iter())
            .filter_map(|row| Some((*indices.get(&row.from)?, *indices.get(&row.to)?, row.count)))
            .collect();
        let all = counts.rows.iter().map(|row| row.count);
        ensure_fit("switches", all, passages.iter().map(|it| it.2))?;
        self.set_switches(passages);
        Ok(())
    }

    fn take_segments(&mut self, other: &Self) -> Result<()> {
        let indices = self.indices();
        let own = |&index: &usize| indices.get(&other.regions[index].id).copied();
        let translate = |segment: &SharedLine| {
            Some(SharedLine {
                head: own(&segment.head)?,
                others: segment.others.iter().map(own).collect::<Option<_>>()?,
                count: segment.count,
            })
        };
        self.segments = other.segments.iter().filter_map(translate).collect();
        let [all, known] = [&other.segments, &self.segments].map(|it| it.iter().map(|it| it.count));
        ensure_fit("reuse segments", all, known)
    }
}

/// Fails unless nearly `all` of another run's counts are in regions that the simulation has, which
/// are the `known` ones. That run may pass through a little code that the simulated one did not.
fn ensure_fit(
    what: &str,
    all: impl Iterator<Item = u64>,
    known: impl Iterator<Item = u64>,
) -> Result<()> {
    let all = all.fold(0, u64::saturating_add);
    ensure!(
        all <= MAX_TOTAL_COUNT,
        "the counts add up to more than 2^62"
    );
    let unknown = all - known.sum::<u64>();
    ensure!(
        unknown as f64 <= MAX_MISSING_SHARE * all as f64,
        "{unknown} of its {all} {what} are in regions that the simulation lacks: use the same \
         regions, the same input and the same number of threads"
    );
    Ok(())
}
