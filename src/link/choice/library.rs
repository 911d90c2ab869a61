//! What a shared library defines and needs.

use anyhow::Result;
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::Sym;

use super::object_file::{self, Sections, WARNING};

/// What a library says about a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LibraryUse {
    Defines,
    /// It defines an old version of the symbol, which no new link binds to.
    DefinesOldVersion,
    Needs,
    /// It needs one version of the symbol. Such a reference takes no member from an archive.
    NeedsVersion,
    /// A weak reference.
    MayUse,
}

pub struct Library<'a> {
    content: &'a [u8],
    sections: Sections<'a>,
    pub soname: Option<&'a [u8]>,
    pub needed: Vec<&'a [u8]>,
    pub run_path: Option<&'a [u8]>,
}

impl<'a> Library<'a> {
    pub fn parse(content: &'a [u8]) -> Result<Self> {
        let sections = object_file::sections(content, elf::ET_DYN)?;
        let table = sections.dynamic_table(LE, content)?;
        let is_program =
            (table.iter()).any(|it| it.tag == elf::DT_FLAGS_1 && it.val & elf::DF_1_PIE.0 != 0);
        anyhow::ensure!(
            !table.is_empty() && !is_program,
            "it is not an ordinary shared library"
        );
        let strings = |tag| -> object::Result<Vec<&'a [u8]>> {
            let entries = table.iter().filter(|entry| entry.tag == tag);
            entries.map(|entry| table.string(entry)).collect()
        };
        Ok(Self {
            content,
            sections,
            soname: strings(elf::DT_SONAME)?.pop(),
            needed: strings(elf::DT_NEEDED)?,
            run_path: strings(elf::DT_RUNPATH)?
                .pop()
                .or(strings(elf::DT_RPATH)?.pop()),
        })
    }

    pub fn symbols(&self) -> Result<Vec<(&'a [u8], LibraryUse)>> {
        let table = self.sections.symbols(LE, self.content, elf::SHT_DYNSYM)?;
        let versions = (self.sections.versions(LE, self.content)?).unwrap_or_default();
        let mut symbols = Vec::with_capacity(table.len());
        for (index, symbol) in table.enumerate().filter(|(_, it)| !it.is_local()) {
            let version = versions.version_index(LE, index);
            let usage = match symbol.is_undefined(LE) {
                false if version.is_hidden() => LibraryUse::DefinesOldVersion,
                false => LibraryUse::Defines,
                true if symbol.is_weak() => LibraryUse::MayUse,
                true if version.is_local() || version.is_global() => LibraryUse::Needs,
                true => LibraryUse::NeedsVersion,
            };
            symbols.push((table.symbol_name(LE, symbol)?, usage));
        }
        Ok(symbols)
    }

    /// The symbols whose use makes GNU ld warn, such as `tmpnam`.
    pub fn warnings(&self) -> impl Iterator<Item = &'a [u8]> {
        let names = (self.sections.iter()).flat_map(|it| self.sections.section_name(LE, it));
        names.filter_map(|name| name.strip_prefix(WARNING))
    }
}
