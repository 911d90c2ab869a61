//! `pimtool choose`: the finest regions that a simulator can time, from the counts of a native run.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::output_file::OutputFile;
use super::profile::SpanOption;
use super::progress::warn;
use super::region_table::{RegionTable, Subject};
use super::table::{Cell, Format, FormatOption};
use crate::binary::profile::Profile;
use crate::binary::{Binary, Contents, ScopeKind};
use crate::choose::{self, Limits, Picked, RegionCandidate};
use crate::format::chosen::{self, RegionKind};
use crate::format::counts::RunSpan;

const TEXT_ROWS: usize = 20;

/// The options of `pimtool choose`.
#[derive(clap::Args)]
pub struct Args {
    /// The program, built with --pim-marker=count at block granularity
    binary: PathBuf,
    /// The counts of its runs; they are added up
    #[arg(required = true)]
    counts: Vec<PathBuf>,
    /// The region file to write, for pimcc --pim-regions
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The fewest instructions that a region must last for each entry, callees included
    #[arg(long, value_name = "N", default_value_t = 2000)]
    min_length: u64,
    /// The most instructions that all markers may add, as a percentage of the run's
    #[arg(long, value_name = "PERCENT", default_value = "1", value_parser = percentage)]
    budget: f64,
    #[command(flatten)]
    span: SpanOption,
    /// Print only the first N regions [default: 20 as text, all as JSON or CSV]
    #[arg(short = 'n', long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    format: FormatOption,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').trim().parse::<f64>().ok();
    (number.filter(|it| it.is_finite() && *it > 0.0)).ok_or("give a number above 0, such as 0.5")
}

/// A chosen region, in the user's terms.
struct Row<'a> {
    subject: Subject<'a>,
    candidate: &'a RegionCandidate,
    picked: &'a Picked,
}

impl Args {
    /// Writes the region file, and prints what is in it.
    pub fn run(self) -> Result<ExitCode> {
        let contents = Contents::open(&self.binary)?;
        let binary = Binary::parse(&contents)?;
        let profile = self.read_counts(&binary)?;
        let whole_run = profile.spans.iter().find(|it| it.0 == RunSpan::WholeRun);
        let candidates =
            choose::candidates(&binary, &profile, whole_run.map_or(&profile, |it| &it.1));
        let total = candidates.instructions();
        ensure!(
            total > 0.0,
            "no marked code of {} ran",
            self.binary.display()
        );

        let unavoidable = choose::unavoidable_instructions(&binary, &profile, &candidates);
        let limits = Limits {
            min_length: self.min_length as f64,
            budget: total * self.budget / 100.0,
            unavoidable,
        };
        let picked = choose::pick(&candidates, limits);
        ensure!(
            !picked.is_empty(),
            "no function or loop lasts {} instructions: count a longer run, or lower --min-length",
            self.min_length
        );
        let rows: Vec<_> = (picked.iter())
            .map(|picked| Row::new(&binary, &candidates.list[picked.index], picked))
            .collect();
        let added = unavoidable + picked.iter().map(|it| it.added).sum::<f64>();
        let is_of_roi = whole_run.is_some() && self.span.span() == RunSpan::Roi;
        let summary = summary(&rows, total, added, is_of_roi);
        self.write(&rows, total, &summary)?;
        self.print(&rows, total, &summary)?;
        if added > limits.budget {
            warn([over_budget(&rows, unavoidable, added)]);
        }
        Ok(ExitCode::SUCCESS)
    }

    fn read_counts(&self, binary: &Binary) -> Result<Profile> {
        ensure!(
            binary.has_only_blocks(),
            "{} was not built at block granularity: build it with --pim-marker=count, and without \
             --pim-granularity, --pim-loop-depth or --pim-regions",
            self.binary.display()
        );
        let profile = Profile::load_span(binary, &self.counts, self.span.span())?;
        ensure!(
            !profile.has_times,
            "choose needs counts, and Sniper's statistics hold none: build with \
             --pim-marker=count, run the program, and give its pimcc.counts"
        );
        warn(&profile.warnings);
        Ok(profile)
    }

