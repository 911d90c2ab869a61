//! Where a command's tables go, and in which form.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::output_file::{OutputFile, format_for};
use super::region_table::RegionTable;
use super::table::{Format, Table};

/// How many rows of a table people get by default.
const FIRST_ROWS: usize = 10;

/// The options of a command that prints tables, for `#[command(flatten)]`. With `HAS_CHART`, it can
/// draw a chart instead.
#[derive(clap::Args)]
pub struct TableOptions<const HAS_CHART: bool = false> {
    /// The form of the output [default: what the suffix of --output stands for, else text]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Form<HAS_CHART>>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show functions with all their template arguments and parameters, as JSON and CSV do
    #[arg(long)]
    full_names: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form<const HAS_CHART: bool> {
    Table(Format),
    Chart,
}

impl<const HAS_CHART: bool> ValueEnum for Form<HAS_CHART> {
    fn value_variants<'a>() -> &'a [Self] {
        let all = &[
            Self::Table(Format::Text),
            Self::Table(Format::Json),
            Self::Table(Format::Csv),
            Self::Table(Format::Markdown),
            Self::Table(Format::Latex),
            Self::Chart,
        ];
        &all[..all.len() - usize::from(!HAS_CHART)]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Table(format) => format.to_possible_value(),
            Self::Chart => Some(PossibleValue::new("svg").help("A bar chart of the first rows")),
        }
    }
}

/// Standard output, or a file that appears once it is [finished](Self::finish).
pub struct Destination {
    /// The format of tables.
    pub format: Format,
    /// Whether a chart was asked for instead.
    pub is_chart: bool,
    /// Whether names keep their template arguments and parameters, as they always do in JSON and CSV.
    pub has_full_names: bool,
    file: Option<OutputFile>,
    stdout: BufWriter<io::Stdout>,
}

impl<const HAS_CHART: bool> TableOptions<HAS_CHART> {
    /// It is an error if the output's suffix stands for no format, or for another.
    pub fn open(&self) -> Result<Destination> {
        let suffixes = ["txt", "json", "csv", "md", "tex", "svg"].into_iter();
        let suffixes = Vec::from_iter(suffixes.zip(Form::value_variants().iter().copied()));
        let form = format_for(self.output.as_deref(), self.format, &suffixes)?;
        let file = self.output.as_ref().map(|it| OutputFile::create(it, &[]));
        let format = match form {
            Some(Form::Table(format)) => format,
            _ => Format::Text,
        };
        Ok(Destination {
            format,
            is_chart: form == Some(Form::Chart),
            has_full_names: self.full_names || !format.is_for_people(),
            file: file.transpose()?,
            stdout: BufWriter::with_capacity(1 << 16, io::stdout()),
        })
    }
}

impl Destination {
    /// An empty table in the chosen format.
    pub fn region_table<'a>(&self, columns: impl IntoIterator<Item = &'a str>) -> RegionTable<'a> {
        RegionTable::new(self.format, columns).with_full_names(self.has_full_names)
    }

    /// The most rows that a table may have. `top` is the value of `--top`.
    pub fn row_limit(&self, top: Option<usize>) -> usize {
        (top.or(self.format.is_for_people().then_some(FIRST_ROWS))).unwrap_or(usize::MAX)
    }

    pub fn write_table(&mut self, table: &Table) -> io::Result<()> {
        let format = self.format;
        table.write(self, format)
    }

    pub fn write_title(&mut self, title: &str) -> io::Result<()> {
        self.format.write_title(self, title)
    }

    /// Whether a progress bar would get in the way of the output.
    pub fn is_terminal(&self) -> bool {
        self.file.is_none() && io::IsTerminal::is_terminal(self.stdout.get_ref())
    }

    pub fn finish(mut self) -> Result<()> {
        self.stdout.flush()?;
        self.file.map_or(Ok(()), OutputFile::finish)
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.file {
            Some(file) => file,
            None => &mut self.stdout,
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
