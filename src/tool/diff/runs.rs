//! The two sides of a comparison, and what can be compared between them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

use crate::binary::profile::{Measured, Profile};
use crate::binary::{Binary, Contents};
use crate::format::counts::RunSpan;
use crate::tool::progress::warn;

/// The files of one side.
pub struct RunFiles<'a> {
    pub binary: &'a Path,
    profiles: &'a [PathBuf],
}

impl<'a> RunFiles<'a> {
    /// Tells the sides apart by which of `files` are binaries.
    pub fn sort(files: &'a [PathBuf]) -> Result<[Self; 2]> {
        let mut binaries = vec![0];
        for (index, file) in files.iter().enumerate().skip(1) {
            // A pipe can be read only once, and is never a binary.
            let is_file = (file.metadata().map(|it| it.is_file()))
                .with_context(|| format!("cannot read {}", file.display()))?;
            binaries.extend((is_file && Contents::open(file)?.is_binary()).then_some(index));
        }
        let side = |binary: usize, profiles| Self {
            binary: &files[binary],
            profiles,
        };
        match (&binaries[..], files.len()) {
            ([_], 3) => Ok([side(0, &files[1..2]), side(0, &files[2..])]),
            (&[_, second], count) if (second == 1) == (second + 1 == count) => Ok([
                side(0, &files[1..second]),
                side(second, &files[second + 1..]),
            ]),
            _ => bail!(
                "give one binary and two profiles, or two binaries that are each followed by \
                 their profiles, or two binaries alone"
            ),
        }
    }
}

/// One side.
pub struct DiffedRun<'a> {
    pub binary: &'a Binary<'a>,
    pub profile: Profile,
    /// Its files, as they were given.
    pub name: String,
}

impl<'a> DiffedRun<'a> {
    pub fn load(binary: &'a Binary<'a>, files: &RunFiles, span: RunSpan) -> Result<Self> {
        let profile = Profile::load_span(binary, files.profiles, span)?;
        warn(&profile.warnings);
        let paths = [files.binary]
            .into_iter()
            .chain(files.profiles.iter().map(|it| &**it));
        Ok(Self {
            binary,
            profile,
            name: Vec::from_iter(paths.map(Path::to_string_lossy)).join(" "),
        })
    }

    /// Fills the profile as if each instruction had run once, so that it holds the sizes of the code.
    fn count_sizes(&mut self) {
        let sizes = self.binary.map_code(|_| true, |_, code| code.sizes());
        for (samples, sizes) in self.profile.samples.iter_mut().zip(sizes) {
            for (sample, size) in samples.iter_mut().zip(sizes) {
                sample.executed = size as f64;
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Quantity {
    /// Simulated or estimated time
    Time,
    /// Instructions executed
    Instructions,
    /// Simulated or estimated DRAM accesses
    Accesses,
    /// How often regions started in a counting run
    Starts,
    /// Instructions in the machine code, without markers
    Size,
}

impl Quantity {
    /// The quantity that was asked for, or else the first that both sides have.
    pub fn choose(asked: Option<Self>, runs: &mut [DiffedRun; 2]) -> Result<Self> {
        let has_profiles = runs[0].profile.has_times || runs[0].profile.has_counts;
        let usual =
            (Self::value_variants().iter()).filter(|&&it| it != Self::Size || !has_profiles);
        let candidates = asked.map_or(usual.copied().collect(), |it| vec![it]);
        let found = candidates
            .into_iter()
            .find(|it| runs.iter().all(|run| it.is_in(run)));
        let quantity = found.with_context(|| {
            let [a, b] = runs.each_ref().map(|run| run.profile.source());
            let what = asked.map_or("any quantity", Self::unit);
            format!("the two sides do not both tell {what}: a is from {a}, and b from {b}")
        })?;
        if quantity == Self::Size {
            runs.iter_mut().for_each(DiffedRun::count_sizes);
        }
        if quantity == Self::Instructions && runs[0].profile.has_times != runs[1].profile.has_times
        {
            warn([
                "a simulation's instructions include markers and unmarked code, and those of \
                 a counting run do not",
            ]);
        }
        Ok(quantity)
    }

    fn is_in(self, run: &DiffedRun) -> bool {
        match self {
            Self::Time | Self::Accesses => run.profile.has_times,
            Self::Instructions => run.profile.has_times || run.profile.has_instructions(),
            Self::Starts => run.profile.has_counts,
            Self::Size => true,
        }
    }

    pub fn of(self, run: &DiffedRun, sample: &Measured) -> f64 {
        match self {
            Self::Time => sample.time_ns,
            Self::Instructions if run.profile.has_times => sample.simulated as f64,
            Self::Instructions | Self::Size => sample.executed,
            Self::Accesses => sample.memory_accesses as f64,
            Self::Starts => sample.count as f64,
        }
    }

    pub fn column(self) -> &'static str {
        self.names().0
    }

    pub fn unit(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Time => ("time_ns", "nanoseconds"),
            Self::Instructions => ("instructions", "instructions executed"),
            Self::Accesses => ("memory_accesses", "DRAM accesses"),
            Self::Starts => ("starts", "starts of regions"),
            Self::Size => ("size", "instructions of machine code"),
        }
    }
}
