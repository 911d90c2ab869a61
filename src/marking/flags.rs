//! The `--pim-*` flags and PIMProf's variables, which fill the [`Settings`].

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::offload;
use super::patterns::Patterns;
use super::settings::{Granularity, Marker, Roi, RoiCalls, Settings};

/// The flags as they were typed.
#[derive(Clone, Debug, clap::Args)]
pub struct MarkingFlags {
    /// What to emit at the edges of regions
    #[arg(long = "pim-marker", value_name = "KIND", require_equals = true)]
    #[arg(default_value = "pimprof")]
    marker: Marker,

    /// What a region is [default: block]
    #[arg(long = "pim-granularity", value_name = "UNIT", require_equals = true)]
    granularity: Option<Granularity>,

    /// Mark loops down to this depth; implies --pim-granularity=loop [default: 1]
    #[arg(long = "pim-loop-depth", value_name = "N", require_equals = true)]
    loop_depth: Option<NonZeroU32>,

    /// Mark only functions whose name or source file matches; may be repeated
    #[arg(long = "pim-only", value_name = "GLOB", require_equals = true)]
    only: Vec<Patterns>,

    /// Leave out functions whose name or source file matches; may be repeated
    #[arg(long = "pim-skip", value_name = "GLOB", require_equals = true)]
    skip: Vec<Patterns>,

    /// Mark only the functions and loops in this file, which `pimtool choose` writes
    #[arg(long = "pim-regions", value_name = "FILE", require_equals = true)]
    regions: Option<PathBuf>,

    /// The region of interest: main, nothing, or a call of a function that matches
    #[arg(long = "pim-roi", value_name = "main|none|GLOB")]
    #[arg(require_equals = true, default_value = "main")]
    roi: Roi,

    /// End the region of interest after this many calls, or never
    #[arg(long = "pim-roi-calls", value_name = "N|all", require_equals = true)]
    #[arg(default_value = "1")]
    roi_calls: RoiCalls,

    /// Start the region of interest only after this many calls, such as warm-up runs
    #[arg(long = "pim-roi-skip", value_name = "N", require_equals = true)]
    #[arg(default_value = "0", value_parser = clap::value_parser!(u32).range(..1 << 31))]
    roi_skip: u32,

    /// Give offload markers to the regions in this decision file [env: PIMPROFDECISION]
    #[arg(long = "pim-decisions", value_name = "FILE", require_equals = true)]
    decisions: Option<PathBuf>,

    /// Put functions whose name or source file matches on PIM, with their callees; may be repeated
    #[arg(long = "pim-offload", value_name = "GLOB", require_equals = true)]
    offload: Vec<Patterns>,

    /// The output that the patterns, regions and decisions are for; others link unchecked
    #[arg(long = "pim-program", value_name = "NAME", require_equals = true)]
    program: Option<PathBuf>,
}

impl MarkingFlags {
    /// The settings, with PIMProf's variables for what no flag has set. The flags must agree.
    pub fn settings(&self) -> Result<Settings> {
        let decisions =
            (self.decisions.clone()).or_else(|| variable("PIMPROFDECISION").map(PathBuf::from));
        let settings = Settings {
            marker: self.marker,
            granularity: self.granularity()?,
            loop_depth: self.loop_depth,
            only: self.only.clone(),
            skip: self.skip.clone(),
            offload: self.offload.clone(),
            roi: self.roi.clone(),
            roi_calls: self.roi_calls,
            roi_skip: self.roi_skip,
            regions: self.regions.clone(),
            decisions,
            program: self.program.clone(),
        };
        offload::check(&settings)?;
        Ok(settings)
    }

    fn granularity(&self) -> Result<Granularity> {
        Ok(match (&self.regions, self.granularity, self.loop_depth) {
            // The counting build that the regions came from may have asked for blocks.
            (Some(_), None | Some(Granularity::Block), None) => Granularity::Chosen,
            (Some(_), ..) => bail!(
                "--pim-regions says what the regions are: leave out --pim-granularity and \
                 --pim-loop-depth"
            ),
            (None, None | Some(Granularity::Loop), Some(_)) => Granularity::Loop,
            (None, Some(_), Some(_)) => bail!("--pim-loop-depth needs --pim-granularity=loop"),
            (None, Some(granularity), None) => granularity,
            (None, None, None) => match variable("PIMPROFINJECTMODE") {
                Some(mode) => granularity_of_mode(&mode.to_string_lossy())?,
                None => Granularity::Block,
            },
        })
    }
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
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
