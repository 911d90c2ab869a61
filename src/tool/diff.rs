//! `pimtool diff`: two builds, inputs or machines side by side.

mod runs;

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::chart::Chart;
use super::destination::{Destination, TableOptions};
use super::profile::SpanOption;
use super::region_table::Subject;
use super::table::{Cell, Table};
use crate::binary::pairing::{self, Member, PairedBy};
use crate::binary::profile::Measured;
use crate::binary::{Binary, Contents, ScopeKind};
use runs::{DiffedRun, Quantity, RunFiles};

/// The options of `pimtool diff`.
#[derive(clap::Args)]
#[command(override_usage = "pimtool diff [OPTIONS] BINARY PROFILE_A PROFILE_B
       pimtool diff [OPTIONS] BINARY_A PROFILE_A... BINARY_B PROFILE_B...
       pimtool diff [OPTIONS] BINARY_A BINARY_B")]
pub struct Args {
    /// One marked binary and two profiles, or two binaries that are each followed by their profiles.
    /// Without profiles, the sizes of the code are compared
    #[arg(required = true, num_args = 2.., value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print one table [default: totals, functions and loops; functions as JSON, CSV or SVG]
    #[arg(long, value_enum, value_name = "TABLE")]
    show: Option<Show>,
    /// What to compare [default: the first of these that both sides have]
    #[arg(long, value_enum, value_name = "QUANTITY")]
    by: Option<Quantity>,
    /// Print only the first N rows of a table [default: 10, but all as JSON or CSV]
    #[arg(short = 'n', long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    span: SpanOption,
    #[command(flatten)]
    table: TableOptions<true>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Show {
    /// Each side as a whole
    Totals,
    /// Each function, without its callees
    Functions,
    /// Each loop, with the loops inside it
    Loops,
    /// Each region
    Blocks,
}

struct Comparison<'a> {
    runs: [DiffedRun<'a>; 2],
    quantity: Quantity,
    limit: usize,
}

struct Row<'a> {
    /// From side A, unless only B has it.
    subject: Subject<'a>,
    /// Absent on a side that lacks the code.
    values: [Option<f64>; 2],
    matched: &'static str,
    /// The id on side B.
    other_id: Option<String>,
}

impl Args {
    /// Prints the comparison.
    pub fn run(self) -> Result<ExitCode> {
        let mut out = self.table.open()?;
        let [a, b] = RunFiles::sort(&self.files)?;
        let contents = [Contents::open(a.binary)?, Contents::open(b.binary)?];
        let first = Binary::parse(&contents[0])?;
        let second = (a.binary != b.binary).then(|| Binary::parse(&contents[1]));
        let second = second.transpose()?;
        let mut runs = [
            DiffedRun::load(&first, &a, self.span.span())?,
            DiffedRun::load(second.as_ref().unwrap_or(&first), &b, self.span.span())?,
        ];
        let quantity = Quantity::choose(self.by, &mut runs)?;

        let is_for_people = out.format.is_for_people();
        let comparison = Comparison {
            runs,
            quantity,
            limit: out.row_limit(self.top),
        };
        let single = (self.show).or((!is_for_people || out.is_chart).then_some(Show::Functions));
        let all = vec![Show::Totals, Show::Functions, Show::Loops];
        for show in single.map_or(all, |it| vec![it]) {
            let (title, kind) = match show {
                Show::Totals => ("Totals", None),
                Show::Functions => ("\nFunctions that differ most", Some(ScopeKind::Function)),
                Show::Loops => ("\nLoops that differ most", Some(ScopeKind::Loop)),
                Show::Blocks => ("\nBlocks that differ most", Some(ScopeKind::Block)),
            };
            ensure!(
                kind.is_some() || !out.is_chart,
                "a chart can show only functions, loops or blocks"
            );
            let title = format!("{title}, in {}", quantity.unit());
            if single.is_none() {
                out.write_title(&title)?;
            }
            match kind {
                Some(kind) if out.is_chart => comparison.draw(kind, title.trim(), &mut out)?,
                Some(kind) => comparison.write(kind, &mut out)?,
                None => out.write_table(&comparison.totals())?,
            }
        }
        out.finish()?;
        Ok(ExitCode::SUCCESS)
    }
}

impl<'a> Comparison<'a> {
    fn total(&self, side: usize) -> f64 {
        let run = &self.runs[side];
        self.quantity.of(run, &run.profile.total())
    }

