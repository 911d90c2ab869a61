//! The tables and charts of the hottest blocks, loops, functions, lines and calls.

use std::io;

use rustc_hash::FxHashSet;

use crate::binary::calls::WeighedCalls;
use crate::binary::prediction::loop_entries;
use crate::binary::profile::{Measure, Measured, Profile};
use crate::binary::{Binary, ScopeKind, SourceFinder, SourceOptions, heat, readable_name};
use crate::tool::chart::Chart;
use crate::tool::destination::Destination;
use crate::tool::progress::warn;
use crate::tool::region_table::Subject;
use crate::tool::table::Cell;

/// From this share of the run on, a guess about a call is worth a warning.
const NOTABLE_GUESS: f64 = 0.05;

/// People get only the start of a long line of source.
const MAX_TEXT_WIDTH: usize = 60;

/// What the rows of a table are.
#[derive(Clone, Copy, PartialEq)]
pub enum Listed {
    Blocks,
    Loops,
    Functions,
    Lines,
    Calls,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Order {
    /// By simulated time, else by instructions executed, else by count
    #[default]
    Heat,
    /// By count
    Count,
    /// Functions and loops by their heat with that of their callees
    Callees,
}

pub struct Hottest<'a> {
    pub binary: &'a Binary<'a>,
    pub profile: &'a Profile,
    pub calls: &'a WeighedCalls,
    pub sources: &'a SourceOptions,
    pub order: Order,
    pub limit: usize,
}

struct Row<'a> {
    subject: Subject<'a>,
    /// The starts of its first region: a function's calls, or a loop's iterations.
    count: u64,
    /// How often a loop was entered, or a function called.
    entries: Option<u64>,
    sum: Measured,
    heat: f64,
    with_callees: f64,
    /// The symbol of the unmarked function that the row calls.
    callee: Option<&'a str>,
    /// Whether that callee stands for a loop over memory, as `memcpy` does.
    is_bulk: bool,
    text: Option<String>,
}

/// A column's name, whether the table has it, and its cell in a row.
type Column<'a> = (&'static str, bool, &'a dyn Fn(&Row) -> Cell<'static>);

impl<'a> Hottest<'a> {
    pub fn write(&self, listed: Listed, out: &mut Destination) -> io::Result<()> {
        let (profile, rows) = (self.profile, self.rows(listed));
        let is_for_people = out.format.is_for_people();
        let is = |kinds: &[Listed]| kinds.contains(&listed);
        let has_sums = is(&[Listed::Blocks, Listed::Loops, Listed::Functions]);
        let has_times = profile.has_times && has_sums;
        // A function's count is its calls.
        let has_count = has_sums && !(is_for_people && listed == Listed::Functions);
        let has_entries = rows.iter().any(|row| row.entries.is_some());
        let has_callee = !is_for_people || rows.iter().any(|row| row.callee.is_some());
        let total = profile.total_heat();
        let has_full_names = out.has_full_names;
        let name = |symbol: &str| readable_name(symbol, has_full_names);
        let columns: [Column; _] = [
            ("count", profile.has_counts && has_count, &|row| {
                row.count.into()
            }),
            (
                "entries",
                profile.has_counts && listed == Listed::Loops,
                &|row| row.entries.into(),
            ),
            ("calls", has_entries && listed == Listed::Calls, &|row| {
                row.entries.into()
            }),
            ("executed", profile.has_instructions() && has_sums, &|row| {
                (row.sum.executed.round() as u64).into()
            }),
            (
                "time_ns",
                has_times || (profile.has_times && listed == Listed::Calls),
                &|row| Cell::Float(row.sum.time_ns, 0),
            ),
            ("instructions", has_times, &|row| row.sum.simulated.into()),
            ("memory_accesses", has_times, &|row| {
                row.sum.memory_accesses.into()
            }),
            (
                profile.measure().column(),
                listed == Listed::Lines,
                &|row| Cell::Float(row.heat, 0),
            ),
            (
                "percent",
                listed != Listed::Calls || profile.has_times,
                &|row| Cell::Float(100.0 * row.heat / total, 1),
            ),
            (
                "with_callees",
                is(&[Listed::Loops, Listed::Functions]),
                &|row| Cell::Float(100.0 * row.with_callees / total, 1),
            ),
            (
                "calls",
                has_entries && listed == Listed::Functions,
                &|row| row.entries.into(),
            ),
            (
                "callee",
                has_callee && is(&[Listed::Loops, Listed::Calls]),
                &|row| row.callee.map(name).into(),
            ),
            ("text", listed == Listed::Lines, &|row| {
                let width = if is_for_people {
                    MAX_TEXT_WIDTH
                } else {
                    usize::MAX
                };
                (row.text
                    .as_ref()
                    .map(|it| String::from_iter(it.chars().take(width))))
                .into()
            }),
        ];
        let columns = || columns.iter().filter(|&&(_, is_shown, _)| is_shown);
        let mut table = out.region_table(columns().map(|&(name, ..)| name));
        for row in &rows {
            table.push(row.subject, columns().map(|(.., cell)| cell(row)));
        }
        table.write(out)
    }

