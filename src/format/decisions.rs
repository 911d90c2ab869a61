//! The decision file: the side on which each region runs.
//!
//! It has summary lines, a rule, a heading and one row a region. People edit it by hand and in
//! spreadsheets, so columns are found by their headings, and only three of them are needed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::ids::{FunctionId, RegionId};
use super::sniper_stats::Origin;
use super::text_file::{self, RULE, quoted, words};

/// The format's version. A file that states none, as PIMProf's, has version 1.
const VERSION: u64 = 1;
const NEEDED_COLUMNS: [&str; 3] = ["Decision", "Hash(hi)", "Hash(lo)"];

/// Where a region runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    /// On the host processor.
    Cpu,
    /// On the cores in memory.
    Pim,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "CPU",
            Self::Pim => "PIM",
        })
    }
}

/// One row of a file that was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    /// The region.
    pub region: RegionId,
    /// Where it runs.
    pub side: Side,
    /// The line of the file.
    pub line: usize,
}

/// A decision file, as a map from regions to sides. It is never empty.
#[derive(Clone, Debug)]
pub struct Decisions {
    /// Whether the times behind the decisions were simulated or estimated.
    pub origin: Origin,
    rows: Vec<Decision>,
    index: HashMap<RegionId, usize>,
}

impl Decisions {
    /// Reads a file. Errors name the file and the line.
    pub fn read(path: &Path) -> Result<Self> {
        text_file::read(path, Self::parse)
    }

    /// Parses a file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let mut decisions = Self {
            origin: Origin::of(text),
            rows: Vec::new(),
            index: HashMap::new(),
        };
        let mut heading: Option<Heading> = None;
        let mut cells = Vec::new();
        text_file::for_each_line(text, |line, content| {
            let Some(current) = &heading else {
                heading = Heading::find(content)?;
                return check_version(content);
            };
            if content.as_bytes().as_ptr_range().end == text.as_bytes().as_ptr_range().end {
                current.check_last_id_is_whole(content)?;
            }
            match current.row(content, &mut cells) {
                Ok((region, side)) => decisions.add(Decision { region, side, line }),
                Err(_) if content.trim() == current.text.trim() => Ok(()),
                Err(error) => Err(error),
            }
        })?;
        ensure!(
            heading.is_some(),
            "no heading with the columns {}: this is not a decision file",
            NEEDED_COLUMNS.join(", ")
        );
        ensure!(
            !decisions.rows.is_empty(),
            "the file has no rows after its heading"
        );
        Ok(decisions)
    }

    /// The side of a region, if the file has it.
    pub fn side(&self, region: RegionId) -> Option<Side> {
        self.index.get(&region).map(|&row| self.rows[row].side)
    }

    /// Each region once, in the file's order. [`RegionId::OUTSIDE`] is usually among them.
    pub fn rows(&self) -> &[Decision] {
        &self.rows
    }

    fn add(&mut self, decision: Decision) -> Result<()> {
        let row = *self.index.entry(decision.region).or_insert(self.rows.len());
        match self.rows.get(row) {
            None => self.rows.push(decision),
            Some(earlier) => ensure!(
                earlier.side == decision.side,
                "this region is on {} here, but on {} on line {}",
                decision.side,
                earlier.side,
                earlier.line
            ),
        }
        Ok(())
    }
}

fn check_version(line: &str) -> Result<()> {
    if let ["Format", "version", version] = words(line).collect::<Vec<_>>()[..] {
        ensure!(
            text_file::whole_number(version, "the format version")? <= VERSION,
            "format version {version} needs a newer pimcc"
        );
    }
    Ok(())
}

/// Where the cells are in a line.
#[derive(Clone, Copy)]
struct Layout {
    /// What a spreadsheet put between cells. Without it, runs of blanks separate them.
    delimiter: Option<char>,
    width: usize,
    needed: [usize; 3],
}