    fn write(&self, rows: &[Row], total: f64, summary: &[String]) -> Result<()> {
        let inputs: Vec<&Path> = (self.counts.iter().chain([&self.binary]))
            .map(|it| &**it)
            .collect();
        let mut file = OutputFile::create(&self.output, &inputs)?;
        let title = format!(
            "Regions of {} for pimcc --pim-regions, chosen with --min-length {} --budget {}",
            self.binary.display(),
            self.min_length,
            self.budget
        );
        let rows = rows.iter().filter_map(|row| {
            let id = row.subject.function?.region_id(row.candidate.head);
            Some((row.candidate.kind, id, row.remark(total)))
        });
        chosen::write(&mut file, &[&[title], summary].concat(), rows)?;
        file.finish()
    }

    fn print(&self, rows: &[Row], total: f64, summary: &[String]) -> io::Result<()> {
        let format = self.format.format;
        let columns = [
            "region",
            "percent",
            "with_inner",
            "entries",
            "length",
            "added",
        ];
        let mut table = RegionTable::new(format, columns);
        let limit = self.top.or((format == Format::Text).then_some(TEXT_ROWS));
        let (shown, others) = rows.split_at(rows.len().min(limit.unwrap_or(usize::MAX)));
        for row in shown {
            let percent = |instructions: f64| Cell::Float(100.0 * instructions / total, 1);
            let cells = [
                Cell::text(row.candidate.kind),
                percent(row.picked.instructions),
                percent(row.picked.with_inner),
                (row.candidate.entries as u64).into(),
                row.length().into(),
                (row.picked.added as u64).into(),
            ];
            table.push(row.subject, cells);
        }
        table.print()?;
        // The summary must not spoil a table that another program reads.
        let mut out: Box<dyn Write> = match format {
            Format::Text => Box::new(io::stdout()),
            _ => Box::new(io::stderr()),
        };
        if !others.is_empty() {
            let share = 100.0 * others.iter().map(|it| it.picked.instructions).sum::<f64>() / total;
            let (count, file) = (others.len(), self.output.display());
            writeln!(out, "and {count} more in {file}, with {share:.1}% in all")?;
        }
        writeln!(out, "\n{}", summary.join("\n"))
    }
}

impl<'a> Row<'a> {
    fn new(binary: &'a Binary, candidate: &'a RegionCandidate, picked: &'a Picked) -> Self {
        let function = &binary.functions()[candidate.function];
        let kind = match candidate.kind {
            RegionKind::Loop => ScopeKind::Loop,
            RegionKind::Function | RegionKind::Thread => ScopeKind::Function,
        };
        let scopes = function.scopes(kind);
        let scope = scopes.iter().find(|scope| scope.head == candidate.head);
        let subject = match scope {
            Some(scope) => Subject::scope(function, kind, scope),
            None => Subject::region(function, Some(candidate.head)),
        };
        Self {
            subject,
            candidate,
            picked,
        }
    }

    /// The instructions for each entry, if it ran.
    fn length(&self) -> Option<u64> {
        let length = self.picked.with_inner / self.candidate.entries.max(1.0);
        (length > 0.0).then_some(length.round() as u64)
    }

    fn remark(&self, total: f64) -> String {
        let share = match self.candidate.has_run {
            true => format!("{:5.1}%", 100.0 * self.picked.instructions / total),
            false => "unused".to_owned(),
        };
        let place = self.subject.place().map(|it| it + "  ").unwrap_or_default();
        format!("{share}  {place}{}", self.subject.label(false))
    }
}

fn summary(rows: &[Row], total: f64, added: f64, is_of_roi: bool) -> Vec<String> {
    let span = if is_of_roi {
        "region of interest"
    } else {
        "run"
    };
    let unused = rows.iter().filter(|row| !row.candidate.has_run).count();
    let covered: f64 = rows.iter().map(|row| row.picked.instructions).sum();
    vec![
        format!(
            "Regions: {} that hold {:.1}% of the {span}, and {unused} in code that did not run",
            rows.len() - unused,
            100.0 * covered / total
        ),
        format!(
            "Predicted overhead: {added:.0} instructions, {:.3}% of the {total:.0} in marked code",
            100.0 * added / total
        ),
    ]
}

/// The warning that the markers exceed the budget. Only those that cannot be left out cause that.
fn over_budget(rows: &[Row], unavoidable: f64, added: f64) -> String {
    let dearest = rows
        .iter()
        .max_by(|a, b| a.picked.added.total_cmp(&b.picked.added));
    let cause = match dearest {
        Some(row) if unavoidable < added / 2.0 => format!(
            "{} needs a region so that its thread is covered; delete its row to do without",
            row.subject.short_name
        ),
        _ => "keeping regions balanced through longjmp and exceptions costs that much".to_owned(),
    };
    format!("the markers exceed the budget: {cause}")
}
