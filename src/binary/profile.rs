//! What runs measured, laid over the regions of a binary.

use std::iter::Sum;
use std::ops::AddAssign;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::doubts;
use super::file::{Binary, Position};
use super::locator::{Locator, is_unplaced};
use crate::format::counts::{self, Counts, RunSpan};
use crate::format::ids::RegionId;
use crate::format::read_files;
use crate::format::sniper_stats::{Provenance, STATS_FILE, Stats};
use crate::solver::doubts::passages_beside;

/// What was measured in some regions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Measured {
    /// How often they started, in a counting run.
    pub count: u64,
    /// The program's instructions that those starts ran, estimated from the disassembly.
    pub executed: f64,
    /// The slowest thread's time, in a simulation.
    pub time_ns: f64,
    /// Simulated instructions, markers and unmarked callees included.
    pub simulated: u64,
    /// Simulated DRAM accesses.
    pub memory_accesses: u64,
}

impl AddAssign for Measured {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.executed += other.executed;
        self.time_ns += other.time_ns;
        self.simulated = self.simulated.saturating_add(other.simulated);
        self.memory_accesses = self.memory_accesses.saturating_add(other.memory_accesses);
    }
}

impl Sum for Measured {
    fn sum<I: Iterator<Item = Self>>(samples: I) -> Self {
        let mut total = Self::default();
        samples.for_each(|sample| total += sample);
        total
    }
}

/// What heat, the part of a run that some code takes, is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Simulated time.
    Time,
    /// Instructions executed. They are known only if blocks were counted.
    Instructions,
    /// Region starts.
    Starts,
}

impl Measure {
    /// The name of the column that holds it.
    pub fn column(self) -> &'static str {
        match self {
            Self::Time => "time_ns",
            Self::Instructions => "executed",
            Self::Starts => "starts",
        }
    }

    /// How hot `sample` is.
    pub fn of(self, sample: &Measured) -> f64 {
        match self {
            Self::Time => sample.time_ns,
            Self::Instructions => sample.executed,
            Self::Starts => sample.count as f64,
        }
    }
}

/// How often a simulated thread went from one region to another. `None` is outside the functions.
#[derive(Clone, Copy, Debug)]
pub(super) struct RegionSwitch {
    pub from: Option<Position>,
    pub to: Option<Position>,
    pub count: u64,
}

/// The sum of some runs.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// By function, then by region.
    pub samples: Vec<Vec<Measured>>,
    /// What a simulation charged to [`RegionId::OUTSIDE`] and [`RegionId::MAIN`].
    pub unplaced: Vec<(RegionId, Measured)>,
    /// Whether any run was a counting one.
    pub has_counts: bool,
    /// Whether any run was a simulation.
    pub has_times: bool,
    /// Doubts about the files, to show to the user.
    pub warnings: Vec<String>,
    /// Whether the times were simulated or estimated.
    pub origin: Provenance,
    /// The last file of statistics, kept so that the cost model need not read it again.
    pub stats: Option<Stats>,
    /// If a named region of interest started, the counts of that and of the whole run. The
    /// profile's own counts are those of one of the two.
    pub spans: Vec<(RunSpan, Profile)>,
    /// The switches between regions, from the reuse files beside the statistics.
    pub(super) switches: Vec<RegionSwitch>,
    has_only_blocks: bool,
}

impl Profile {
    /// Reads count profiles and Sniper's statistics, or the folders of those. It is an error if
    /// one is another program's. Counts are those of the region of interest.
    pub fn read(binary: &Binary, files: &[PathBuf]) -> Result<Self> {
        Self::read_span(binary, files, RunSpan::Roi)
    }