impl Layout {
    fn of(heading: &str, delimiter: Option<char>) -> Result<Option<Self>> {
        let mut names = Vec::new();
        split(heading, delimiter, &mut names);
        let mut needed = [0; 3];
        for (column, name) in needed.iter_mut().zip(NEEDED_COLUMNS) {
            let mut found = (0..names.len()).filter(|&at| names[at].eq_ignore_ascii_case(name));
            let Some(first) = found.next() else {
                return Ok(None);
            };
            ensure!(found.next().is_none(), "two columns are called {name}");
            *column = first;
        }
        Ok(Some(Self {
            delimiter,
            width: names.len(),
            needed,
        }))
    }
}

struct Heading<'a> {
    text: &'a str,
    layout: Layout,
    /// For a row of a tab-separated file that was typed by hand.
    blank_separated: Option<Layout>,
}

impl<'a> Heading<'a> {
    fn find(text: &'a str) -> Result<Option<Self>> {
        for delimiter in [Some('\t'), Some(';'), Some(','), None] {
            if let Some(layout) = Layout::of(text, delimiter)? {
                let blank_separated = Layout::of(text, None).ok().flatten();
                return Ok(Some(Self {
                    text,
                    layout,
                    blank_separated,
                }));
            }
        }
        Ok(None)
    }

    fn row(&self, line: &'a str, cells: &mut Vec<&'a str>) -> Result<(RegionId, Side)> {
        let mut layout = self.layout;
        split(line, layout.delimiter, cells);
        if let (Some('\t'), Some(by_hand)) = (layout.delimiter, self.blank_separated)
            && cells.len() != layout.width
        {
            layout = by_hand;
            split(line, None, cells);
        }
        let [Some(side), Some(hi), Some(lo)] = layout.needed.map(|column| cells.get(column)) else {
            bail!(
                "the row {} is cut off: it has {} of {} columns",
                quoted(line),
                cells.len(),
                layout.width
            );
        };
        // A remark may follow a row, but another number means that the ids have moved over.
        ensure!(
            cells
                .get(layout.width)
                .is_none_or(|extra| extra.parse::<i128>().is_err()),
            "the row has {} columns, but the heading has {}",
            cells.len(),
            layout.width
        );
        let region = RegionId::new(parse_id(hi)?, parse_id(lo)?);
        ensure!(!region.function.looks_rounded(), rounded(hi));
        Ok((region, parse_side(side)?))
    }

    /// A file that stops in mid-number shows it only by the row falling short of the heading.
    fn check_last_id_is_whole(&self, line: &str) -> Result<()> {
        let before_last = |text: &str| text.rsplit_once(' ').map(|(rest, _)| rest.trim_end().len());
        ensure!(
            self.layout.delimiter.is_some()
                || !self.text.ends_with("  Hash(lo)")
                || before_last(line) != before_last(self.text)
                || line.len() >= self.text.len(),
            "the row is cut off: the file ends inside Hash(lo) (if that id is whole, end the line)"
        );
        Ok(())
    }
}

/// Splits at `delimiter` outside quotes, or at runs of blanks.
fn split<'a>(line: &'a str, delimiter: Option<char>, cells: &mut Vec<&'a str>) {
    let bare =
        |cell: &'a str| cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\''));
    cells.clear();
    match delimiter {
        None if line.is_ascii() => cells.extend(line.split_ascii_whitespace().map(bare)),
        None => cells.extend(line.split_whitespace().map(bare)),
        Some(delimiter) => {
            let mut in_quotes = false;
            let ends_cell = |c| {
                in_quotes ^= c == '"';
                c == delimiter && !in_quotes
            };
            cells.extend(line.split(ends_cell).map(bare));
        }
    }
}

fn parse_side(cell: &str) -> Result<Side> {
    let is = |word| cell.eq_ignore_ascii_case(word);
    if is("C") || is("CPU") {
        Ok(Side::Cpu)
    } else if is("P") || is("PIM") {
        Ok(Side::Pim)
    } else {
        bail!(
            "unknown decision {}: write C for the CPU or P for PIM",
            quoted(cell)
        )
    }
}

