//! `pimtool profile`: the hottest code of some runs, and what markers would cost.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use indicatif::ProgressIterator;

use super::progress;
use super::region_table::{RegionTable, Subject};
use super::table::{Cell, Format, FormatOption, Table};
use crate::binary::prediction::{loop_entries, predict};
use crate::binary::profile::{Measured, Profile};
use crate::binary::{Binary, Contents, ScopeKind};

const TEXT_ROWS: usize = 10;

/// The options of `pimtool profile`.
#[derive(clap::Args)]
pub struct Args {
    /// The marked executable, shared library, object or archive
    binary: PathBuf,
    /// Profiles of a --pim-marker=count build, or Sniper's pimprofstats.out; they are added up
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Print one table [default: all of them as text, blocks as JSON or CSV]
    #[arg(long, value_enum, value_name = "TABLE")]
    show: Option<Show>,
    /// The order of the rows
    #[arg(long, value_enum, default_value_t)]
    sort: Order,
    /// Print only the first N rows of a table [default: 10 as text, all as JSON or CSV]
    #[arg(short = 'n', long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    format: FormatOption,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Show {
    /// Each region
    Blocks,
    /// Each loop, with the loops inside it
    Loops,
    /// Each function, without its callees
    Functions,
    /// The markers that a simulation would execute, at each granularity
    Markers,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Order {
    /// By simulated time, else by instructions executed, else by count
    #[default]
    Heat,
    /// By count
    Count,
}

struct Row<'a> {
    subject: Subject<'a>,
    /// Of the first region alone: a function's calls, or a loop's iterations.
    count: u64,
    entries: Option<u64>,
    sum: Measured,
}

/// A name, whether the files tell the value, and the value.
type Column<'a> = (&'static str, bool, &'a dyn Fn(&Row) -> Cell<'static>);

/// Reads `files`, and weighs the functions that ran.
fn read(binary: &Binary, files: &[PathBuf]) -> Result<Profile> {
    let mut profile = Profile::read(binary, files)?;
    warn(&profile.warnings);
    let bar = progress::bar("Disassembling", binary.functions().len());
    for (index, function) in binary.functions().iter().enumerate().progress_with(bar) {
        if profile.has_instructions() && profile.was_counted(index) {
            profile.weigh(index, &binary.code(function));
        }
    }
    Ok(profile)
}

/// Shows doubts about the input.
pub(super) fn warn(warnings: &[String]) {
    for warning in warnings {
        eprintln!("pimtool: warning: {warning}");
    }
}

impl Args {
    /// Prints the tables.
    pub fn run(self) -> Result<ExitCode> {
        let contents = Contents::open(&self.binary)?;
        let binary = Binary::parse(&contents)?;
        let profile = read(&binary, &self.files)?;
        ensure!(
            profile.has_counts || (self.show != Some(Show::Markers) && self.sort != Order::Count),
            "Sniper's statistics hold no counts: add the profile of a --pim-marker=count build"
        );
        if self.show.is_some() || self.format.format != Format::Text {
            self.print(&binary, &profile, self.show.unwrap_or(Show::Blocks))?;
            return Ok(ExitCode::SUCCESS);
        }
        let sections = [
            (Show::Blocks, "Hottest blocks"),
            (Show::Loops, "\nHottest loops"),
            (Show::Functions, "\nHottest functions"),
            (Show::Markers, "\nMarkers that a simulation would execute"),
        ];
        for (show, title) in sections {
            if show != Show::Markers || profile.has_counts {
                writeln!(io::stdout(), "{title}")?;
                self.print(&binary, &profile, show)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print(&self, binary: &Binary, profile: &Profile, show: Show) -> io::Result<()> {
        let format = self.format.format;
        let kind = match show {
            Show::Blocks => ScopeKind::Block,
            Show::Loops => ScopeKind::Loop,
            Show::Functions => ScopeKind::Function,
            Show::Markers => return marker_table(binary, profile).print(format),
        };
        let measure = profile.measure();
        let mut rows = rows(binary, profile, kind);
        let key = |row: &Row| match self.sort {
            Order::Heat => measure.of(&row.sum),
            Order::Count => row.count as f64,
        };
        rows.sort_by(|a, b| key(b).total_cmp(&key(a)));
        let limit = self.top.or((format == Format::Text).then_some(TEXT_ROWS));
        rows.truncate(limit.unwrap_or(usize::MAX));

        let total = measure.of(&profile.total());
        let columns: [Column; _] = [
            ("count", profile.has_counts, &|row| row.count.into()),
            (
                "entries",
                profile.has_counts && kind == ScopeKind::Loop,
                &|row| row.entries.into(),
            ),
            ("executed", profile.has_instructions(), &|row| {
                (row.sum.executed.round() as u64).into()
            }),
            ("time_ns", profile.has_times, &|row| {
                Cell::Float(row.sum.time_ns, 0)
            }),
            ("instructions", profile.has_times, &|row| {
                row.sum.simulated.into()
            }),
            ("memory_accesses", profile.has_times, &|row| {
                row.sum.memory_accesses.into()
            }),
            ("percent", true, &|row| {
                Cell::Float(100.0 * measure.of(&row.sum) / total, 1)
            }),
        ];
        let columns = || columns.iter().filter(|&&(_, is_known, _)| is_known);
        let mut table = RegionTable::new(format, columns().map(|&(name, ..)| name));
        for row in &rows {
            table.push(row.subject, columns().map(|(.., cell)| cell(row)));
        }
        table.print()
    }
}

/// The scopes that ran.
fn rows<'a>(binary: &'a Binary, profile: &Profile, kind: ScopeKind) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for (index, function) in binary.functions().iter().enumerate() {
        let samples = &profile.samples[index];
        let entries = (kind == ScopeKind::Loop && profile.was_counted(index))
            .then(|| loop_entries(function, samples));
        rows.extend(function.scopes(kind).iter().map(|scope| Row {
            subject: Subject::scope(function, kind, scope),
            count: samples[scope.head].count,
            entries: entries.as_ref().map(|entries| entries[scope.head]),
            sum: profile.sum(index, &scope.regions),
        }));
    }
    if kind != ScopeKind::Loop {
        rows.extend(profile.unplaced.iter().map(|&(id, sum)| Row {
            subject: Subject::unplaced(id),
            count: sum.count,
            entries: None,
            sum,
        }));
    }
    rows.retain(|row| row.sum != Measured::default());
    rows
}

fn marker_table(binary: &Binary, profile: &Profile) -> Table<'static> {
    let mut table = Table::new([
        "granularity",
        "markers",
        "marker_instructions",
        "percent",
        "classic_percent",
    ]);
    let percent = |value: Option<f64>| value.map(|it| Cell::Float(it, 1)).into();
    for prediction in predict(binary, profile) {
        table.push([
            prediction.granularity.into(),
            prediction.markers.into(),
            (prediction.instructions as u64).into(),
            percent(prediction.percent),
            percent(prediction.classic_percent),
        ]);
    }
    table
}
