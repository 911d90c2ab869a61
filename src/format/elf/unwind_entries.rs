//! The entries of an unwind table. They give each function's extent even when the symbols are gone.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Object, ObjectSection};

/// The entry of one function, or of a part of one.
pub(super) struct UnwindEntry {
    pub address: u64,
    pub length: u64,
    /// Its place in the table.
    pub offset: usize,
}

/// The entries in `content`, the bytes of an `.eh_frame` at `address`.
pub(super) fn read(content: &[u8], address: u64) -> Result<Vec<UnwindEntry>> {
    const DAMAGED: &str = "the unwind table is damaged";
    let mut table = EhFrame::new(content, LittleEndian);
    table.set_address_size(8);
    let bases = BaseAddresses::default().set_eh_frame(address);
    let (mut found, mut entries) = (Vec::new(), table.entries(&bases));
    while let Some(entry) = entries.next().context(DAMAGED)? {
        if let CieOrFde::Fde(entry) = entry {
            let entry = entry.parse(EhFrame::cie_from_offset).context(DAMAGED)?;
            found.push(UnwindEntry {
                address: entry.initial_address(),
                length: entry.len(),
                offset: entry.offset(),
            });
        }
    }
    Ok(found)
}

/// The length of each function of a linked `file`, by its address.
pub fn function_lengths<'a>(file: &impl Object<'a>) -> Result<BTreeMap<u64, u64>> {
    let section = (file.section_by_name(".eh_frame")).context("it has no unwind tables")?;
    let entries = read(section.data()?, section.address())?;
    Ok(entries.iter().map(|it| (it.address, it.length)).collect())
}