fn parse_id(cell: &str) -> Result<u64> {
    // A number this short survives being stored as a float.
    let cell = cell
        .strip_suffix(".0")
        .filter(|digits| digits.len() <= 15)
        .unwrap_or(cell);
    let id = match cell.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        // Copied from a profile, where ids are hex: reading it as decimal would name another region.
        None if cell.len() == 16 && cell.starts_with('0') => None,
        None => cell
            .parse()
            .map(i64::cast_unsigned)
            .or_else(|_| cell.parse())
            .ok(),
    };
    id.with_context(|| -> Cow<str> {
        if cell.is_empty() {
            "the row is cut off: an id is missing".into()
        } else if cell.contains(['.', ',', '+']) && cell.replace(',', ".").parse::<f64>().is_ok() {
            rounded(cell).into()
        } else {
            format!(
                "the id {} is not a 64-bit number in decimal, or in hex after 0x",
                quoted(cell)
            )
            .into()
        }
    })
}

fn rounded(cell: &str) -> String {
    format!(
        "a spreadsheet has rounded the id {}: start again from the solver's file, and import the Hash columns as text",
        quoted(cell)
    )
}

/// One row to write.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The region's rank in the CPU run.
    pub bblid: u64,
    /// The region.
    pub region: RegionId,
    /// Where it runs.
    pub side: Side,
    /// The threads that ran it on PIM.
    pub parallelism: usize,
    /// Its time on the CPU.
    pub cpu_ns: f64,
    /// Its time on PIM.
    pub pim_ns: f64,
}

/// Writes a decision file in PIMProf's layout, with the lines of `summary` on top.
pub fn write(
    out: &mut impl Write,
    summary: &[String],
    origin: Origin,
    rows: impl IntoIterator<Item = Row>,
) -> io::Result<()> {
    for line in summary {
        writeln!(out, "{line}")?;
    }
    origin.write_title(out)?;
    writeln!(out, "Format version {VERSION}\n{RULE}")?;
    let mut write_line = |[a, b, c, d, e, f, g, h]: [&dyn fmt::Display; 8]| {
        writeln!(
            out,
            "{a:>7} {b:>9} {c:>13} {d:>14} {e:>14} {f:>14} {g:>22} {h:>22}"
        )
    };
    let [decision, hi, lo] = &NEEDED_COLUMNS;
    write_line([
        &"BBLID",
        decision,
        &"Parallelism",
        &"CPU",
        &"PIM",
        &"Difference",
        hi,
        lo,
    ])?;
    for row in rows {
        let RegionId {
            function: FunctionId(function),
            block,
        } = row.region;
        write_line([
            &row.bblid,
            &if row.side == Side::Pim { "P" } else { "C" },
            &row.parallelism,
            &SixDigits(row.cpu_ns),
            &SixDigits(row.pim_ns),
            &SixDigits(row.cpu_ns - row.pim_ns),
            &function.cast_signed(),
            &block.cast_signed(),
        ])?;
    }
    Ok(())
}

/// Shows a number as PIMProf's files do, which is C's `%g`.
#[derive(Clone, Copy, Debug)]
pub struct SixDigits(pub f64);

impl fmt::Display for SixDigits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Adding zero turns the -0 of an empty sum into 0.
        let scientific = format!("{:.5e}", self.0 + 0.0);
        let rounded: f64 = scientific.parse().unwrap_or(self.0);
        match scientific
            .split_once('e')
            .map(|(digits, power)| (digits, power.parse::<i32>()))
        {
            Some((digits, Ok(power))) if !(-4..6).contains(&power) => f.pad(&format!(
                "{}e{power:+03}",
                digits.trim_end_matches('0').trim_end_matches('.')
            )),
            _ => fmt::Display::fmt(&rounded, f),
        }
    }
}

#[cfg(test)]
mod tests;
