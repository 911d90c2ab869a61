//! The table that says which region each of gem5's work ids stands for.
//!
//! Each marked function adds its entries to the section [`SECTION`], which the program loads. An
//! entry is a version and the work id (32 bits each), then the function's id and the block's number
//! (64 bits each), all little-endian. Several regions may share a work id.

use anyhow::{Result, ensure};

use super::ids::RegionId;

/// The section that holds the table.
pub const SECTION: &str = "pimcc_work";
/// The length of an entry in bytes.
pub const ENTRY_LENGTH: usize = 24;
/// How many work ids a program may have. Each takes four bytes of every thread's storage.
pub const MAX_WORK_IDS: u32 = 1024;

const VERSION: u32 = 1;

/// A region that gem5 times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkItem {
    /// The N of gem5's statistic `work_item_typeN`.
    pub work_id: u32,
    /// The region.
    pub region: RegionId,
}

impl WorkItem {
    /// The item's entry in the table.
    pub fn encode(self) -> Vec<u8> {
        let first = u64::from(self.work_id) << 32 | u64::from(VERSION);
        [first, self.region.function.0, self.region.block]
            .map(u64::to_le_bytes)
            .concat()
    }
}

/// The items in the content of a table's section, each once, by rising work id.
pub fn read(section: &[u8]) -> Result<Vec<WorkItem>> {
    ensure!(
        section.len().is_multiple_of(ENTRY_LENGTH),
        "the table of work ids is damaged or cut short"
    );
    let mut items = Vec::new();
    for entry in section.as_chunks::<8>().0.as_chunks().0 {
        let [first, function, block] = entry.map(u64::from_le_bytes);
        let version = first as u32;
        ensure!(
            version == VERSION,
            "the table of work ids has version {version}: use the pimtool that came with the compiler"
        );
        items.push(WorkItem {
            work_id: (first >> 32) as u32,
            region: RegionId::new(function, block),
        });
    }
    items.sort();
    items.dedup();
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_still_reads() {
        const VERSION_1: &[u8] = b"\x01\0\0\0\x05\0\0\0\x07\0\0\0\0\0\0\x80\x09\0\0\0\0\0\0\0";
        let item = WorkItem {
            work_id: 5,
            region: RegionId::new(1 << 63 | 7, 9),
        };
        assert_eq!(item.encode(), VERSION_1);
        assert_eq!(read(&VERSION_1.repeat(2)).unwrap(), [item]);
        assert!(read(&VERSION_1[1..]).is_err());
        assert!(read(&[2; ENTRY_LENGTH]).is_err());
    }
}
