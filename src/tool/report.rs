//! `pimtool report`: one self-contained HTML page.
//!
//! The page holds JSON: an index that its script reads at once, and one element for each function
//! that it reads when the function is opened. `report/page/data.js` documents the fields.

mod columns;
mod comparison;
mod detail;
mod document;
mod excerpt;
mod heat;
mod index;
mod memory;
mod rows;
mod runs;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context, Result};

use super::output_file::{OutputFile, format_for};
use super::profile::SpanOption;
use super::progress;
use super::solve_options::ModelOptions;
use crate::binary::profile::Profile;
use crate::binary::{Binary, Contents, Listing, SourceFinder, SourceOptions, Syntax, parallel};
use crate::toolchain::workers::alongside;
use comparison::SideBySide;
use detail::DetailMaker;
use index::ReportData;
use memory::EstimatedRun;
use runs::RunOptions;

/// How many functions are described before they are written, which bounds the memory in use.
const BATCH_FUNCTIONS: usize = 4096;

/// The options of `pimtool report`.
#[derive(clap::Args)]
pub struct Args {
    /// An executable, shared library, object or archive built with pimcc
    binary: PathBuf,
    #[command(flatten)]
    runs: RunOptions,
    #[command(flatten)]
    span: SpanOption,
    /// Show where this decision file puts each region [default: the optimum, given both runs]
    #[arg(short, long, value_name = "FILE")]
    decisions: Option<PathBuf>,
    /// The assembly dialect
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    syntax: Syntax,
    #[command(flatten)]
    sources: SourceOptions,
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    #[command(flatten)]
    model: ModelOptions,
}

impl Args {
    /// Writes the page.
    pub fn run(self) -> Result<ExitCode> {
        let contents = Contents::open(&self.binary)?;
        let mut binary = Binary::parse(&contents)?;
        binary.read_lines()?;
        let findings = self.read(&binary)?;
        let mut out = OutputFile::create(&self.output, &[&self.binary])?;
        format_for(Some(&self.output), None, &[("html", ()), ("htm", ())])?;
        progress::warn(&findings.warnings);
        (self.write(&mut out, &findings))
            .with_context(|| format!("cannot write {}", self.output.display()))?;
        out.finish()?;
        // The process is about to end, and freeing all this takes a twentieth of its time.
        std::mem::forget(findings);
        std::mem::forget(binary);
        Ok(ExitCode::SUCCESS)
    }

    fn read<'a>(&self, binary: &'a Binary<'a>) -> Result<ReportData<'a>> {
        let runs = self.runs.sort()?;
        let files = Vec::from_iter(runs.counts.iter().chain(&runs.timed).cloned());
        let profile = Profile::load_span(binary, &files, self.span.span())?;
        let decisions = self.decisions.as_deref();
        let comparison = SideBySide::read(binary, &runs, &profile, decisions, &self.model)?;
        let profiles = [&profile].into_iter().chain(&comparison.pim);
        let traffic = (runs.timed.iter().chain(&runs.pim).zip(profiles))
            .map(|(file, profile)| EstimatedRun::beside(binary, file, profile))
            .collect::<Result<_>>()?;
        let named = [("program", self.binary.as_path())].into_iter();
        let named = (named.chain(runs.roles())).chain(decisions.map(|it| ("decisions", it)));
        Ok(ReportData {
            binary,
            inputs: (named.map(|(role, path)| (role, path.display().to_string()))).collect(),
            warnings: [&profile.warnings[..], &comparison.warnings].concat(),
            traffic,
            profile,
            comparison,
        })
    }

    fn write(&self, out: &mut impl Write, findings: &ReportData) -> std::io::Result<()> {
        let ReportData {
            binary,
            profile,
            comparison,
            ..
        } = findings;
        let describer = DetailMaker {
            binary,
            profile,
            sides: &comparison.sides,
            library_heat: heat::of_libraries(binary, profile),
            sources: Mutex::new(SourceFinder::new(binary, &self.sources)),
        };
        let ((), mut index) = alongside(|| describer.open_sources(), || findings.index());
        document::write_start(out)?;
        let functions = Vec::from_iter(0..binary.functions().len());
        let mut sizes = Vec::with_capacity(functions.len());
        let bar = progress::bar("Writing the report", functions.len());
        for batch in functions.chunks(BATCH_FUNCTIONS) {
            let describe = |listing: &mut Listing, &number: &usize| {
                let code = binary.code(&binary.functions()[number]);
                let detail = describer.describe(number, &code, listing);
                (code.sizes(), document::data(&format!("f{number}"), &detail))
            };
            for (own_sizes, data) in parallel::map(
                batch,
                || Listing::new(binary, self.syntax).with_full_names(false),
                describe,
            ) {
                sizes.push(own_sizes);
                out.write_all(&data?)?;
            }
            bar.inc(batch.len() as u64);
        }
        index.tables.add_sizes(&sizes);
        out.write_all(&document::data("index", &index)?)?;
        document::write_end(out)
    }
}
