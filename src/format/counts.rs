//! The profile that a program built with `--pim-marker=count` writes.
//!
//! It is a run of chunks, one for each thread of each process and library, in 64-bit little-endian
//! words. A chunk is the magic, the version, the size of its table in bytes, the table, as many
//! bytes of counters, and zeros up to a multiple of 4096 bytes. The table lists functions: the id,
//! how many regions it has, and their numbers. A region's counter is at its number's place.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::ids::{FunctionId, RegionId};

/// The section in which the linker gathers a program's table.
pub const TABLE_SECTION: &str = "pimcc1_regions";

const MAGIC: &[u8; 8] = b"PIMCCCNT";
const VERSION: u64 = 1;
const HEADER_BYTES: usize = 24;
const PAGE_BYTES: usize = 4096;

/// Whether `bytes` start as a count profile does.
pub fn is_counts(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// A function's part of the table. Its last words stand for its regions, in the order given.
pub fn table_entry(function: FunctionId, numbers: &[u64]) -> Vec<u64> {
    [&[function.0, numbers.len() as u64], numbers].concat()
}

/// How often each region started, in the order of their ids. Those that never did are left out.
pub fn read(mut bytes: &[u8]) -> Result<Vec<(RegionId, u64)>> {
    let mut totals = BTreeMap::new();
    while !bytes.is_empty() {
        if let (true, Some(version)) = (is_counts(bytes), words(bytes).nth(1))
            && version > VERSION
        {
            bail!("the profile has version {version}: use a newer pimtool");
        }
        bytes = add_chunk(bytes, &mut totals).context("the profile is damaged or cut short")?;
    }
    Ok(totals.into_iter().collect())
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

/// Returns what follows the chunk.
fn add_chunk<'a>(bytes: &'a [u8], totals: &mut BTreeMap<RegionId, u64>) -> Option<&'a [u8]> {
    let mut header = words(bytes.strip_prefix(MAGIC)?);
    header.next().filter(|&version| version == VERSION)?;
    let size = usize::try_from(header.next()?).ok()?;
    let (table, rest) = bytes[HEADER_BYTES..].split_at_checked(size)?;
    let mut entries = words(table).zip(words(rest.get(..size)?));
    while let Some((function, _)) = entries.next() {
        for _ in 0..entries.next()?.0 {
            let (block, count) = entries.next()?;
            if count > 0 {
                let total: &mut u64 = totals.entry(RegionId::new(function, block)).or_default();
                *total = total.checked_add(count)?;
            }
        }
    }
    bytes.get((HEADER_BYTES + 2 * size).next_multiple_of(PAGE_BYTES)..)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Profiles that users keep hold these bytes.
    fn version_1() -> Vec<u8> {
        let words: [u64; 10] = [1, 32, 77, 2, 0, 5, 0, 0, 0, 9];
        let mut chunk = b"PIMCCCNT".to_vec();
        chunk.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        chunk.resize(4096, 0);
        chunk
    }

    #[test]
    fn chunks_add_up() {
        assert_eq!(
            read(&version_1().repeat(2)).unwrap(),
            [(RegionId::new(77, 5), 18)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damage_is_an_error_or_stays_in_bounds(cut in 1..4096usize, at in 0..88usize, byte: u8) {
            let mut bytes = version_1();
            prop_assert!(read(&bytes[..cut]).is_err());
            bytes[at] = byte;
            prop_assert!(read(&bytes).map_or(true, |counts| counts.len() <= 2));
        }
    }
}
