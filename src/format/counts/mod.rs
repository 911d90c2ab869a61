//! The profile that a program built with `--pim-marker=count` writes.
//!
//! It is a run of chunks in 64-bit little-endian words, one for each thread of each process and
//! library. A chunk is a header, a table, as many bytes of counters, and zeros up to a multiple of
//! 4096 bytes. The table lists functions: the id, how many regions it has, and their numbers. A
//! region's counter has the same offset among the counters as its number has in the table.
//!
//! Counters run from the program's start to its end. When a named region of interest starts or
//! ends, the program appends a chunk that says so, and a copy of each earlier chunk of its
//! *family*: a process and those that were forked from it, unless they have ended.

mod layout;
mod windows;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::{Context, Result, bail};

use self::layout::{COUNTERS, ChunkHeader, MAGIC, ROI_END, ROI_START, VERSION};
use self::windows::Window;
use super::ids::{FunctionId, RegionId};

/// The section in which the linker gathers a program's table.
pub const TABLE_SECTION: &str = "pimcc2_regions";

const DAMAGED: &str = "the profile is damaged or cut short";

/// Whether `bytes` start as a count profile does.
pub fn is_counts(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC.to_le_bytes())
}

/// A function's part of the table. Its last words stand for its regions, in the order given.
pub fn table_entry(function: FunctionId, numbers: &[u64]) -> Vec<u64> {
    [&[function.0, numbers.len() as u64], numbers].concat()
}

/// The part of a run that is asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunSpan {
    /// The named region of interest, or the whole run if none started.
    Roi,
    /// Everything, from the first constructor on.
    WholeRun,
}

type Totals = BTreeMap<RegionId, u64>;

/// The counts of any number of profiles.
#[derive(Default)]
pub struct Counts {
    whole_run: Totals,
    roi: Totals,
    /// Chunks whose file does not say when the region of interest started, as that of a child
    /// with a file of its own. They are in the region if they were made during it.
    unplaced: Vec<(ChunkHeader, Vec<(RegionId, u64)>)>,
    /// For each family that started a region of interest, the times during which one was open.
    windows: HashMap<u64, Vec<Range<u64>>>,
}

impl Counts {
    /// Adds the content of a file. Add all files of a run before asking for totals.
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        let chunks = chunks(bytes)?;
        let windows = windows::of(chunks.iter().map(|it| it.header));
        let copies: HashMap<_, _> = (chunks.iter())
            .map(|it| ((it.header.kind, it.header.event, it.identity()), it))
            .collect();
        for (position, chunk) in
            (chunks.iter().enumerate()).filter(|it| it.1.header.kind == COUNTERS)
        {
            let counts = chunk.since(None)?;
            add_to(&mut self.whole_run, &counts)?;
            let copy = |kind, time| copies.get(&(kind, time, chunk.identity())).copied();
            match windows.get(&chunk.header.family) {
                Some(windows) => {
                    for Window {
                        times, positions, ..
                    } in windows
                    {
                        let at_start = copy(ROI_START, times.start);
                        // The counters of a process that has ended are not copied.
                        if at_start.is_some() || positions.contains(&position) {
                            let at_end = copy(ROI_END, times.end).unwrap_or(chunk);
                            add_to(&mut self.roi, &at_end.since(at_start)?)?;
                        }
                    }
                }
                // Version 1 knows no region of interest, so nothing of it is left out.
                None if chunk.header.version == 1 => add_to(&mut self.roi, &counts)?,
                None => self.unplaced.push((chunk.header, counts)),
            }
        }
        for (family, windows) in windows {
            let times = windows.into_iter().map(|it| it.times);
            self.windows.entry(family).or_default().extend(times);
        }
        Ok(())
    }

    /// Whether a region of interest other than `main` started.
    pub fn has_roi(&self) -> bool {
        !self.windows.is_empty()
    }

    /// How often each region started, in the order of their ids. Those that never did are left out.
    pub fn totals(&self, span: RunSpan) -> Vec<(RegionId, u64)> {
        if span == RunSpan::WholeRun || !self.has_roi() {
            return self.whole_run.clone().into_iter().collect();
        }
        let mut totals = self.roi.clone();
        for (header, counts) in &self.unplaced {
            let holds =
                |times: &Vec<Range<u64>>| times.iter().any(|it| it.contains(&header.created));
            let own = self.windows.get(&header.family);
            if own.map_or_else(|| self.windows.values().any(holds), holds) {
                // Only a damaged copy could exceed the whole run, whose sum has been checked.
                _ = add_to(&mut totals, counts);
            }
        }
        totals.into_iter().collect()
    }
}

fn add_to(totals: &mut Totals, counts: &[(RegionId, u64)]) -> Result<()> {
    for &(region, count) in counts {
        let total = totals.entry(region).or_default();
        *total = total.checked_add(count).context(DAMAGED)?;
    }
    Ok(())
}

struct Chunk<'a> {
    header: ChunkHeader,
    table: &'a [u8],
    counters: &'a [u8],
}

