//! `pimtool solve`: from Sniper's profiles to a decision file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use super::output_file::{OutputFile, format_for};
use super::placement::{Located, Show};
use super::progress::{say, warn};
use super::solve_options::{ModelOptions, parse_cost};
use super::sweep_plot;
use super::table::{Cell, Format, FormatOption, Table};
use crate::binary::{Binary, Contents};
use crate::format::decisions::{self, Side, SixDigits};
use crate::format::ids::RegionId;
use crate::format::sniper_stats::Stats;
use crate::solver::{Breakdown, CostKind, Costs, MAX_COST_NS, Model, Sweep, speedup};

/// The options of `pimtool solve`.
#[derive(clap::Args)]
pub struct Args {
    /// How to decide
    #[arg(value_enum, default_value_t, ignore_case = true)]
    mode: Mode,
    /// pimprofstats.out of the CPU run
    #[arg(short, long, value_name = "FILE")]
    cpu: PathBuf,
    /// pimprofstats.out of the PIM run
    #[arg(short, long, value_name = "FILE")]
    pim: PathBuf,
    /// pimprofreuse.out of the CPU run
    #[arg(short, long, value_name = "FILE")]
    reuse: PathBuf,
    /// The decision file to write
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The marked program: also tell which functions and loops go to PIM, and which switches cost most
    #[arg(short, long, value_name = "FILE", conflicts_with = "sweep")]
    binary: Option<PathBuf>,
    /// Print all of one such table [default: the top of each as text, functions as JSON or CSV]
    #[arg(long, value_enum, value_name = "TABLE", requires = "binary")]
    show: Option<Show>,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    sweep: SweepOptions,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Mode {
    /// The exact optimum of the cost model
    #[default]
    Reuse,
    /// PIMProf's rule of thumb: offload large, parallel regions with many DRAM accesses
    Mpki,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sweep")]
struct SweepOptions {
    /// Vary one cost, and list the values at which the optimum changes
    #[arg(long, value_enum, value_name = "COST", num_args = 0..=1, default_missing_value = "switch")]
    sweep: Option<CostKind>,
    /// The lowest value [default: a tenth of the cost in use]
    #[arg(long, value_name = "NS", value_parser = parse_cost, requires = "sweep")]
    from: Option<f64>,
    /// The highest value [default: 100 times the cost in use]
    #[arg(long, value_name = "NS", value_parser = parse_cost, requires = "sweep")]
    to: Option<f64>,
    /// Solve at most N times [default: 1000, fewer for large profiles]
    #[arg(long, value_name = "N", requires = "sweep")]
    max_solves: Option<usize>,
    /// Draw the sweep as SVG
    #[arg(long, value_name = "FILE", requires = "sweep")]
    plot: Option<PathBuf>,
}

impl SweepOptions {
    fn range(&self, costs: &Costs) -> Result<[f64; 2]> {
        let in_use = self.sweep.map_or(0.0, |kind| costs.get(kind));
        let from = self
            .from
            .unwrap_or(in_use.min(self.to.unwrap_or(in_use)) / 10.0);
        let to = self
            .to
            .unwrap_or((100.0 * in_use.max(from).max(1.0)).min(MAX_COST_NS));
        ensure!(from < to, "--from ({from}) must be less than --to ({to})");
        Ok([from, to])
    }
}

/// One way to place the regions, and what it costs.
struct Strategy {
    name: &'static str,
    /// How the decision file's summary line starts.
    label: &'static str,
    sides: Vec<Side>,
    cost: Breakdown,
}

impl Args {
    /// Solves, writes the files asked for, and prints a comparison or the sweep.
    pub fn run(self) -> Result<ExitCode> {
        let SweepOptions {
            sweep,
            max_solves,
            plot,
            ..
        } = &self.sweep;
        let costs = self.model.costs();
        let range = self.sweep.range(&costs)?;
        ensure!(
            sweep.is_none() || self.mode == Mode::Reuse,
            "the mpki rule ignores the costs, so --sweep has nothing to show"
        );
        ensure!(
            plot.is_none() || *plot != self.output,
            "--plot and --output name the same file"
        );
        format_for(plot.as_deref(), None, &[("svg", ())])?;
        let inputs = [&self.cpu, &self.pim, &self.reuse]
            .into_iter()
            .chain(&self.binary);
        let inputs: Vec<&Path> = inputs.map(PathBuf::as_path).collect();
        let create = |path: Option<&Path>| {
            path.map(|path| OutputFile::create(path, &inputs))
                .transpose()
        };
        let (output, plot) = (create(self.output.as_deref())?, create(plot.as_deref())?);

        let (cpu, pim) = (Stats::read(&self.cpu)?, Stats::read(&self.pim)?);
        let model = (self.model).read((&self.cpu, &cpu), (&self.pim, &pim), &self.reuse)?;
        self.check(&model)?;
        let contents = self.binary.as_deref().map(Contents::open).transpose()?;
        let binary = contents.as_ref().map(Binary::parse).transpose()?;
        let located = binary
            .as_ref()
            .map(|binary| Located::new(binary, &model, &self.cpu));
        let located = located.transpose()?;
        warn(located.iter().flat_map(|it| &it.warnings));
        let (others, chosen) = strategies(&model, &costs, self.mode);
        if let Some(mut output) = output {
            write_decisions(&mut output, &model, &others, &chosen)?;
            output.finish()?;
        }
        let Some(kind) = *sweep else {
            let format = self.format.format;
            match located {
                None => print_comparison(&model, &others, &chosen, format)?,
                Some(located) if self.show.is_none() && format == Format::Text => {
                    print_comparison(&model, &others, &chosen, format)?;
                    located.print_summary(&chosen.sides, &costs)?;
                }
                Some(located) => {
                    let show = self.show.unwrap_or(Show::Functions);
                    located
                        .table(show, &chosen.sides, &costs, format, usize::MAX)
                        .print()?;
                }
            }
            return Ok(ExitCode::SUCCESS);
        };

        let sweep = model.sweep(
            &costs,
            kind,
            range,
            max_solves.unwrap_or_else(|| affordable_solves(&model)),
        );
        if sweep.uncertainty > 0.0 {
            warn([format!(
                "there may be more changes than listed, which save at most {:.2}%; \
                 raise --max-solves or narrow the range",
                (sweep.uncertainty * 1e4).ceil() / 100.0
            )]);
        }
        if let Some(mut plot) = plot {
            sweep_plot::write(&mut plot, &model, &sweep, costs.get(kind))?;
            plot.finish()?;
        }
        sweep_table(&model, &sweep).print(self.format.format)?;
        Ok(ExitCode::SUCCESS)
    }

    /// Shows the doubts about the profiles, and stops at those that would make the answer false.
    fn check(&self, model: &Model) -> Result<()> {
        if let Some(obstacle) = self.model.obstacle(model) {
            bail!(obstacle);
        }
        if let Some(sign) = model
            .false_switches
            .as_ref()
            .filter(|_| self.output.is_some())
        {
            bail!("no decisions were written. {sign}");
        }
        if let Some(caveat) = model.origin.caveat() {
            say("note", format_args!("these times come from {caveat}"));
        }
        let doubts =
            (model.warnings.iter().chain(&model.timing_doubts)).chain(&model.missing_regions);
        warn(doubts.chain(&model.false_switches));
        Ok(())
    }
}

/// How many times the model can be solved in a few seconds.
fn affordable_solves(model: &Model) -> usize {
    let size = model.regions.len() + model.switches.len() + 4 * model.segments.len();
    (20_000_000 / size.max(1)).clamp(16, 1000)
}

/// The strategies to compare with, and the chosen one.
fn strategies(model: &Model, costs: &Costs, mode: Mode) -> (Vec<Strategy>, Strategy) {
    let strategy = |name, label, sides: Vec<Side>| Strategy {
        name,
        label,
        cost: model.cost(&sides, costs),
        sides,
    };
    let mut others = vec![
        strategy("cpu-only", "CPU only", model.all_on(Side::Cpu)),
        strategy("pim-only", "PIM only", model.all_on(Side::Pim)),
    ];
    let mpki = strategy("mpki", "MPKI offloading", model.mpki());
    if mode == Mode::Mpki {
        return (others, mpki);
    }
    others.extend([
        mpki,
        strategy("greedy", "Greedy offloading", model.greedy()),
    ]);
    (
        others,
        strategy("optimum", "Reuse offloading", model.optimum(costs)),
    )
}

fn write_decisions(
    out: &mut impl Write,
    model: &Model,
    others: &[Strategy],
    chosen: &Strategy,
) -> io::Result<()> {
    let total = |strategy: &Strategy| {
        format!(
            "{} time (ns): {}",
            strategy.label,
            SixDigits(strategy.cost.total_ns())
        )
    };
    let (extremes, rules) = others.split_at(2);
    let mut summary: Vec<String> = extremes.iter().map(total).collect();
    let instructions: u128 = model
        .regions
        .iter()
        .map(|region| u128::from(region.cpu_instructions))
        .sum();
    summary.push(format!("Instruction {instructions}"));
    summary.extend(rules.iter().chain([chosen]).map(|strategy| {
        let Breakdown {
            cpu_ns,
            pim_ns,
            reuse_ns,
            switch_ns,
        } = strategy.cost;
        let [cpu, pim, reuse, switch] = [cpu_ns, pim_ns, reuse_ns, switch_ns].map(SixDigits);
        format!(
            "{} = CPU {cpu} + PIM {pim} + REUSE {reuse} + SWITCH {switch}",
            total(strategy)
        )
    }));
    let rows = model
        .regions
        .iter()
        .zip(&chosen.sides)
        .map(|(region, &side)| decisions::Row {
            bblid: region.bblid,
            region: region.id,
            side,
            parallelism: region.parallelism,
            cpu_ns: region.cpu_ns,
            pim_ns: region.pim_ns,
        });
    decisions::write(out, &summary, model.origin, rows)
}

fn print_comparison(
    model: &Model,
    others: &[Strategy],
    chosen: &Strategy,
    format: Format,
) -> io::Result<()> {
    let extremes = [Side::Cpu, Side::Pim].map(|side| model.time_on(side));
    let speedups =
        |strategy: &Strategy| extremes.map(|time| speedup(time, strategy.cost.total_ns()));
    let offloaded = |strategy: &Strategy| {
        strategy
            .sides
            .iter()
            .filter(|&&side| side == Side::Pim)
            .count()
    };
    let mut table = Table::new([
        "strategy",
        "on_pim",
        "time_ns",
        "cpu_ns",
        "pim_ns",
        "reuse_ns",
        "switch_ns",
        "vs_cpu",
        "vs_pim",
    ]);
    for strategy in others.iter().chain([chosen]) {
        let cost = strategy.cost;
        let times = [
            cost.total_ns(),
            cost.cpu_ns,
            cost.pim_ns,
            cost.reuse_ns,
            cost.switch_ns,
        ];
        let start = [strategy.name.into(), offloaded(strategy).into()];
        table.push(
            start
                .into_iter()
                .chain(times.map(|ns| Cell::Float(ns, 0)))
                .chain(speedups(strategy).map(Cell::from)),
        );
    }
    table.print(format)?;
    if format != Format::Text {
        return Ok(());
    }
    let mut out = io::stdout().lock();
    let [over_cpu, over_pim] = speedups(chosen);
    writeln!(
        out,
        "\n{} of {} regions go to PIM. Speed-up: {over_cpu:.2}x over CPU only, {over_pim:.2}x over PIM only.",
        offloaded(chosen),
        model.regions.len()
    )?;
    let mut placed = model.regions.iter().zip(&chosen.sides);
    if placed.any(|(region, &side)| region.id == RegionId::OUTSIDE && side == Side::Pim) {
        writeln!(
            out,
            "One of them is the time outside all regions, which no marker can move."
        )?;
    }
    Ok(())
}

fn sweep_table(model: &Model, sweep: &Sweep) -> Table<'static> {
    let [cpu_only, pim_only] = [Side::Cpu, Side::Pim].map(|side| model.time_on(side));
    let mut table = Table::new([
        "from_ns",
        "to_ns",
        "on_pim",
        "moved_to_pim",
        "moved_to_cpu",
        "payments",
        "time_ns",
        "vs_cpu",
        "vs_pim",
    ]);
    let mut previous: Option<&[Side]> = None;
    for interval in &sweep.intervals {
        let moved_to = |side| {
            previous.map(|before| {
                before
                    .iter()
                    .zip(&interval.sides)
                    .filter(|&(&was, &is)| was != side && is == side)
                    .count()
            })
        };
        let time = interval.time_at(interval.from_ns);
        table.push([
            interval.from_ns.into(),
            interval.to_ns.into(),
            interval.offloaded().into(),
            moved_to(Side::Pim).into(),
            moved_to(Side::Cpu).into(),
            (interval.payments as u64).into(),
            Cell::Float(time, 0),
            speedup(cpu_only, time).into(),
            speedup(pim_only, time).into(),
        ]);
        previous = Some(&interval.sides);
    }
    table
}
