//! `pimtool profile`: the hottest code of some runs, and what a simulation would cost.

mod forecast;
mod hottest;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::destination::TableOptions;
use super::progress::{self, warn};
use crate::binary::calls::WeighedCalls;
use crate::binary::profile::Profile;
use crate::binary::{Binary, Contents, SourceOptions};
use crate::format::counts::RunSpan;
use forecast::Forecast;
use hottest::{Hottest, Listed, Order};

/// The options of `pimtool profile`.
#[derive(clap::Args)]
pub struct Args {
    /// The marked executable, shared library, object or archive
    binary: PathBuf,
    /// Profiles of a --pim-marker=count build, or Sniper's pimprofstats.out or its folder; they are
    /// added up
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Print one table [default: all but lines; blocks as JSON, CSV or SVG]
    #[arg(long, value_enum, value_name = "TABLE")]
    show: Option<Show>,
    /// The order of the rows
    #[arg(long, value_enum, default_value_t)]
    sort: Order,
    /// Print only the first N rows of a table [default: 10, but all as JSON or CSV]
    #[arg(short = 'n', long, value_name = "N")]
    top: Option<usize>,
    /// The simulator's speed, in millions of instructions a second
    #[arg(long, value_name = "SPEED", default_value_t = 1.0, value_parser = parse_speed)]
    mips: f64,
    #[command(flatten)]
    span: SpanOption,
    #[command(flatten)]
    sources: SourceOptions,
    #[command(flatten)]
    table: TableOptions<true>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Show {
    /// The whole run and its region of interest, and how long a simulation would take
    Totals,
    /// Each region
    Blocks,
    /// Each loop, with the loops inside it
    Loops,
    /// Each function, alone and with its callees
    Functions,
    /// Each of your lines of source, with the library code that it leads to
    Lines,
    /// Each call of code that is not marked, such as memcpy
    Calls,
    /// The markers that a simulation would execute, at each granularity
    Markers,
}

/// The `--whole-run` option, for `#[command(flatten)]`.
#[derive(Clone, Copy, clap::Args)]
pub(super) struct SpanOption {
    /// Use the counts of the whole run, even if the build names a region of interest
    #[arg(long)]
    whole_run: bool,
}

impl SpanOption {
    pub fn span(self) -> RunSpan {
        if self.whole_run {
            RunSpan::WholeRun
        } else {
            RunSpan::Roi
        }
    }
}

fn parse_speed(text: &str) -> Result<f64, &'static str> {
    let speed = text
        .parse()
        .ok()
        .filter(|it: &f64| it.is_normal() && *it > 0.0);
    speed.ok_or("give a number above 0")
}

impl Args {
    /// Prints the tables.
    pub fn run(self) -> Result<ExitCode> {
        let mut out = self.table.open()?;
        let contents = Contents::open(&self.binary)?;
        let mut binary = Binary::parse(&contents)?;
        let spinner = progress::spinner("Disassembling");
        let profile = Profile::load_span(&binary, &self.files, self.span.span())?;
        ensure!(
            profile.has_counts || (self.show != Some(Show::Markers) && self.sort != Order::Count),
            "Sniper's statistics hold no counts: add the profile of a --pim-marker=count build"
        );
        if self.show == Some(Show::Lines) {
            binary.read_lines_of(|function| profile.ran(function))?;
            let name = self.binary.display();
            ensure!(binary.has_lines(), "{name} has no lines: build it with -g");
        }
        let calls = WeighedCalls::new(&binary, &profile);
        drop(spinner);
        warn(&profile.warnings);

        let is_for_people = out.format.is_for_people();
        let hottest = Hottest {
            binary: &binary,
            profile: &profile,
            calls: &calls,
            sources: &self.sources,
            order: self.sort,
            limit: out.row_limit(self.top),
        };
        let forecast = Forecast {
            binary: &binary,
            profile: &profile,
            mips: self.mips,
        };
        let is_single = !is_for_people || out.is_chart;
        let single = self.show.or(is_single.then_some(Show::Blocks));
        for show in single.map_or_else(|| summary(&profile, &calls), |it| vec![it]) {
            let (title, listed) = match show {
                Show::Totals => ("Totals", None),
                Show::Blocks => ("\nHottest blocks", Some(Listed::Blocks)),
                Show::Loops => ("\nHottest loops", Some(Listed::Loops)),
                Show::Functions => ("\nHottest functions", Some(Listed::Functions)),
                Show::Lines => ("\nHottest lines", Some(Listed::Lines)),
                Show::Calls => ("\nCalls of code that is not marked", Some(Listed::Calls)),
                Show::Markers => ("\nMarkers that a simulation would execute", None),
            };
            ensure!(
                listed.is_some_and(|it| it != Listed::Calls) || !out.is_chart,
                "a chart can show only blocks, loops, functions or lines"
            );
            let title = match (
                profile.spans.is_empty() || show == Show::Totals,
                self.span.span(),
            ) {
                (true, _) => title.to_owned(),
                (false, RunSpan::Roi) => format!("{title} in the region of interest"),
                (false, RunSpan::WholeRun) => format!("{title} in the whole run"),
            };
            if single.is_none() {
                out.write_title(&title)?;
            }
            match (listed, show) {
                (Some(listed), _) if out.is_chart => {
                    hottest.draw(listed, title.trim(), &mut out)?
                }
                (Some(listed), _) => hottest.write(listed, &mut out)?,
                (None, Show::Totals) => out.write_table(&forecast.totals(is_for_people))?,
                (None, _) => out.write_table(&forecast.markers(is_for_people))?,
            }
        }
        out.finish()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The tables that people get by default.
fn summary(profile: &Profile, calls: &WeighedCalls) -> Vec<Show> {
    let has_calls = (calls.unmarked_calls().iter()).any(|it| profile.ran(it.from.function));
    let mut tables = vec![Show::Totals, Show::Blocks, Show::Loops, Show::Functions];
    tables.extend(has_calls.then_some(Show::Calls));
    tables.extend(profile.has_counts.then_some(Show::Markers));
    tables
}