impl Chunk<'_> {
    /// What counters have in common with their copies.
    fn identity(&self) -> [u64; 3] {
        [
            self.header.process,
            self.header.address,
            self.header.created,
        ]
    }

    /// The counts that are not zero, less those of an earlier copy.
    fn since(&self, earlier: Option<&Self>) -> Result<Vec<(RegionId, u64)>> {
        let before = words(earlier.map_or(&[], |it| it.counters)).chain(std::iter::repeat(0));
        let gained = (words(self.counters).zip(before)).map(|(now, then)| now.saturating_sub(then));
        let (mut entries, mut counts) = (words(self.table).zip(gained), Vec::new());
        while let Some((function, _)) = entries.next() {
            for _ in 0..entries.next().context(DAMAGED)?.0 {
                let (block, count) = entries.next().context(DAMAGED)?;
                counts.extend((count > 0).then_some((RegionId::new(function, block), count)));
            }
        }
        Ok(counts)
    }
}

fn chunks(mut bytes: &[u8]) -> Result<Vec<Chunk<'_>>> {
    let mut chunks = Vec::new();
    while !bytes.is_empty() {
        let mut start = words(bytes);
        let header = ChunkHeader::from_words(std::array::from_fn(|_| start.next().unwrap_or(0)));
        match (header.magic, header.version, header.kind) {
            (MAGIC, 1..=VERSION, COUNTERS | ROI_START | ROI_END) => {}
            (MAGIC, version, _) if version > VERSION => {
                bail!("the profile has version {version}: use a newer pimtool")
            }
            _ => bail!(DAMAGED),
        }
        let chunk = header.chunk_size().and_then(|size| bytes.split_off(..size));
        let (table, rest) =
            chunk.context(DAMAGED)?[header.size()..].split_at(header.table_bytes as usize);
        chunks.push(Chunk {
            header,
            table,
            counters: &rest[..table.len()],
        });
    }
    Ok(chunks)
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const REGION: RegionId = RegionId::new(77, 5);

    fn chunk(words: &[u64]) -> Vec<u8> {
        let mut chunk = b"PIMCCCNT".to_vec();
        chunk.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        chunk.resize(4096, 0);
        chunk
    }

    /// Profiles that users keep hold these bytes.
    fn version_1() -> Vec<u8> {
        chunk(&[1, 32, 77, 2, 0, 5, 0, 0, 0, 9])
    }

    fn version_2(kind: u64, created: u64, event: u64, count: u64) -> Vec<u8> {
        chunk(&[
            2, 24, kind, 1, 1, 0x7000, created, event, 77, 1, 5, 0, 0, count,
        ])
    }

    fn event(kind: u64, time: u64) -> Vec<u8> {
        chunk(&[2, 0, kind, 1, 1, 0, 0, time])
    }

    /// One thread counts 10 before the region, 20 in it and 70 after. Others begin in it and after.
    fn with_roi() -> Vec<u8> {
        [
            version_2(COUNTERS, 1, 0, 100),
            event(ROI_START, 5),
            version_2(ROI_START, 1, 5, 10),
            version_2(COUNTERS, 6, 0, 300),
            event(ROI_END, 9),
            version_2(ROI_END, 1, 9, 30),
            version_2(ROI_END, 6, 9, 200),
            version_2(COUNTERS, 10, 0, 4000),
        ]
        .concat()
    }

    fn totals(files: &[Vec<u8>]) -> [Vec<(RegionId, u64)>; 2] {
        let mut counts = Counts::default();
        files.iter().for_each(|file| counts.add(file).unwrap());
        [RunSpan::Roi, RunSpan::WholeRun].map(|span| counts.totals(span))
    }

    #[test]
    fn chunks_of_both_versions_add_up() {
        let file = [version_1(), version_2(COUNTERS, 1, 0, 4), version_1()].concat();
        assert_eq!(totals(&[file]), [[(REGION, 22)], [(REGION, 22)]]);
    }

    #[test]
    fn the_region_of_interest_is_the_difference_of_its_copies() {
        assert_eq!(totals(&[with_roi()]), [[(REGION, 220)], [(REGION, 4400)]]);
    }

    #[test]
    fn other_files_are_in_the_region_if_they_began_in_it() {
        let files = [
            version_2(COUNTERS, 7, 0, 1),
            with_roi(),
            version_2(COUNTERS, 11, 0, 2),
        ];
        assert_eq!(totals(&files), [[(REGION, 221)], [(REGION, 4403)]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damage_is_an_error_or_stays_in_bounds(
            cut in 1..4096usize, chunk in 0..9usize, at in 0..120usize, byte: u8,
        ) {
            let mut bytes = [version_1(), with_roi()].concat();
            prop_assert!(Counts::default().add(&bytes[..4096 * chunk + cut]).is_err());
            bytes[4096 * chunk + at] = byte;
            let mut counts = Counts::default();
            prop_assert!(counts.add(&bytes).is_err() || counts.totals(RunSpan::Roi).len() <= 4);
        }
    }
}
