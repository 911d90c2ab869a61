//! Opening an image's debug information for addr2line.

use std::borrow::Cow;

use anyhow::Result;
use gimli::{Dwarf, DwarfSections, EndianSlice, LittleEndian, RelocateReader, SectionId};
use object::ObjectSection;

use crate::format::elf::ElfImage;

pub(super) type Reader<'a> = RelocateReader<EndianSlice<'a, LittleEndian>, DroppedCode>;

/// Linkers give address 0 to the functions that they drop, so a large one would seem to overlap
/// real code. In the sections where 0 has no other meaning, this reads it as the address that DWARF
/// reserves for dropped code.
#[derive(Clone, Copy, Debug)]
pub(super) struct DroppedCode {
    is_at_zero: bool,
}

impl gimli::Relocate for DroppedCode {
    fn relocate_address(&self, _: usize, address: u64) -> gimli::Result<u64> {
        let is_dropped = self.is_at_zero && address == 0;
        Ok(if is_dropped { u64::MAX } else { address })
    }

    fn relocate_offset(&self, _: usize, offset: usize) -> gimli::Result<usize> {
        Ok(offset)
    }
}

/// The sections that hold lines and inlined calls, unpacked and relocated.
pub(super) struct DebugSections<'a>(DwarfSections<(SectionId, Cow<'a, [u8]>)>);

impl<'a> DebugSections<'a> {
    pub fn read(image: &ElfImage<'a>) -> Result<Self> {
        use SectionId::*;

        let load = |id: SectionId| {
            let is_needed = matches!(
                id,
                DebugInfo
                    | DebugAbbrev
                    | DebugLine
                    | DebugLineStr
                    | DebugStr
                    | DebugStrOffsets
                    | DebugAddr
                    | DebugRanges
                    | DebugRngLists
            );
            // In an object, each type unit has a small section of the same name.
            let section = image.sections_named(id.name()).max_by_key(|it| it.size());
            match section.filter(|_| is_needed) {
                Some(section) => image.content(&section).map(|bytes| (id, bytes)),
                None => Ok((id, Cow::default())),
            }
        };
        DwarfSections::load(load).map(Self)
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        self.0.borrow(|(id, bytes)| {
            let is_at_zero = matches!(id, SectionId::DebugLine | SectionId::DebugAddr);
            let bytes = EndianSlice::new(bytes, LittleEndian);
            RelocateReader::new(bytes, DroppedCode { is_at_zero })
        })
    }

    /// The path and the MD5 sum of each source file that has one, as in DWARF 5.
    pub fn checksums(&self) -> gimli::Result<Vec<(String, [u8; 16])>> {
        use gimli::Reader as _;

        let dwarf = self.dwarf();
        let mut sums = Vec::new();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            let unit = dwarf.unit(header)?;
            let table = unit.line_program.as_ref().map(|it| it.header());
            let Some(table) = table.filter(|it| it.file_has_md5()) else {
                continue;
            };
            for file in table.file_names() {
                let mut path = std::path::PathBuf::new();
                if let Some(folder) = &unit.comp_dir {
                    path.push(&*folder.to_string_lossy()?);
                }
                let folder = file
                    .directory(table)
                    .filter(|_| file.directory_index() != 0);
                for part in folder.into_iter().chain([file.path_name()]) {
                    path.push(&*dwarf.attr_string(&unit, part)?.to_string_lossy()?);
                }
                sums.push((path.to_string_lossy().into_owned(), *file.md5()));
            }
        }
        Ok(sums)
    }
}
