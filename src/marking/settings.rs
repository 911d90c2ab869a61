//! How code is marked, as plain data. Block maps and bitcode store it as a list of flags.

use std::fmt;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;

use super::patterns::Patterns;

/// What marked code does at the edge of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Marker {
    /// Sniper's commands 1024 and 1025, in their shortest form
    Pimprof,
    /// The same events in PIMProf's 30-byte form
    PimprofClassic,
    /// Stock Sniper's command 4, for the script that `pimtool init sniper` prints
    Sniper,
    /// gem5's statistics reset and dump, and work items for --pim-regions or --pim-offload
    Gem5,
    /// The same as loads from /dev/mem, for a full system that runs on KVM
    Gem5Kvm,
    /// The same as loads from a fixed address, for syscall emulation that runs on KVM
    Gem5KvmSe,
    /// zsim's region of interest, and DAMOV's and MultiPIM's offload operations
    Zsim,
    /// Intel SDE's marks 0xFACE and 0xDEAD around the region of interest
    Sde,
    /// Calls to your own pimcc_region_start and pimcc_region_end
    Call,
    /// Counters, which the running program keeps in a file
    Count,
    /// Every memory access, for `pimtool estimate` and `pimtool addresses`
    Memory,
    /// No markers
    None,
}

/// How much code one region covers. Ids hash the position of each variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Granularity {
    /// Every basic block
    Block,
    /// Functions and their outermost loops
    Loop,
    /// Whole functions
    Function,
    /// The functions and loops that a region file lists
    #[value(skip)]
    Chosen,
}

/// The function whose run is the simulator's region of interest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Roi {
    /// `main`, unless the program marks a region of interest elsewhere.
    Main,
    /// No function.
    None,
    /// The functions that these globs name, demangled or not.
    Function(Patterns),
}

/// How many calls of its function the region of interest spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoiCalls {
    /// It ends when this many outermost calls have returned.
    First(NonZeroU32),
    /// It stays open until the program exits.
    All,
}

/// How one file is marked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// What goes at the edges of regions.
    pub marker: Marker,
    /// What a region is.
    pub granularity: Granularity,
    /// The deepest loops that are regions at loop granularity, if a flag has said.
    pub(super) loop_depth: Option<NonZeroU32>,
    /// If there are any, only the functions that they match are marked.
    pub only: Vec<Patterns>,
    /// The functions that are left out.
    pub skip: Vec<Patterns>,
    /// The functions that run on PIM, each as one region.
    pub offload: Vec<Patterns>,
    /// The region of interest.
    pub roi: Roi,
    /// How many calls it spans.
    pub roi_calls: RoiCalls,
    /// How many calls pass before it starts.
    pub roi_skip: u32,
    /// The region file, as the user named it.
    pub regions: Option<PathBuf>,
    /// The decision file, as the user named it.
    pub decisions: Option<PathBuf>,
    /// The output that those files and the patterns are for.
    pub program: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            marker: Marker::Pimprof,
            granularity: Granularity::Block,
            loop_depth: None,
            only: Vec::new(),
            skip: Vec::new(),
            offload: Vec::new(),
            roi: Roi::Main,
            roi_calls: RoiCalls::ONE,
            roi_skip: 0,
            regions: None,
            decisions: None,
            program: None,
        }
    }
}

impl Settings {
    /// The depth of the deepest loops that are regions because of their depth.
    pub fn loop_depth(&self) -> u32 {
        match self.granularity {
            Granularity::Loop => self.loop_depth.map_or(1, NonZeroU32::get),
            Granularity::Block | Granularity::Function | Granularity::Chosen => 0,
        }
    }

    /// Whether code with no region should be exactly clang's. That takes the order of each value's
    /// uses, which is slow to record.
    pub fn keeps_clangs_code(&self) -> bool {
        self.marker == Marker::None || self.regions.is_some()
    }

