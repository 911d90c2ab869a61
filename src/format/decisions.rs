//! The decision file: the side on which each region runs.
//!
//! It has summary lines, a rule, a heading and one row a region. People edit it by hand and in
//! spreadsheets, so columns are found by their headings, and only three of them are needed.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::id_table::IdTable;
use super::ids::{FunctionId, RegionId};
use super::sniper_stats::Provenance;
use super::text_file::{self, RULE, quoted};

const TABLE: IdTable = IdTable {
    file: "decision file",
    origin: "the solver's file",
    column: "Decision",
    version: 1,
};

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
    pub origin: Provenance,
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
            origin: Provenance::of(text),
            rows: Vec::new(),
            index: HashMap::new(),
        };
        TABLE.for_each_row(text, parse_side, |line, region, side| {
            decisions.add(Decision { region, side, line })
        })?;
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
    origin: Provenance,
    rows: impl IntoIterator<Item = Row>,
) -> io::Result<()> {
    for line in summary {
        writeln!(out, "{line}")?;
    }
    origin.write_title(out)?;
    writeln!(out, "Format version {}\n{RULE}", TABLE.version)?;
    let mut write_line = |[a, b, c, d, e, f, g, h]: [&dyn fmt::Display; 8]| {
        writeln!(
            out,
            "{a:>7} {b:>9} {c:>13} {d:>14} {e:>14} {f:>14} {g:>22} {h:>22}"
        )
    };
    let [decision, hi, lo] = &TABLE.columns();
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
