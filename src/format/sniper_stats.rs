//! `pimprofstats.out`: each thread's time, instructions and DRAM accesses in each region.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

use super::ids::RegionId;
use super::text_file::{self, RULE, quoted, whole_number, words};

/// The name that Sniper gives the file.
pub const STATS_FILE: &str = "pimprofstats.out";

const HEADING: [&str; 7] = [
    "BBLID",
    "Time(ns)",
    "Instruction",
    "Memory",
    "Access",
    "Hash(hi)",
    "Hash(lo)",
];

/// The title of a file that no simulator wrote. Readers that do not know it skip it as a comment.
const ESTIMATE_TITLE: &str = "# estimated by pimtool";
const PARTIAL: &str = "from part of a run";

/// The longest time that a file may state, about thirty years. The limit keeps every sum of times
/// finite.
const MAX_TIME_NS: f64 = 1e18;

/// One simulated or estimated run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    /// The regions that ran, in the order of their BBLIDs.
    pub regions: Vec<RegionStats>,
    /// What produced the numbers.
    pub origin: Provenance,
}

/// What produced a file's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provenance {
    /// A simulator.
    #[default]
    Simulation,
    /// `pimtool estimate`.
    Estimate,
    /// `pimtool estimate`, on a program that crashed or was interrupted.
    PartialEstimate,
}

impl Provenance {
    /// What to tell a user of the numbers, unless they were simulated.
    pub fn caveat(self) -> Option<&'static str> {
        match self {
            Self::Simulation => None,
            Self::Estimate => Some("an estimate, not a simulation"),
            Self::PartialEstimate => Some("an estimate of a run that ended early"),
        }
    }

    /// What a file with this text says of itself.
    pub fn of(text: &str) -> Self {
        let mut titles = text.split(['\n', '\r']).take(20).map(|line| {
            let words: Vec<_> = words(line).collect();
            words.join(" ").to_lowercase()
        });
        match titles.find(|title| title.starts_with(ESTIMATE_TITLE)) {
            Some(title) if title.contains(PARTIAL) => Self::PartialEstimate,
            Some(_) => Self::Estimate,
            None => Self::Simulation,
        }
    }

    pub(super) fn write_title(self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Simulation => Ok(()),
            Self::Estimate => writeln!(out, "{ESTIMATE_TITLE}"),
            Self::PartialEstimate => writeln!(out, "{ESTIMATE_TITLE} {PARTIAL}"),
        }
    }
}

/// What all threads did in one region.
#[derive(Clone, Debug, PartialEq)]
pub struct RegionStats {
    /// The marker's ids. For an offloaded region, the function is its offload id and the block is 0.
    pub id: RegionId,
    /// The region's rank within this run. Only the same run's reuse file shares these numbers.
    pub bblid: u64,
    /// The first line of the file that names the region.
    pub line: usize,
    /// One entry for each thread that entered the region.
    pub samples: Vec<Sample>,
}

/// What one thread did in one region.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// The simulator's number for the thread.
    pub thread: u64,
    /// Simulated time.
    pub time_ns: f64,
    /// Instructions executed.
    pub instructions: u64,
    /// DRAM accesses.
    pub memory_accesses: u64,
}

impl RegionStats {
    /// The slowest thread's time, which is what the region adds to the run.
    pub fn time_ns(&self) -> f64 {
        self.samples
            .iter()
            .map(|sample| sample.time_ns)
            .fold(0.0, f64::max)
    }

    /// Instructions of all threads.
    pub fn instructions(&self) -> u64 {
        self.samples
            .iter()
            .map(|sample| sample.instructions)
            .fold(0, u64::saturating_add)
    }

    /// DRAM accesses of all threads.
    pub fn memory_accesses(&self) -> u64 {
        self.samples
            .iter()
            .map(|sample| sample.memory_accesses)
            .fold(0, u64::saturating_add)
    }

    /// The number of threads that spent time in the region.
    pub fn parallelism(&self) -> usize {
        self.samples
            .iter()
            .filter(|sample| sample.time_ns > 0.0)
            .count()
    }
}

impl Stats {
    /// Reads a file. Errors name the file and the line.
    pub fn read(path: &Path) -> Result<Self> {
        text_file::read(path, Self::parse)
    }

