//! `pimprofstats.out`: each thread's time, instructions and DRAM accesses in each region.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

use super::ids::RegionId;
use super::text_file::{self, quoted, whole_number, words};

const HEADING: [&str; 7] = [
    "BBLID",
    "Time(ns)",
    "Instruction",
    "Memory",
    "Access",
    "Hash(hi)",
    "Hash(lo)",
];

/// Thirty years. The limit keeps every sum of times finite.
const MAX_TIME_NS: f64 = 1e18;

/// One simulated run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    /// The regions that ran, in the order of their BBLIDs.
    pub regions: Vec<RegionStats>,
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
        })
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
                heading.len() >= HEADING.len()
                    && heading.iter().zip(HEADING).all(|(a, b)| is(a, b)),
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