    fn read_span(binary: &Binary, files: &[PathBuf], span: RunSpan) -> Result<Self> {
        let functions = binary.functions();
        let mut profile = Self {
            samples: (functions.iter())
                .map(|function| vec![Measured::default(); function.regions().len()])
                .collect(),
            unplaced: [RegionId::OUTSIDE, RegionId::MAIN]
                .map(|id| (id, Measured::default()))
                .into(),
            has_only_blocks: binary.has_only_blocks(),
            ..Self::default()
        };
        let blank = profile.clone();
        let (mut locator, mut counts) = (Locator::new(binary), Counts::default());
        for file in files {
            let file = &if file.is_dir() {
                ensure!(
                    file.join(STATS_FILE).exists() || !file.join("rank0").is_dir(),
                    "{0} has a folder for each MPI rank: name one, such as {0}/rank0",
                    file.display()
                );
                file.join(STATS_FILE)
            } else {
                file.clone()
            };
            let name = file.display();
            let bytes = read_files::read(file).with_context(|| format!("cannot read {name}"))?;
            ensure!(!bytes.is_empty(), "{name}: the file is empty");
            if counts::is_counts(&bytes) {
                // Each file is checked alone, so that an error names the one that is another program's.
                let mut own = Counts::default();
                (own.add(&bytes).and(counts.add(&bytes))).with_context(|| name.to_string())?;
                locator.locate(
                    file,
                    own.totals(RunSpan::WholeRun).into_iter().map(|it| it.0),
                )?;
                profile.has_counts = true;
            } else {
                profile.add_statistics(binary, file, &bytes, &mut locator)?;
            }
        }
        profile.warnings.append(&mut locator.warnings);
        if counts.has_roi() {
            for span in [RunSpan::Roi, RunSpan::WholeRun] {
                let mut part = Self {
                    has_counts: true,
                    ..blank.clone()
                };
                part.add_counts(binary, &counts, span);
                profile.spans.push((span, part));
            }
        } else if let Some(name) =
            named_roi(binary).filter(|_| profile.has_counts && span == RunSpan::Roi)
        {
            profile.warnings.push(format!(
                "the counts are of the whole run: the region of interest, {name}, never started \
                 in it, or an earlier release of pimcc counted it"
            ));
        }
        profile.add_counts(binary, &counts, span);
        profile
            .unplaced
            .retain(|(_, it)| *it != Measured::default());
        Ok(profile)
    }

    /// Like [`read`](Self::read), with the counts of `span`, and with [`Measured::executed`].
    pub fn load_span(binary: &Binary, files: &[PathBuf], span: RunSpan) -> Result<Self> {
        let mut profile = Self::read_span(binary, files, span)?;
        ensure!(
            span == RunSpan::Roi || !profile.has_times,
            "Sniper times only the region of interest, so --whole-run needs counts alone"
        );
        let widest = profile.spans.last().map_or(&profile, |it| &it.1);
        let is_wanted = |index| profile.has_instructions() && widest.was_counted(index);
        for (index, lengths) in binary.map_code(is_wanted, |it, code| (it, code.path_lengths())) {
            profile.set_lengths(index, &lengths);
        }
        Ok(profile)
    }

    fn add_counts(&mut self, binary: &Binary, counts: &Counts, span: RunSpan) {
        for (id, count) in counts.totals(span) {
            let sample = Measured {
                count,
                ..Measured::default()
            };
            self.add(id, binary.position(id), sample);
        }
    }