    /// The files that marking reads, with their paths as the user gave them.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        (self.decisions.iter().chain(&self.regions)).map(PathBuf::as_path)
    }

    /// Whether `text`, which holds stored [flags](Self::flags), names any [file](Self::files).
    pub fn flags_name_files(text: &[u8]) -> bool {
        (["--pim-decisions=", "--pim-regions="].iter())
            .any(|flag| memchr::memmem::find(text, flag.as_bytes()).is_some())
    }

    /// The stored form. Its paths are absolute, since a link in another folder reads them.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        let mut add = |name, value: &dyn fmt::Display| flags.push(format!("--pim-{name}={value}"));
        add("marker", &name_of(&self.marker).unwrap_or_default());
        add(
            "granularity",
            &name_of(&self.granularity).unwrap_or(CHOSEN.into()),
        );
        add("roi", &self.roi);
        add("roi-calls", &self.roi_calls);
        if self.roi_skip > 0 {
            add("roi-skip", &self.roi_skip);
        }
        self.loop_depth.iter().for_each(|it| add("loop-depth", it));
        self.only.iter().for_each(|it| add("only", it));
        self.skip.iter().for_each(|it| add("skip", it));
        self.offload.iter().for_each(|it| add("offload", it));
        for (name, file) in [("regions", &self.regions), ("decisions", &self.decisions)] {
            if let Some(file) = file {
                add(
                    name,
                    &std::path::absolute(file).as_ref().unwrap_or(file).display(),
                );
            }
        }
        self.program
            .iter()
            .for_each(|it| add("program", &it.display()));
        flags
    }

    /// Reads the stored form, as this release or an earlier one wrote it.
    pub fn from_flags(flags: &[String]) -> Result<Self> {
        let mut settings = Self::default();
        for flag in flags {
            let parts = flag
                .strip_prefix("--pim-")
                .and_then(|it| it.split_once('='));
            let (name, value) = parts.unwrap_or_default();
            (settings.set(name, value)).with_context(|| format!("the stored setting {flag}"))?;
        }
        Ok(settings)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match name {
            "marker" => self.marker = choice(value)?,
            "granularity" if value == CHOSEN => self.granularity = Granularity::Chosen,
            "granularity" => self.granularity = choice(value)?,
            "loop-depth" => self.loop_depth = Some(parse(value)?),
            "only" => self.only.push(parse(value)?),
            "skip" => self.skip.push(parse(value)?),
            "offload" => self.offload.push(parse(value)?),
            "roi" => self.roi = parse(value)?,
            "roi-calls" => self.roi_calls = parse(value)?,
            "roi-skip" => self.roi_skip = parse(value)?,
            "regions" => self.regions = Some(value.into()),
            "decisions" => self.decisions = Some(value.into()),
            "program" => self.program = Some(value.into()),
            // A block map has this beside the settings.
            "decisions-digest" => {}
            _ => bail!("it is unknown, and may need a newer pimcc"),
        }
        Ok(())
    }
}

/// The stored name of [`Granularity::Chosen`], which users get by giving a region file.
const CHOSEN: &str = "chosen";

fn name_of(choice: &impl ValueEnum) -> Option<String> {
    (choice.to_possible_value()).map(|value| value.get_name().to_owned())
}

fn choice<T: ValueEnum>(value: &str) -> Result<T> {
    T::from_str(value, false).map_err(anyhow::Error::msg)
}

fn parse<T: FromStr<Err: fmt::Display>>(value: &str) -> Result<T> {
    value.parse().map_err(|error| anyhow!("{error}"))
}

impl FromStr for Roi {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "" => Err("name a function, or say main or none".to_owned()),
            "main" => Ok(Self::Main),
            "none" => Ok(Self::None),
            names => Patterns::of_functions(names).map(Self::Function),
        }
    }
}

impl fmt::Display for Roi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Main => f.write_str("main"),
            Self::None => f.write_str("none"),
            Self::Function(names) => names.fmt(f),
        }
    }
}

impl RoiCalls {
    /// The first call alone.
    pub const ONE: Self = Self::First(NonZeroU32::MIN);
}

impl FromStr for RoiCalls {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" => Ok(Self::All),
            _ => (text.parse().map(Self::First)).or(Err("give a positive number, or all")),
        }
    }
}

impl fmt::Display for RoiCalls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::First(calls) => calls.fmt(f),
            Self::All => f.write_str("all"),
        }
    }
}
