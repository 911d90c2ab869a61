//! `pimtool report`: one self-contained HTML page.
//!
//! The page holds JSON: an index that its script reads at once, and one element for each function
//! that it reads when the function is opened. `report/page.js` documents the fields.

mod detail;
mod sources;

use std::io::{self, Write};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use anyhow::{Context, Result};
use indicatif::ProgressIterator;
use serde::Serialize;

use super::output_file::OutputFile;
use super::profile::warn;
use super::progress;
use super::region_table::Subject;
use crate::binary::prediction::{Prediction, predict};
use crate::binary::profile::{Locator, Measure, Profile};
use crate::binary::{Binary, BinaryFunction, Contents, Listing, ScopeKind, Source, Syntax};
use crate::format::decisions::{Decisions, Side};
use detail::Detail;
use sources::Sources;

/// Waking the writer for each function would cost more than it saves.
const BATCH_FUNCTIONS: usize = 32;
const QUEUED_BATCHES: usize = 8;

/// The options of `pimtool report`.
#[derive(clap::Args)]
pub struct Args {
    /// An executable, shared library, object or archive built with pimcc
    binary: PathBuf,
    /// Profiles of a --pim-marker=count build, or Sniper's pimprofstats.out; they are added up
    files: Vec<PathBuf>,
    /// Show where this decision file puts each region
    #[arg(short, long, value_name = "FILE")]
    decisions: Option<PathBuf>,
    /// The assembly dialect
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    syntax: Syntax,
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

#[derive(Serialize)]
struct Index<'a> {
    title: String,
    settings: &'a [String],
    warnings: &'a [String],
    /// The unit of heat, if there is a profile.
    unit: Option<&'static str>,
    total: f64,
    counted: bool,
    decided: bool,
    predictions: Vec<Prediction>,
    unplaced: Vec<(&'static str, f64)>,
    #[serde(flatten)]
    tables: Tables<'a>,
}

#[derive(Default, Serialize)]
struct Tables<'a> {
    names: Vec<&'a str>,
    ids: Vec<String>,
    functions: Vec<Row<'a>>,
    loops: Vec<Row<'a>>,
    blocks: Vec<Row<'a>>,
}

/// The function's index, the first region's number, its source, the instructions, the count, the
/// heat, the regions on PIM and all the regions. An array takes a third of an object's bytes.
type Row<'a> = (
    usize,
    u32,
    Option<Source<'a>>,
    usize,
    u64,
    Heat,
    usize,
    usize,
);

/// Written with no more digits than the page shows.
#[derive(Clone, Copy, Default)]
struct Heat(f64);

impl Serialize for Heat {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            0.0 | 100.0.. => serializer.serialize_u64(self.0.round() as u64),
            _ => serializer.serialize_f32(self.0 as f32),
        }
    }
}

/// What is known of one region, beyond the block map.
#[derive(Clone, Copy)]
struct Facts {
    size: usize,
    count: u64,
    heat: f64,
    side: Option<Side>,
}

