//! The options that set up the cost model, which `solve` and `report` share.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::format::sniper_stats::Stats;
use crate::solver::{Costs, MAX_COST_NS, Model, ModelFiles, Named};

/// How to read the profiles, and what moving between the sides costs.
#[derive(clap::Args)]
#[command(next_help_heading = "Cost model", allow_negative_numbers = true)]
pub struct ModelOptions {
    /// Take the switch counts from this file of `pimtool trace --switches`, and not from Sniper's
    #[arg(long, value_name = "FILE")]
    switches: Option<PathBuf>,
    /// Take the reuse segments, which say what regions share cache lines, from the run in this
    /// folder, such as estimate/cpu
    #[arg(long, value_name = "FOLDER")]
    segments: Option<PathBuf>,
    /// Go on although the PIM run lacks regions that matter, and take them as free there
    #[arg(long)]
    allow_missing: bool,
    /// The cost of control passing between the CPU and PIM, in nanoseconds
    #[arg(long, value_name = "NS", value_parser = parse_cost, default_value_t = Costs::DEFAULT.switch)]
    switch_cost: f64,
    /// The cost of the CPU writing back a cache line, in nanoseconds
    #[arg(long, value_name = "NS", value_parser = parse_cost, default_value_t = Costs::DEFAULT.cpu_flush)]
    cpu_flush_cost: f64,
    /// The cost of PIM writing back a cache line, in nanoseconds
    #[arg(long, value_name = "NS", value_parser = parse_cost, default_value_t = Costs::DEFAULT.pim_flush)]
    pim_flush_cost: f64,
    /// The cost of the CPU loading a cache line, in nanoseconds
    #[arg(long, value_name = "NS", value_parser = parse_cost, default_value_t = Costs::DEFAULT.cpu_fetch)]
    cpu_fetch_cost: f64,
    /// The cost of PIM loading a cache line, in nanoseconds
    #[arg(long, value_name = "NS", value_parser = parse_cost, default_value_t = Costs::DEFAULT.pim_fetch)]
    pim_fetch_cost: f64,
}

pub fn parse_cost(text: &str) -> Result<f64, String> {
    let ns = text
        .parse()
        .ok()
        .filter(|ns| (0.0..=MAX_COST_NS).contains(ns));
    ns.ok_or_else(|| format!("expected nanoseconds, from 0 to {MAX_COST_NS:e}"))
}

impl ModelOptions {
    pub fn costs(&self) -> Costs {
        Costs {
            switch: self.switch_cost,
            cpu_flush: self.cpu_flush_cost,
            pim_flush: self.pim_flush_cost,
            cpu_fetch: self.cpu_fetch_cost,
            pim_fetch: self.pim_fetch_cost,
        }
    }

    pub fn read(&self, cpu: Named<Stats>, pim: Named<Stats>, reuse: &Path) -> Result<Model> {
        let files = ModelFiles {
            cpu,
            pim,
            reuse,
            switches: self.switches.as_deref(),
            segments: self.segments.as_deref(),
        };
        files.read()
    }

    /// Why the times in `model` must not be used, if they must not.
    pub fn obstacle(&self, model: &Model) -> Option<String> {
        let lack = (model.missing_regions.as_ref()).filter(|_| !self.allow_missing)?;
        Some(format!(
            "{lack}. If that code does not run on PIM at all, add --allow-missing"
        ))
    }
}