    /// Parses a file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let mut reader = Reader::default();
        text_file::for_each_line(text, |number, line| reader.line(number, line))?;
        ensure!(
            !reader.regions.is_empty(),
            "no `Thread N` section with rows: this is not a pimprofstats.out"
        );
        reader.regions.sort_by_key(|region| region.bblid);
        Ok(Self {
            regions: reader.regions,
            origin: Provenance::of(text),
        })
    }

    /// Whether `pimtool estimate` wrote the file, and not a simulator.
    pub fn is_estimate(&self) -> bool {
        self.origin != Provenance::Simulation
    }

    /// Writes the file as the simulator lays it out.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut threads: BTreeMap<u64, Vec<_>> = BTreeMap::new();
        for region in &self.regions {
            for sample in &region.samples {
                let rows = threads.entry(sample.thread).or_default();
                rows.push((region, sample));
            }
        }
        self.origin.write_title(out)?;
        for (thread, rows) in threads {
            writeln!(out, "{RULE}\nThread {thread}")?;
            writeln!(
                out,
                "  BBLID       Time(ns)    Instruction  Memory Access          Hash(hi)          Hash(lo)"
            )?;
            for (region, sample) in rows {
                writeln!(
                    out,
                    "{:7} {:14.3} {:14} {:14}  {}  {:016x}",
                    region.bblid,
                    sample.time_ns,
                    sample.instructions,
                    sample.memory_accesses,
                    region.id.function,
                    region.id.block
                )?;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Reader<'a> {
    regions: Vec<RegionStats>,
    index_of_bblid: HashMap<u64, usize>,
    ids: HashSet<RegionId>,
    threads: HashSet<u64>,
    thread: Option<u64>,
    words: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    fn line(&mut self, number: usize, line: &'a str) -> Result<()> {
        self.words.clear();
        self.words.extend(words(line));
        let is = str::eq_ignore_ascii_case;
        match (&self.words[..], self.thread) {
            ([first, thread], _) if is(first, "Thread") || is(first, "Core") => {
                let thread = whole_number(thread, "the thread")?;
                ensure!(
                    self.threads.insert(thread),
                    "thread {thread} has a second section"
                );
                self.thread = Some(thread);
            }
            (heading @ [first, ..], Some(_)) if is(first, HEADING[0]) => ensure!(
                text_file::is_heading(heading, &HEADING),
                "the heading should be `{}`",
                HEADING.join(" ")
            ),
            (&[bblid, time, instructions, accesses, hi, lo, ..], Some(thread)) => {
                let bblid = whole_number(bblid, "BBLID")?;
                let sample = Sample {
                    thread,
                    time_ns: time_ns(time)?,
                    instructions: whole_number(instructions, "Instruction")?,
                    memory_accesses: whole_number(accesses, "Memory Access")?,
                };
                self.add(
                    number,
                    bblid,
                    RegionId::new(hex_id(hi)?, hex_id(lo)?),
                    sample,
                )?;
            }
            (row, Some(_)) => bail!(
                "the row {} is cut off: it has {} of 6 columns",
                quoted(line),
                row.len()
            ),
            ([_, _, _, _, hi, _], None) if hex_id(hi).is_ok() => {
                bail!("a row comes before any `Thread N` line")
            }
            // A title.
            (_, None) => {}
        }
        Ok(())
    }

    fn add(&mut self, line: usize, bblid: u64, id: RegionId, sample: Sample) -> Result<()> {
        let index = *self
            .index_of_bblid
            .entry(bblid)
            .or_insert(self.regions.len());
        if index == self.regions.len() {
            ensure!(
                self.ids.insert(id),
                "region {id} had another BBLID earlier in the file"
            );
            self.regions.push(RegionStats {
                id,
                bblid,
                line,
                samples: vec![sample],
            });
            return Ok(());
        }
        let region = &mut self.regions[index];
        ensure!(
            region.id == id,
            "BBLID {bblid} has other ids on line {}",
            region.line
        );
        ensure!(
            region
                .samples
                .last()
                .is_none_or(|last| last.thread != sample.thread),
            "thread {} has BBLID {bblid} twice",
            sample.thread
        );
        region.samples.push(sample);
        Ok(())
    }
}

fn time_ns(word: &str) -> Result<f64> {
    let time = word
        .parse()
        .ok()
        .filter(|time| (0.0..=MAX_TIME_NS).contains(time));
    time.ok_or_else(|| {
        anyhow!(
            "the time is {}, not a number from 0 to {MAX_TIME_NS:e}",
            quoted(word)
        )
    })
}

fn hex_id(word: &str) -> Result<u64> {
    let id = u64::from_str_radix(word, 16)
        .ok()
        .filter(|_| word.len() == 16);
    id.ok_or_else(|| {
        anyhow!(
            "the id {} is not 16 hex digits: the row is cut off, or a spreadsheet changed it",
            quoted(word)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIMULATED: &str = "Thread 0\n0 1.5 2 3 0000000000000000 0000000000000000\n\
        1 2e6 5 6 9a2f997801708705 000000000000001f\nThread 4\n1 7 8 9 9a2f997801708705 000000000000001f";

    #[test]
    fn what_is_written_reads_back_with_its_origin() {
        let mut stats = Stats::parse(SIMULATED).unwrap();
        assert!(!stats.is_estimate());
        for origin in [
            Provenance::Simulation,
            Provenance::Estimate,
            Provenance::PartialEstimate,
        ] {
            stats.origin = origin;
            let mut bytes = Vec::new();
            stats.write(&mut bytes).unwrap();
            let text = String::from_utf8(bytes).unwrap();
            for saved in [text.clone(), text.replace(' ', ",").to_uppercase()] {
                let read = Stats::parse(&saved).unwrap();
                assert_eq!(read.origin, origin);
                for (old, new) in stats.regions.iter().zip(&read.regions) {
                    assert_eq!((old.id, &old.samples), (new.id, &new.samples));
                }
            }
        }
    }
}