    fn add_statistics(
        &mut self,
        binary: &Binary,
        file: &Path,
        bytes: &[u8],
        locator: &mut Locator,
    ) -> Result<()> {
        let name = file.display();
        let stats = Stats::parse(&encoding_rs::UTF_8.decode(bytes).0).with_context(|| {
            format!("{name} is no count profile, and does not read as Sniper's pimprofstats.out")
        })?;
        let positions = locator.locate(file, stats.regions.iter().map(|it| it.id))?;
        for (region, &position) in stats.regions.iter().zip(&positions) {
            let sample = Measured {
                time_ns: region.time_ns(),
                simulated: region.instructions(),
                memory_accesses: region.memory_accesses(),
                ..Measured::default()
            };
            self.add(region.id, position, sample);
        }
        if std::mem::replace(&mut self.has_times, true) {
            self.warnings.push(format!(
                "{name}: its times are added to those of another run; `pimtool diff` compares two"
            ));
        }
        if let Some(caveat) = stats.origin.caveat() {
            self.origin = stats.origin;
            self.warnings.push(format!("{name} is {caveat}"));
        }

        let passages = passages_beside(file, &stats);
        let doubts = doubts::judge(binary, &stats, &positions, passages.as_deref());
        self.warnings.extend(doubts.warnings(file));
        let is_known = |at: usize| positions[at].is_some() || is_unplaced(stats.regions[at].id);
        let known = (passages.into_iter().flatten()).filter(|it| is_known(it.0) && is_known(it.1));
        self.switches
            .extend(known.map(|(from, to, count)| RegionSwitch {
                from: positions[from],
                to: positions[to],
                count,
            }));
        self.stats = Some(stats);
        Ok(())
    }

    fn add(&mut self, id: RegionId, position: Option<Position>, sample: Measured) {
        if let Some(Position { function, region }) = position {
            self.samples[function][region] += sample;
        } else if is_unplaced(id) {
            self.unplaced[id.function.0 as usize].1 += sample;
        }
    }

    /// Whether anything was measured in the function with this index.
    pub fn ran(&self, function: usize) -> bool {
        (self.samples[function].iter()).any(|it| *it != Measured::default())
    }

    /// Whether any region of the function with this index started in a counting run.
    pub fn was_counted(&self, function: usize) -> bool {
        self.samples[function].iter().any(|it| it.count > 0)
    }

    fn set_lengths(&mut self, function: usize, path_lengths: &[f64]) {
        for (_, part) in &mut self.spans {
            part.set_lengths(function, path_lengths);
        }
        for (sample, length) in self.samples[function].iter_mut().zip(path_lengths) {
            sample.executed = sample.count as f64 * length;
        }
    }

    /// Whether [`Measured::executed`] is known.
    pub fn has_instructions(&self) -> bool {
        self.has_counts && self.has_only_blocks
    }

    /// The best measure that the files allow.
    pub fn measure(&self) -> Measure {
        if self.has_times {
            Measure::Time
        } else if self.has_instructions() {
            Measure::Instructions
        } else {
            Measure::Starts
        }
    }

    /// The heat of one region: its value in the best [measure](Self::measure).
    pub fn heat(&self, at: Position) -> f64 {
        self.measure().of(&self.samples[at.function][at.region])
    }

    /// The heat of the whole run.
    pub fn total_heat(&self) -> f64 {
        self.measure().of(&self.total())
    }

    /// Where its numbers come from, in words.
    pub fn source(&self) -> &'static str {
        match (self.has_times, self.has_counts) {
            (true, _) => self.origin.caveat().unwrap_or("a simulation"),
            (false, true) => "a counting run",
            (false, false) => "the machine code",
        }
    }

    /// The [measure](Self::measure) in words.
    pub fn describe_measure(&self) -> &'static str {
        match self.measure() {
            Measure::Time if self.origin == Provenance::Simulation => "simulated time",
            Measure::Time => "estimated time",
            Measure::Instructions => "instructions executed",
            Measure::Starts => "starts of regions",
        }
    }

    /// The sum over some regions of the function with this index.
    pub fn sum(&self, function: usize, regions: &[usize]) -> Measured {
        regions.iter().map(|&it| self.samples[function][it]).sum()
    }

    /// The sum over everything.
    pub fn total(&self) -> Measured {
        let unplaced = self.unplaced.iter().map(|(_, sample)| sample);
        self.samples.iter().flatten().chain(unplaced).copied().sum()
    }
}

/// The value of `--pim-roi`, if it names another function than `main`.
fn named_roi<'a>(binary: &'a Binary) -> Option<&'a str> {
    let mut names = binary
        .functions()
        .iter()
        .filter_map(|it| it.unit.setting("roi"));
    names.find(|name| !["main", "none"].contains(name))
}
