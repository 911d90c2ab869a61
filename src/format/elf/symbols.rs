//! The symbols that an ELF file defines.

use object::read::elf::{ElfFile64, SymbolTable};
use object::{Endian, Object, ObjectSection, ObjectSymbol, ReadRef, SectionIndex, SymbolKind};

/// A function, a variable or a label.
#[derive(Clone, Copy, Debug)]
pub struct DefinedSymbol<'a> {
    /// Its address. In an object, this is its offset in its section.
    pub address: u64,
    /// Its length in bytes. Assembly often leaves this at 0.
    pub size: u64,
    /// Its mangled name.
    pub name: &'a [u8],
    /// Whether it names code, data or neither.
    pub kind: SymbolKind,
    /// The section that holds it.
    pub section: SectionIndex,
}

/// The symbols of both symbol tables that have an address, by rising address. Symbols that stand
/// for a section, and thread-local variables, have none.
pub fn defined_symbols<'a, E: Endian, R: ReadRef<'a>>(
    elf: &ElfFile64<'a, E, R>,
) -> Vec<DefinedSymbol<'a>> {
    // Each string table is read whole, since a cached reader makes a system call for each name.
    let strings = |table: &SymbolTable<'a, _, R>| {
        (elf.section_by_index(table.string_section()))
            .and_then(|section| section.data())
            .unwrap_or_default()
    };
    let tables = [
        (elf.symbols(), strings(elf.elf_symbol_table())),
        (
            elf.dynamic_symbols(),
            strings(elf.elf_dynamic_symbol_table()),
        ),
    ];
    let mut found = Vec::new();
    for (symbols, strings) in tables {
        for symbol in symbols {
            let kind = symbol.kind();
            if let Some(section) = symbol.section_index()
                && !matches!(kind, SymbolKind::Tls | SymbolKind::Section)
            {
                let start = symbol.elf_symbol().st_name.get(elf.endian()) as usize;
                let rest = strings.get(start..).unwrap_or_default();
                found.push(DefinedSymbol {
                    address: symbol.address(),
                    size: symbol.size(),
                    name: &rest[..memchr::memchr(0, rest).unwrap_or(0)],
                    kind,
                    section,
                });
            }
        }
    }
    found.sort_by_key(|symbol| symbol.address);
    found
}
