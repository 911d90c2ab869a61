//! The extent of each function, which the unwind table still gives when the symbols are gone.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Object, ObjectSection};

/// The length of each function of a linked `file`, by its address.
pub fn function_lengths<'a>(file: &impl Object<'a>) -> Result<BTreeMap<u64, u64>> {
    let section = (file.section_by_name(".eh_frame")).context("it has no unwind tables")?;
    let tables = EhFrame::new(section.data()?, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let (mut lengths, mut entries) = (BTreeMap::new(), tables.entries(&bases));
    while let Some(entry) = entries.next()? {
        if let CieOrFde::Fde(entry) = entry {
            let entry = entry.parse(EhFrame::cie_from_offset)?;
            lengths.insert(entry.initial_address(), entry.len());
        }
    }
    Ok(lengths)
}