    fn totals(&self) -> Table<'_> {
        let mut table = Table::new(["side", self.quantity.column(), "ratio", "source", "files"]);
        for (side, (name, run)) in ["a", "b"].into_iter().zip(&self.runs).enumerate() {
            table.push([
                name.into(),
                Cell::Float(self.total(side), 0),
                (self.total(side) / self.total(0)).into(),
                run.profile.source().into(),
                (&run.name).into(),
            ]);
        }
        table
    }

    fn write(&self, kind: ScopeKind, out: &mut Destination) -> io::Result<()> {
        let details = ["b_region"]
            .into_iter()
            .filter(|_| !out.format.is_for_people());
        let columns = [
            "a",
            "b",
            "change",
            "ratio",
            "a_percent",
            "b_percent",
            "matched",
        ];
        let mut table = out.region_table(columns.into_iter().chain(details.clone()));
        let totals = [self.total(0), self.total(1)];
        for row in self.rows(kind) {
            let [a, b] = row.values;
            let percent = |side: usize| row.values[side].map(|it| 100.0 * it / totals[side]);
            let numbers = [
                (a, 0),
                (b, 0),
                (Some(row.change()), 0),
                (a.zip(b).map(|(a, b)| b / a), 2),
                (percent(0), 1),
                (percent(1), 1),
            ];
            let cells =
                numbers.map(|(value, decimals)| value.map(|it| Cell::Float(it, decimals)).into());
            let cells = cells.into_iter().chain([row.matched.into()]);
            let other_id = details.clone().map(|_| row.other_id.clone().into());
            table.push(row.subject, cells.chain(other_id));
        }
        table.write(out)
    }

    fn draw(&self, kind: ScopeKind, title: &str, out: &mut Destination) -> io::Result<()> {
        let bar =
            |value: Option<f64>| value.map_or((0.0, "-".into()), |it| (it, format!("{it:.0}")));
        let rows = self.rows(kind).into_iter().map(|row| {
            let caption = (row.subject).caption(out.has_full_names, kind != ScopeKind::Function);
            (caption, row.values.map(bar).into())
        });
        let chart = Chart {
            title: title.into(),
            series: (self.runs.iter())
                .map(|it| format!("{} ({})", it.name, it.profile.source()))
                .collect(),
            rows: rows.collect(),
        };
        chart.write(out)
    }

    /// The rows that differ most.
    fn rows(&self, kind: ScopeKind) -> Vec<Row<'a>> {
        let binaries = self.runs.each_ref().map(|run| run.binary);
        let mut rows = Vec::new();
        for pair in pairing::pair(binaries, kind) {
            let subjects = [0, 1].map(|side| {
                let (function, scope) = pair.sides[side].first()?;
                Some((&binaries[side].functions()[*function], scope))
            });
            let Some((function, scope)) = subjects[0].or(subjects[1]) else {
                continue;
            };
            rows.push(Row {
                subject: Subject::scope(function, kind, scope),
                values: [0, 1].map(|side| self.value(side, &pair.sides[side])),
                matched: match pair.by {
                    Some(PairedBy::Id) => "id",
                    Some(PairedBy::Line) => "line",
                    Some(PairedBy::Name) => "name",
                    None if subjects[0].is_some() => "only a",
                    None => "only b",
                },
                other_id: subjects[1].map(|(it, scope)| it.region_id(scope.head).to_string()),
            });
        }
        let unplaced = self.runs.iter().flat_map(|run| &run.profile.unplaced);
        let ids = BTreeSet::from_iter(unplaced.map(|it| it.0).filter(|_| kind != ScopeKind::Loop));
        rows.extend(ids.into_iter().map(|id| Row {
            subject: Subject::unplaced(id),
            values: self.runs.each_ref().map(|run| {
                let own = run.profile.unplaced.iter().filter(|it| it.0 == id);
                Some(self.quantity.of(run, &own.map(|it| it.1).sum()))
            }),
            matched: "id",
            other_id: Some(id.to_string()),
        }));
        rows.retain(|row| row.values.iter().flatten().any(|&it| it > 0.0));
        let key = |row: &Row| (row.change().abs(), row.values[0].unwrap_or(0.0));
        rows.sort_by(|a, b| {
            key(b)
                .partial_cmp(&key(a))
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        rows.truncate(self.limit);
        rows
    }

    /// The sum over `members`, which may be loops on one line that lie inside each other.
    fn value(&self, side: usize, members: &[Member]) -> Option<f64> {
        let run = &self.runs[side];
        let regions = (members.iter())
            .flat_map(|(function, scope)| scope.regions.iter().map(move |&it| (*function, it)));
        let samples = BTreeSet::from_iter(regions).into_iter();
        let sum: Measured = samples
            .map(|(function, region)| run.profile.samples[function][region])
            .sum();
        (!members.is_empty()).then(|| self.quantity.of(run, &sum))
    }
}

impl Row<'_> {
    fn change(&self) -> f64 {
        self.values[1].unwrap_or(0.0) - self.values[0].unwrap_or(0.0)
    }
}