impl Args {
    /// Writes the page.
    pub fn run(self) -> Result<ExitCode> {
        let contents = Contents::open(&self.binary)?;
        let mut binary = Binary::parse(&contents)?;
        binary.read_lines()?;
        let inputs = self
            .files
            .iter()
            .chain(&self.decisions)
            .chain([&self.binary]);
        let inputs: Vec<&Path> = inputs.map(PathBuf::as_path).collect();
        let mut out = OutputFile::create(&self.output, &inputs)?;
        let mut profile = Profile::read(&binary, &self.files)?;
        let sides = self.sides(&binary, &mut profile.warnings)?;
        warn(&profile.warnings);

        write!(
            out,
            "{}<style>\n{}</style>\n",
            include_str!("report/page.html"),
            include_str!("report/page.css")
        )?;
        let tables = thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(QUEUED_BATCHES);
            let writer = scope.spawn(|| self.write_details(&mut out, receiver));
            let tables = self.describe(&binary, &mut profile, &sides, sender);
            let written = writer.join().unwrap_or_else(|panic| resume_unwind(panic));
            written
                .with_context(|| format!("cannot write {}", self.output.display()))
                .map(|()| tables)
        })?;
        write_data(&mut out, "index", &self.index(&binary, &profile, tables))?;
        let script = [
            include_str!("report/graph.js"),
            include_str!("report/panes.js"),
            include_str!("report/page.js"),
        ];
        write!(out, "<script>\n{}</script>\n", script.concat())?;
        out.finish()?;
        Ok(ExitCode::SUCCESS)
    }

    /// Sends each function's details on, and returns its rows. It stops if the receiver does.
    fn describe<'a>(
        &self,
        binary: &'a Binary,
        profile: &mut Profile,
        sides: &[Vec<Option<Side>>],
        details: SyncSender<Vec<Detail<'a>>>,
    ) -> Tables<'a> {
        let mut tables = Tables::default();
        let mut listing = Listing::new(binary, self.syntax);
        let mut batch = Vec::new();
        let bar = progress::bar("Writing the report", binary.functions().len());
        for (number, function) in binary.functions().iter().enumerate().progress_with(bar) {
            let code = binary.code(function);
            profile.weigh(number, &code);
            let known = code.sizes().into_iter().zip(&profile.samples[number]);
            let facts = known
                .zip(&sides[number])
                .map(|((size, sample), &side)| Facts {
                    size,
                    count: sample.count,
                    heat: profile.measure().of(sample),
                    side,
                });
            let facts: Vec<Facts> = facts.collect();
            tables.add(function, &facts);
            batch.push(Detail::new(binary, function, &code, &facts, &mut listing));
            let is_due = batch.len() == BATCH_FUNCTIONS || number + 1 == binary.functions().len();
            if is_due && details.send(std::mem::take(&mut batch)).is_err() {
                break;
            }
        }
        tables
    }

    /// Quoting and writing take about as long as disassembling, so they have their own thread.
    fn write_details(
        &self,
        out: &mut impl Write,
        details: Receiver<Vec<Detail>>,
    ) -> io::Result<()> {
        let mut sources = Sources::new(&self.binary);
        for (number, mut detail) in details.into_iter().flatten().enumerate() {
            detail.quote(&mut sources);
            write_data(out, &format!("f{number}"), &detail)?;
        }
        Ok(())
    }

    fn index<'a>(&self, binary: &'a Binary, profile: &'a Profile, tables: Tables<'a>) -> Index<'a> {
        let measure = profile.measure();
        let unplaced = profile.unplaced.iter();
        let name = self.binary.file_name().unwrap_or_default();
        Index {
            title: name.to_string_lossy().into_owned(),
            settings: binary.functions()[0].settings(),
            warnings: &profile.warnings,
            unit: (!self.files.is_empty()).then_some(match measure {
                Measure::Time => "ns",
                Measure::Instructions => "instructions",
                Measure::Starts => "starts",
            }),
            total: measure.of(&profile.total()),
            counted: profile.has_counts,
            decided: self.decisions.is_some(),
            predictions: predict(binary, profile),
            unplaced: (unplaced.map(|(id, it)| (Subject::unplaced(*id).name, measure.of(it))))
                .collect(),
            tables,
        }
    }

    /// Where each region of each function runs, if the decision file says.
    fn sides(&self, binary: &Binary, warnings: &mut Vec<String>) -> Result<Vec<Vec<Option<Side>>>> {
        let functions = binary.functions().iter();
        let mut sides: Vec<_> = functions.map(|it| vec![None; it.regions().len()]).collect();
        if let Some(file) = &self.decisions {
            let decisions = Decisions::read(file)?;
            let mut locator = Locator::new(binary);
            let positions = locator.locate(file, decisions.rows().iter().map(|it| it.region))?;
            for (row, position) in decisions.rows().iter().zip(positions) {
                if let Some(at) = position {
                    sides[at.function][at.region] = Some(row.side);
                }
            }
            warnings.append(&mut locator.warnings);
        }
        Ok(sides)
    }
}

impl<'a> Tables<'a> {
    fn add(&mut self, function: &'a BinaryFunction, facts: &[Facts]) {
        let number = self.names.len();
        self.names.push(&function.name);
        self.ids.push(function.id.to_string());
        let tables = [
            (ScopeKind::Function, &mut self.functions),
            (ScopeKind::Loop, &mut self.loops),
            (ScopeKind::Block, &mut self.blocks),
        ];
        for (kind, rows) in tables {
            rows.extend(function.scopes(kind).iter().map(|scope| {
                let members = || scope.regions.iter().map(|&region| facts[region]);
                let source = function.scope_source(kind, scope);
                (
                    number,
                    function.regions()[scope.head].number,
                    source,
                    members().map(|it| it.size).sum(),
                    facts[scope.head].count,
                    Heat(members().map(|it| it.heat).sum()),
                    members().filter(|it| it.side == Some(Side::Pim)).count(),
                    scope.regions.len(),
                )
            }));
        }
    }
}

/// Writes `data` as an element that the browser neither runs nor parses.
fn write_data(out: &mut impl Write, id: &str, data: &impl Serialize) -> io::Result<()> {
    let mut json = Vec::with_capacity(1 << 16);
    serde_json::to_writer(&mut json, data)?;
    write!(out, "<script type=\"application/json\" id=\"{id}\">")?;
    // With no `<`, no text can end the element or open a comment in it.
    let mut written = 0;
    for at in memchr::memchr_iter(b'<', &json) {
        out.write_all(&json[written..at])?;
        out.write_all(br"\u003c")?;
        written = at + 1;
    }
    out.write_all(&json[written..])?;
    out.write_all(b"</script>\n")
}
