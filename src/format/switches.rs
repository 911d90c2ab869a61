//! The switch file of `pimtool trace`: how often each thread went from one region to another.
//!
//! As in PIMProf's Sniper, every push and every pop is a switch from the old top of the thread's
//! stack to the new top. An offloaded region appears as its offload id, with block 0.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::estimate::parse_region_id;
use super::ids::RegionId;
use super::text_file::{self, quoted, whole_number, words};

const VERSION: u64 = 1;
const HEADING: [&str; 4] = ["Thread", "From", "To", "Count"];
const NOT_A_SWITCH_FILE: &str =
    "no line `pimcc switches version N`: this is not a file from `pimtool trace --switches`";

/// The switches of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SwitchCounts {
    /// Each thread's count for each pair of regions, once.
    pub rows: Vec<SwitchCount>,
}

/// How often one thread went from one region straight to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SwitchCount {
    /// The thread's number, in order of creation.
    pub thread: u64,
    /// The region left, or [`RegionId::OUTSIDE`].
    pub from: RegionId,
    /// The region entered or resumed, or [`RegionId::OUTSIDE`].
    pub to: RegionId,
    /// How often.
    pub count: u64,
}

impl SwitchCounts {
    /// Reads a file. Errors name the file and the line.
    pub fn read(path: &Path) -> Result<Self> {
        text_file::read(path, Self::parse)
    }

    /// Parses a file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let mut reader = Reader::default();
        text_file::for_each_line(text, |_, line| reader.line(line))?;
        ensure!(reader.has_version, NOT_A_SWITCH_FILE);
        ensure!(
            reader.has_ended,
            "the file is cut off: it has no `End` line"
        );
        Ok(Self { rows: reader.rows })
    }

    /// Writes the file.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let [thread, from, to, count] = HEADING;
        writeln!(out, "pimcc switches version {VERSION}")?;
        writeln!(out, "{thread:<6} {from:<22} {to:<22} {count}")?;
        for row in &self.rows {
            let (from, to) = (row.from.to_string(), row.to.to_string());
            writeln!(out, "{:<6} {from:<22} {to:<22} {}", row.thread, row.count)?;
        }
        writeln!(out, "End")
    }
}

#[derive(Default)]
struct Reader {
    rows: Vec<SwitchCount>,
    seen: HashSet<(u64, RegionId, RegionId)>,
    has_version: bool,
    has_ended: bool,
}

impl Reader {
    fn line(&mut self, line: &str) -> Result<()> {
        let lowered = line.to_ascii_lowercase();
        let cells: Vec<&str> = words(&lowered).collect();
        ensure!(
            !self.has_ended,
            "{} comes after the `End` line: a file holds one run",
            quoted(line)
        );
        match cells[..] {
            ["pimcc", "switches", "version", version] if !self.has_version => {
                ensure!(
                    whole_number(version, "the version")? <= VERSION,
                    "version {version} needs a newer pimtool"
                );
                self.has_version = true;
            }
            // A title.
            _ if !self.has_version => {}
            ["end"] => self.has_ended = true,
            [first, ..] if first.starts_with(char::is_alphabetic) => ensure!(
                text_file::is_heading(&cells, &HEADING),
                "{} is neither a row nor the heading `{}`",
                quoted(line),
                HEADING.join(" ")
            ),
            [thread, from, to, count] => self.add(SwitchCount {
                thread: whole_number(thread, "the thread")?,
                from: region(from)?,
                to: region(to)?,
                count: whole_number(count, "the count")?,
            })?,
            _ => bail!(
                "the row {} has {} columns, not 4",
                quoted(line),
                cells.len()
            ),
        }
        Ok(())
    }

    fn add(&mut self, row: SwitchCount) -> Result<()> {
        ensure!(
            self.seen.insert((row.thread, row.from, row.to)),
            "thread {} has a second count from {} to {}",
            row.thread,
            row.from,
            row.to
        );
        self.rows.push(row);
        Ok(())
    }
}

fn region(word: &str) -> Result<RegionId> {
    parse_region_id(word).with_context(|| {
        format!(
            "the region {} is not 16 hex digits, a colon and a block number",
            quoted(word)
        )
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Files that users keep hold this text.
    const VERSION_1: &str = "pimcc switches version 1\n\
        Thread From                   To                     Count\n\
        2      0000000000000001:1     fedcba9876543210:12    345\n\
        End\n";

    fn sample() -> SwitchCounts {
        let rows = vec![SwitchCount {
            thread: 2,
            from: RegionId::MAIN,
            to: RegionId::new(0xfedc_ba98_7654_3210, 12),
            count: 345,
        }];
        SwitchCounts { rows }
    }

    #[test]
    fn version_1_reads_however_it_was_saved() {
        let mut written = Vec::new();
        sample().write(&mut written).unwrap();
        assert_eq!(written, VERSION_1.as_bytes());
        for text in [
            VERSION_1.to_owned(),
            VERSION_1.to_uppercase().replace('\n', "\r\n\r\n"),
            format!("My run\n{}", VERSION_1.replace(' ', ";")),
        ] {
            assert_eq!(SwitchCounts::parse(&text).unwrap(), sample());
        }
    }

    #[test]
    fn each_fault_is_named() {
        let row = VERSION_1.lines().nth(2).unwrap();
        for (text, expected) in [
            (VERSION_1.replace("version 1", "version 2"), "newer pimtool"),
            (VERSION_1.replace("End", row), "second count"),
            (VERSION_1.replace("From", "Count"), "nor the heading"),
            (VERSION_1.replace("fedc", ""), "16 hex digits"),
            (VERSION_1.repeat(2), "one run"),
            ("Thread 0\n".into(), "not a file from"),
        ] {
            let error = format!("{:#}", SwitchCounts::parse(&text).unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_file_reads_whole_or_not_at_all(rows: Vec<(u64, u64, u64)>, cut: usize) {
            let rows = (0..).zip(rows).map(|(thread, (function, block, count))| SwitchCount {
                thread,
                from: RegionId::new(function, block),
                to: RegionId::OUTSIDE,
                count,
            });
            let counts = SwitchCounts { rows: rows.collect() };
            let mut text = Vec::new();
            counts.write(&mut text).unwrap();
            let text = String::from_utf8(text).unwrap();
            prop_assert_eq!(SwitchCounts::parse(&text).unwrap(), counts);
            prop_assert!(SwitchCounts::parse(&text[..cut % (text.len() - 1)]).is_err());
        }
    }
}
