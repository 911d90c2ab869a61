//! `pimprofreuse.out`: which regions share cache lines, and which follow one another.
//!
//! Regions are named by their BBLIDs, the numbers in the first column of the same run's
//! `pimprofstats.out`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::sniper_stats::Provenance;
use super::text_file::{self, RULE, quoted, whole_number, words};

/// The name that Sniper gives the file.
pub const REUSE_FILE: &str = "pimprofreuse.out";

/// The records of all threads, in the file's order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reuse {
    /// The `ReuseSegment` sections.
    pub segments: Vec<Segment>,
    /// The `BBLSwitchCount` sections.
    pub switches: Vec<Switch>,
}

/// A set of regions that used one cache line between two writes to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// The region that had the line first. It is one of the members.
    pub head: u64,
    /// How often one thread saw this.
    pub count: u64,
    /// The regions.
    pub members: Vec<u64>,
    /// The line of the file.
    pub line: usize,
}

/// How often one thread went from one region straight to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Switch {
    /// The region left.
    pub from: u64,
    /// The region entered or resumed.
    pub to: u64,
    /// How often.
    pub count: u64,
    /// The line of the file.
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Section {
    Segments,
    Switches,
}

impl Reuse {
    /// Reads a file. Errors name the file and the line.
    pub fn read(path: &Path) -> Result<Self> {
        text_file::read(path, Self::parse)
    }

    /// Parses a file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let mut reuse = Self::default();
        let mut sections = HashSet::new();
        let mut row = Vec::new();
        let mut last_line = 1;
        text_file::for_each_line(text, |number, line| {
            last_line = number;
            row.clear();
            row.extend(words(line));
            let is = str::eq_ignore_ascii_case;
            match row[..] {
                [
                    head_word,
                    "=",
                    head,
                    count_word,
                    "=",
                    count,
                    "|",
                    ref members @ ..,
                ] if is(head_word, "head") && is(count_word, "count") => {
                    reuse.add_segment(number, head, count, members)?;
                }
                [from_word, "=", from, "|", ref targets @ ..] if is(from_word, "from") => {
                    reuse.add_switches(number, from, targets)?;
                }
                [name, "-", _, thread] if let Some(section) = section_named(name) => ensure!(
                    sections.insert((section, whole_number(thread, "the thread")?)),
                    "thread {thread} has a second {name} section"
                ),
                // A title.
                [first, ..] if sections.is_empty() && !is(first, "head") && !is(first, "from") => {}
                _ => bail!(
                    "{} is cut off, or is neither `head = N, count = N | N ...` nor `from = N | N:N ...`",
                    quoted(line)
                ),
            }
            Ok(())
        })?;
        ensure!(
            !sections.is_empty(),
            "no `ReuseSegment` section: this is not a pimprofreuse.out"
        );
        ensure!(
            sections
                .iter()
                .any(|&(section, _)| section == Section::Switches),
            "line {last_line}: the file is cut off: it ends before any `BBLSwitchCount` section"
        );
        Ok(reuse)
    }

    /// Writes a file in which each of `threads` has its own sections.
    pub fn write(threads: &[Self], origin: Provenance, out: &mut impl Write) -> io::Result<()> {
        origin.write_title(out)?;
        for (number, thread) in threads.iter().enumerate() {
            writeln!(out, "{RULE}\nReuseSegment - Thread {number}")?;
            for segment in &thread.segments {
                write!(out, "head = {}, count = {} | ", segment.head, segment.count)?;
                for member in &segment.members {
                    write!(out, "{member} ")?;
                }
                writeln!(out)?;
            }
        }
        for (number, thread) in threads.iter().enumerate() {
            writeln!(out, "{RULE}\nBBLSwitchCount - Thread {number}")?;
            for row in thread.switches.chunk_by(|a, b| a.from == b.from) {
                write!(out, "from = {} | ", row[0].from)?;
                for switch in row {
                    write!(out, "{}:{} ", switch.to, switch.count)?;
                }
                writeln!(out)?;
            }
        }
        Ok(())
    }

    fn add_segment(
        &mut self,
        line: usize,
        head: &str,
        count: &str,
        members: &[&str],
    ) -> Result<()> {
        let head = whole_number(head, "the head")?;
        let count = whole_number(count, "the count")?;
        let members: Vec<u64> = members
            .iter()
            .map(|member| whole_number(member, "a region"))
            .collect::<Result<_>>()?;
        ensure!(
            members.contains(&head),
            "the row is cut off: its head, {head}, is not among its regions"
        );
        self.segments.push(Segment {
            head,
            count,
            members,
            line,
        });
        Ok(())
    }

    fn add_switches(&mut self, line: usize, from: &str, targets: &[&str]) -> Result<()> {
        let from = whole_number(from, "the region")?;
        for target in targets {
            let (to, count) = target.split_once(':').with_context(|| {
                format!("the row is cut off: {} is not REGION:COUNT", quoted(target))
            })?;
            let (to, count) = (
                whole_number(to, "a region")?,
                whole_number(count, "a count")?,
            );
            self.switches.push(Switch {
                from,
                to,
                count,
                line,
            });
        }
        Ok(())
    }
}

fn section_named(name: &str) -> Option<Section> {
    [
        ("ReuseSegment", Section::Segments),
        ("BBLSwitchCount", Section::Switches),
    ]
    .into_iter()
    .find_map(|(known, section)| name.eq_ignore_ascii_case(known).then_some(section))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_written_as_the_simulator_writes_it() {
        let simulated = format!(
            "{RULE}\nReuseSegment - Thread 0\nhead = 4, count = 12 | 5 4 \n\
             {RULE}\nBBLSwitchCount - Thread 0\nfrom = 1 | 0:1 5:7 \nfrom = 5 | 1:7 \n"
        );
        let (threads, mut written) = ([Reuse::parse(&simulated).unwrap()], Vec::new());
        Reuse::write(&threads, Provenance::Simulation, &mut written).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), simulated);
    }
}
