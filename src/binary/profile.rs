//! What runs measured, laid over the regions of a binary.

use std::collections::HashMap;
use std::iter::Sum;
use std::ops::AddAssign;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::code::Code;
use super::file::{Binary, Position};
use crate::format::ids::RegionId;
use crate::format::sniper_stats::Stats;
use crate::format::{counts, read_files};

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

/// What makes code hot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Simulated time.
    Time,
    /// Instructions executed, which only the counts of blocks tell.
    Instructions,
    /// Region starts.
    Starts,
}

impl Measure {
    /// How hot `sample` is.
    pub fn of(self, sample: &Measured) -> f64 {
        match self {
            Self::Time => sample.time_ns,
            Self::Instructions => sample.executed,
            Self::Starts => sample.count as f64,
        }
    }
}

/// The sum of some runs.
#[derive(Debug, Default)]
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
    has_only_blocks: bool,
}

impl Profile {
    /// Reads count profiles and Sniper's statistics. It is an error if one is another program's.
    pub fn read(binary: &Binary, files: &[PathBuf]) -> Result<Self> {
        let functions = binary.functions();
        let mut profile = Self {
            samples: (functions.iter())
                .map(|function| vec![Measured::default(); function.regions().len()])
                .collect(),
            unplaced: [RegionId::OUTSIDE, RegionId::MAIN]
                .map(|id| (id, Measured::default()))
                .into(),
            has_only_blocks: functions
                .iter()
                .all(|it| it.has_blocks() || it.regions().is_empty()),
            ..Self::default()
        };
        let mut locator = Locator::new(binary);
        for file in files {
            let rows = profile.read_rows(file)?;
            let placed = locator.locate(file, rows.iter().map(|&(id, _)| id))?;
            for (&(id, sample), position) in rows.iter().zip(placed) {
                if let Some(Position { function, region }) = position {
                    profile.samples[function][region] += sample;
                } else if is_unplaced(id) {
                    profile.unplaced[id.function.0 as usize].1 += sample;
                }
            }
        }
        profile
            .unplaced
            .retain(|(_, it)| *it != Measured::default());
        profile.warnings = locator.warnings;
        Ok(profile)
    }

    fn read_rows(&mut self, file: &Path) -> Result<Vec<(RegionId, Measured)>> {
        let name = file.display();
        let bytes = read_files::read(file).with_context(|| format!("cannot read {name}"))?;
        ensure!(!bytes.is_empty(), "{name}: the file is empty");
        if counts::is_counts(&bytes) {
            self.has_counts = true;
            let counts = counts::read(&bytes).with_context(|| name.to_string())?;
            let sample = |count| Measured {
                count,
                ..Measured::default()
            };
            return Ok(counts.into_iter().map(|(id, n)| (id, sample(n))).collect());
        }
        self.has_times = true;
        let stats = Stats::parse(&encoding_rs::UTF_8.decode(&bytes).0).with_context(|| {
            format!("{name} is no count profile, and does not read as Sniper's pimprofstats.out")
        })?;
        let rows = stats.regions.iter().map(|region| {
            let sample = Measured {
                time_ns: region.time_ns(),
                simulated: region.instructions(),
                memory_accesses: region.memory_accesses(),
                ..Measured::default()
            };
            (region.id, sample)
        });
        Ok(rows.collect())
    }

    /// Whether any region of the function with this index started in a counting run.
    pub fn was_counted(&self, function: usize) -> bool {
        self.samples[function].iter().any(|it| it.count > 0)
    }

    /// Fills in [`Measured::executed`] for the function with this index, whose code is `code`.
    pub fn weigh(&mut self, function: usize, code: &Code) {
        for (sample, length) in self.samples[function].iter_mut().zip(code.path_lengths()) {
            sample.executed = sample.count as f64 * length;
        }
    }

    /// Whether [`Measured::executed`] means something.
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

/// Whether `id` is main's wrapper, offloaded or not, or the time outside all regions.
fn is_unplaced(id: RegionId) -> bool {
    id.function.0 <= RegionId::MAIN.function.0
}

/// Finds the regions that the ids in a profile or a decision file name.
pub struct Locator<'b> {
    binary: &'b Binary<'b>,
    /// By offload id. It is filled when first needed.
    offloaded: Option<HashMap<u64, Position>>,
    /// One for each file that fits only in part.
    pub warnings: Vec<String>,
}

impl<'b> Locator<'b> {
    /// A locator for the regions of `binary`.
    pub fn new(binary: &'b Binary<'b>) -> Self {
        Self {
            binary,
            offloaded: None,
            warnings: Vec::new(),
        }
    }

    /// The position of each id of `file`. It is an error if the file belongs to another program.
    pub fn locate(
        &mut self,
        file: &Path,
        ids: impl Iterator<Item = RegionId>,
    ) -> Result<Vec<Option<Position>>> {
        let binary = self.binary;
        let (file, program) = (file.display(), binary.path().display());
        let (mut own, mut foreign) = (0, 0);
        let mut positions = Vec::new();
        for id in ids {
            if is_unplaced(id) {
                positions.push(None);
                continue;
            }
            let position = binary.position(id).or_else(|| self.offloaded(id));
            *(if position.is_some() {
                &mut own
            } else {
                &mut foreign
            }) += 1;
            positions.push(position);
        }
        ensure!(
            own > 0 || foreign == 0,
            "{file} belongs to another binary: none of its {foreign} regions is in {program}. \
             Ids change with the source, the optimisation flags and the granularity"
        );
        if foreign > 0 {
            self.warnings.push(format!(
                "{file}: {foreign} of its {} regions are not in {program} and are left out: they \
                 belong to another executable or library, or to code that has changed",
                own + foreign
            ));
        }
        Ok(positions)
    }

    fn offloaded(&mut self, id: RegionId) -> Option<Position> {
        let functions = self.binary.functions().iter().enumerate();
        let all = functions.flat_map(|(index, function)| {
            (0..function.regions().len()).map(move |region| {
                let position = Position {
                    function: index,
                    region,
                };
                (function.region_id(region).offload_id(), position)
            })
        });
        let offloaded = self.offloaded.get_or_insert_with(|| all.collect());
        offloaded.get(&id.function.0).copied()
    }
}
