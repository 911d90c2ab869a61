//! The `--pim-*` flags that decide how code is marked.

use std::ffi::OsString;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};

use super::selection::Patterns;

/// What marked code does at the edge of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Marker {
    /// Sniper's commands 1024 and 1025, in their shortest form
    Pimprof,
    /// The same events in PIMProf's 30-byte form
    PimprofClassic,
    /// gem5's statistics reset and dump around the region of interest
    Gem5,
    /// zsim's magic operations around the region of interest
    Zsim,
    /// Intel SDE's marks 0xFACE and 0xDEAD around the region of interest
    Sde,
    /// Calls to your own pimcc_region_start and pimcc_region_end
    Call,
    /// Counters, written to a file when the program exits
    Count,
    /// No markers
    None,
}

/// How much code one region covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Granularity {
    /// Every basic block
    Block,
    /// Functions and their outermost loops
    Loop,
    /// Whole functions
    Function,
}

/// The function whose run is the simulator's region of interest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Roi {
    /// `main`, unless the program marks a region of interest elsewhere.
    Main,
    /// No function.
    None,
    /// The function of this name, demangled or not.
    Function(String),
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
#[derive(Clone, Debug, Parser)]
#[command(no_binary_name = true, args_override_self = true)]
pub struct Settings {
    /// What to emit at the edges of regions
    #[arg(long = "pim-marker", value_name = "KIND", require_equals = true)]
    #[arg(default_value = "pimprof")]
    pub marker: Marker,

    /// What a region is [default: block]
    #[arg(long = "pim-granularity", value_name = "UNIT", require_equals = true)]
    granularity: Option<Granularity>,

    /// Mark loops down to this depth; implies --pim-granularity=loop [default: 1]
    #[arg(long = "pim-loop-depth", value_name = "N", require_equals = true)]
    loop_depth: Option<NonZeroU32>,

    /// Mark only functions whose name or source file matches; may be repeated
    #[arg(long = "pim-only", value_name = "GLOB", require_equals = true)]
    pub(super) only: Vec<Patterns>,

    /// Leave out functions whose name or source file matches; may be repeated
    #[arg(long = "pim-skip", value_name = "GLOB", require_equals = true)]
    pub(super) skip: Vec<Patterns>,

    /// The region of interest
    #[arg(long = "pim-roi", value_name = "main|none|FUNCTION")]
    #[arg(require_equals = true, default_value = "main")]
    pub roi: Roi,

    /// End the region of interest after this many calls, or never
    #[arg(long = "pim-roi-calls", value_name = "N|all", require_equals = true)]
    #[arg(default_value = "1")]
    pub roi_calls: RoiCalls,

    /// Give offload markers to the regions in this decision file [env: PIMPROFDECISION]
    #[arg(long = "pim-decisions", value_name = "FILE", require_equals = true)]
    pub decisions: Option<PathBuf>,

    /// The output that the decision file is for; other programs link unchecked
    #[arg(long = "pim-program", value_name = "NAME", require_equals = true)]
    pub program: Option<PathBuf>,
}

impl Settings {
    /// Fills what no flag has set from PIMProf's variables, and checks that the flags agree.
    pub fn complete(&mut self) -> Result<()> {
        let variable = |name| std::env::var_os(name).filter(|value: &OsString| !value.is_empty());
        if self.loop_depth.is_some()
            && *self.granularity.get_or_insert(Granularity::Loop) != Granularity::Loop
        {
            bail!("--pim-loop-depth needs --pim-granularity=loop");
        }
        if let (None, Some(mode)) = (self.granularity, variable("PIMPROFINJECTMODE")) {
            self.granularity = Some(granularity_of_mode(&mode.to_string_lossy())?);
        }
        if self.decisions.is_none() {
            self.decisions = variable("PIMPROFDECISION").map(PathBuf::from);
        }
        if let Some(file) = &mut self.decisions {
            if !matches!(self.marker, Marker::Pimprof | Marker::PimprofClassic) {
                bail!(
                    "the decisions in {} need --pim-marker=pimprof or pimprof-classic",
                    file.display()
                );
            }
            *file = std::path::absolute(&file).context("--pim-decisions needs a file")?;
        }
        Ok(())
    }

    /// What a region is.
    pub fn granularity(&self) -> Granularity {
        self.granularity.unwrap_or(Granularity::Block)
    }

    /// The depth of the deepest loops that are regions of their own.
    pub fn loop_depth(&self) -> u32 {
        match self.granularity() {
            Granularity::Loop => self.loop_depth.map_or(1, NonZeroU32::get),
            Granularity::Block | Granularity::Function => 0,
        }
    }

    /// Flags that give these settings again.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = vec![
            format!("--pim-marker={}", name_of(&self.marker)),
            format!("--pim-granularity={}", name_of(&self.granularity())),
            format!("--pim-roi={}", self.roi),
            format!("--pim-roi-calls={}", self.roi_calls),
        ];
        flags.extend(self.loop_depth.map(|n| format!("--pim-loop-depth={n}")));
        flags.extend(self.only.iter().map(|glob| format!("--pim-only={glob}")));
        flags.extend(self.skip.iter().map(|glob| format!("--pim-skip={glob}")));
        for (name, path) in [("decisions", &self.decisions), ("program", &self.program)] {
            flags.extend(
                path.iter()
                    .map(|path| format!("--pim-{name}={}", path.display())),
            );
        }
        flags
    }
}

fn granularity_of_mode(mode: &str) -> Result<Granularity> {
    let flag = match mode {
        "SNIPER" => return Ok(Granularity::Block),
        "SNIPER2" => return Ok(Granularity::Function),
        "VTUNE" => "--pim-marker=call",
        _ => "--pim-granularity=block|loop|function and --pim-marker=KIND",
    };
    bail!("PIMPROFINJECTMODE={mode} is neither SNIPER nor SNIPER2: unset it and use {flag}")
}

fn name_of(choice: &impl ValueEnum) -> String {
    (choice.to_possible_value()).map_or_else(String::new, |value| value.get_name().to_owned())
}

impl FromStr for Roi {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "" => Err("name a function, or say main or none"),
            "main" => Ok(Self::Main),
            "none" => Ok(Self::None),
            name => Ok(Self::Function(name.to_owned())),
        }
    }
}

impl fmt::Display for Roi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Main => "main",
            Self::None => "none",
            Self::Function(name) => name,
        })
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
