//! From addresses to source lines, through DWARF's line tables.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use gimli::{DwarfSections, EndianSlice, LineProgramHeader, LittleEndian, SectionId, UnitRef};
use object::ObjectSection;

use super::source::Source;
use crate::format::elf::ElfImage;

/// How many rows are tried before a binary search.
const NEARBY: usize = 16;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Default)]
pub(super) struct Lines {
    files: Vec<String>,
    /// By rising address. Each holds until the next.
    rows: Vec<Row>,
    /// Where the last search ended. The next address is nearly always just behind.
    recent: Cell<usize>,
}

struct Row {
    address: u64,
    file: u32,
    /// 0 where there is none.
    line: u32,
}

impl Lines {
    pub fn read(image: &ElfImage) -> Result<Self> {
        let sections = DwarfSections::load(|id| {
            use SectionId::*;
            let is_needed = matches!(
                id,
                DebugInfo
                    | DebugAbbrev
                    | DebugLine
                    | DebugLineStr
                    | DebugStr
                    | DebugStrOffsets
                    | DebugAddr
            );
            // In an object, each type unit has a small section of the same name.
            let section = image.sections_named(id.name()).max_by_key(|it| it.size());
            match section.filter(|_| is_needed) {
                Some(section) => image.content(&section),
                None => Ok(Cow::default()),
            }
        })?;
        let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        let mut lines = Self::default();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            if !matches!(header.type_(), gimli::UnitType::Type { .. }) {
                lines.add_unit(dwarf.unit(header)?.unit_ref(&dwarf))?;
            }
        }
        lines
            .rows
            .sort_by_key(|row| (row.address, row.file != u32::MAX));
        Ok(lines)
    }

    fn add_unit(&mut self, unit: UnitRef<Bytes>) -> gimli::Result<()> {
        let Some(program) = unit.line_program.clone() else {
            return Ok(());
        };
        let mut files = HashMap::new();
        let mut current = None;
        let mut sequence_start = None;
        let mut rows = program.rows();
        while let Some((header, row)) = rows.next_row()? {
            let (address, index) = (row.address(), row.file_index());
            let is_dropped = *sequence_start.get_or_insert(address) == 0;
            if row.end_sequence() {
                sequence_start = None;
            }
            if is_dropped {
                continue;
            }
            let file = match current {
                Some((known, file)) if known == index => file,
                _ if files.contains_key(&index) => files[&index],
                _ => {
                    self.files.push(path(unit, header, index)?);
                    *files.entry(index).or_insert(self.files.len() as u32 - 1)
                }
            };
            current = Some((index, file));
            let line = row.line().and_then(|line| line.get().try_into().ok());
            // An end sorts before the start of the sequence that follows it.
            let (file, line) = match row.end_sequence() {
                true => (u32::MAX, 0),
                false => (file, line.unwrap_or(0)),
            };
            self.rows.pop_if(|last| last.address == address);
            self.rows.push(Row {
                address,
                file,
                line,
            });
        }
        Ok(())
    }

    pub fn at(&self, address: u64) -> Option<Source<'_>> {
        let is_before = |row: &Row| row.address <= address;
        let recent = self.recent.get();
        let after = match self.rows.get(recent..recent + NEARBY) {
            Some(near @ [first, .., last]) if is_before(first) && !is_before(last) => {
                recent + near.iter().take_while(|row| is_before(row)).count()
            }
            _ => self.rows.partition_point(is_before),
        };
        self.recent.set(after.saturating_sub(1));
        let row = self.rows[..after].last().filter(|row| row.line != 0)?;
        Some(Source {
            file: &self.files[row.file as usize],
            line: row.line,
        })
    }
}

fn path<'a>(
    unit: UnitRef<Bytes<'a>>,
    header: &LineProgramHeader<Bytes<'a>>,
    index: u64,
) -> gimli::Result<String> {
    let mut path = PathBuf::new();
    if let Some(file) = header.file(index) {
        path.extend(unit.comp_dir.map(|it| it.to_string_lossy().into_owned()));
        let folder = file
            .directory(header)
            .filter(|_| file.directory_index() != 0);
        for part in folder.into_iter().chain([file.path_name()]) {
            path.push(&*unit.attr_string(part)?.to_string_lossy());
        }
    }
    let tidy: PathBuf = path.components().collect();
    Ok(tidy.to_string_lossy().into_owned())
}