    pub fn draw(&self, listed: Listed, title: &str, out: &mut Destination) -> io::Result<()> {
        let total = self.profile.total_heat();
        let bar = |heat: f64| (heat, format!("{:.1}%", 100.0 * heat / total));
        let has_callees = self.order == Order::Callees;
        let rows = self.rows(listed).into_iter().map(|row| {
            let mut bars = vec![bar(row.heat)];
            bars.extend(has_callees.then(|| bar(row.with_callees)));
            let has_block = matches!(listed, Listed::Blocks | Listed::Loops);
            (row.subject.caption(out.has_full_names, has_block), bars)
        });
        let series = ["alone", "with callees"]
            .into_iter()
            .filter(|_| has_callees);
        let program = self.binary.path().file_name().unwrap_or_default().display();
        let chart = Chart {
            title: format!(
                "{title} of {program}, by {}",
                self.profile.describe_measure()
            ),
            series: series.map(String::from).collect(),
            rows: rows.collect(),
        };
        chart.write(out)
    }

    /// The first rows, in order.
    fn rows(&self, listed: Listed) -> Vec<Row<'a>> {
        let mut rows = match listed {
            Listed::Blocks => self.scopes(ScopeKind::Block),
            Listed::Loops => self.scopes(ScopeKind::Loop),
            Listed::Functions => self.scopes(ScopeKind::Function),
            Listed::Lines => self.lines(),
            Listed::Calls => self.unmarked_calls(),
        };
        if listed == Listed::Loops {
            // The optimiser turns a loop that copies or fills into a call.
            let mut seen = FxHashSet::default();
            rows.extend(self.unmarked_calls().into_iter().filter(|row| {
                row.is_bulk && seen.insert((row.subject.function_id, row.subject.block_id))
            }));
        }
        // Counts leave out a callee's work, which for `memcpy` may be most of the run.
        let is_unseen = listed == Listed::Calls && self.profile.measure() != Measure::Time;
        let key = |row: &Row| match self.order {
            _ if is_unseen => row.entries.unwrap_or(0) as f64,
            Order::Heat => row.heat,
            Order::Count => row.count as f64,
            Order::Callees => row.with_callees,
        };
        rows.sort_by(|a, b| key(b).total_cmp(&key(a)));
        if is_unseen {
            rows.sort_by_key(|row| !row.is_bulk);
        }
        rows.truncate(self.limit);
        if listed == Listed::Lines {
            self.quote(&mut rows);
        }
        rows
    }

    fn row(&self, subject: Subject<'a>, sum: Measured) -> Row<'a> {
        let heat = self.profile.measure().of(&sum);
        Row {
            subject,
            count: sum.count,
            entries: None,
            sum,
            heat,
            with_callees: heat,
            callee: None,
            is_bulk: false,
            text: None,
        }
    }

    fn scopes(&self, kind: ScopeKind) -> Vec<Row<'a>> {
        let (profile, mut rows) = (self.profile, Vec::new());
        let inclusive = self.calls.with_callees(|at| profile.heat(at));
        let total = profile.total_heat();
        if kind == ScopeKind::Function && inclusive.largest_guess > NOTABLE_GUESS * total {
            warn([format!(
                "with_callees rests on guesses about calls through pointers, of up to {:.0}% each",
                100.0 * inclusive.largest_guess / total
            )]);
        }
        let functions = self.binary.functions().iter().enumerate();
        for (index, function) in functions.filter(|&(index, _)| profile.ran(index)) {
            let samples = &profile.samples[index];
            let entries = (kind == ScopeKind::Loop && profile.was_counted(index))
                .then(|| loop_entries(function, samples));
            rows.extend(function.scopes(kind).iter().map(|scope| {
                let subject = Subject::scope(function, kind, scope);
                let parts = scope.regions.iter().map(|&it| inclusive.regions[index][it]);
                let row = self.row(subject, profile.sum(index, &scope.regions));
                Row {
                    count: samples[scope.head].count,
                    entries: match kind {
                        ScopeKind::Function => self.calls.calls(index),
                        _ => entries.as_ref().map(|entries| entries[scope.head]),
                    },
                    with_callees: match kind {
                        ScopeKind::Block => row.heat,
                        ScopeKind::Loop => parts.sum::<f64>().min(inclusive.functions[index]),
                        ScopeKind::Function => inclusive.functions[index],
                    },
                    ..row
                }
            }));
        }
        if kind != ScopeKind::Loop {
            let unplaced = profile.unplaced.iter();
            rows.extend(unplaced.map(|&(id, sum)| self.row(Subject::unplaced(id), sum)));
        }
        rows.retain(|row| row.sum != Measured::default());
        rows
    }

    fn unmarked_calls(&self) -> Vec<Row<'a>> {
        let rows = self.calls.unmarked_calls().iter().filter_map(|call| {
            let sum = self.profile.samples[call.from.function][call.from.region];
            // A region that is no block may make its calls any number of times, or a failing one never.
            let is_block = self.binary.functions()[call.from.function].has_blocks();
            let starts = self.calls.starts(call.from).filter(|_| is_block);
            (is_block || !call.is_for_failure()).then(|| Row {
                entries: starts.map(|it| (it as f64 * call.per_start).round() as u64),
                callee: Some(&call.symbol),
                is_bulk: call.is_bulk(),
                ..self.row(Subject::at(self.binary, call.from), sum)
            })
        });
        rows.filter(|row| row.sum != Measured::default()).collect()
    }

    fn lines(&self) -> Vec<Row<'a>> {
        let lines = heat::by_line(self.binary, self.profile, self.calls).into_iter();
        let rows = lines.map(|line| {
            let subject = Subject {
                source: Some(line.source),
                ..Subject::at(self.binary, line.hottest)
            };
            Row {
                count: self.profile.samples[line.hottest.function][line.hottest.region].count,
                heat: line.heat,
                with_callees: line.heat,
                ..self.row(subject, Measured::default())
            }
        });
        rows.collect()
    }

    /// Adds the text of each row's line.
    fn quote(&self, rows: &mut [Row]) {
        let mut finder = SourceFinder::new(self.binary, self.sources);
        let mut seen = FxHashSet::default();
        for row in rows {
            let Some(source) = row.subject.source else {
                continue;
            };
            let file = finder.open(source.file);
            if let Some(problem) = file.problem.filter(|_| seen.insert(source.file)) {
                warn([format!("{}: {problem}", source.file.escape_debug())]);
            }
            let line = file.line(source.line);
            row.text = line.map(|it| String::from_utf8_lossy(it.trim_ascii()).replace('\t', " "));
        }
    }
}
