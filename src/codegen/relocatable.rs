//! An x86-64 ELF object as plain lists, which can be read, changed and written again.

use anyhow::{Context, Result, ensure};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};

/// Lists the symbols whose addresses matter, so that a linker may fold the others.
const SHT_LLVM_ADDRSIG: u32 = 0x6fff_4c03;

const HEADER_SIZE: usize = 64;
const ENTRY_SIZE: u64 = 24;

/// The tables that only describe other sections are not among `sections`.
#[derive(Default)]
pub struct Relocatable<'a> {
    pub os_abi: u8,
    pub groups: Vec<Group>,
    pub sections: Vec<Section<'a>>,
    /// The first is the null symbol.
    pub symbols: Vec<Symbol<'a>>,
    /// The symbols whose addresses matter, if the object says.
    pub significant: Option<Vec<usize>>,
}

#[derive(Clone, Copy)]
pub struct Group {
    pub flags: u32,
    /// The symbol that names it.
    pub signature: usize,
}

#[derive(Default)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub kind: u32,
    pub flags: u64,
    pub alignment: u64,
    pub entry_size: u64,
    pub size: u64,
    /// Empty for a section of zeros.
    pub data: Vec<u8>,
    pub relocations: Vec<Relocation>,
    pub group: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: usize,
    pub addend: i64,
}

#[derive(Clone, Copy, Default)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub binding: u8,
    pub kind: u8,
    pub visibility: u8,
    pub place: ObjectPlace,
    pub value: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ObjectPlace {
    #[default]
    Undefined,
    Section(usize),
    /// The symbol only names this group.
    Group(usize),
    /// One of ELF's reserved numbers, such as those of absolute and common symbols.
    Reserved(u16),
}

impl Symbol<'_> {
    pub fn is_local(&self) -> bool {
        self.binding == elf::STB_LOCAL.0
    }
}

impl<'a> Relocatable<'a> {
    /// Reads an object. Fails if one of its sections is linked to another in an unknown way.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let header = elf::FileHeader64::<LE>::parse(bytes)?;
        let table = header.sections(LE, bytes)?;
        let symbols = table.symbols(LE, bytes, elf::SHT_SYMTAB)?;
        let mut object = Self {
            os_abi: header.e_ident.os_abi.0,
            ..Self::default()
        };
        let mut places = vec![ObjectPlace::Undefined; table.len()];
        for (SectionIndex(index), section) in table.enumerate().skip(1) {
            let (name, kind) = (table.section_name(LE, section)?, section.sh_type(LE));
            let mut data = section.data(LE, bytes)?;
            if let Some((flags, _)) = section.group(LE, bytes)? {
                places[index] = ObjectPlace::Group(object.groups.len());
                object.groups.push(Group {
                    flags: flags.0,
                    signature: section.sh_info(LE) as usize,
                });
            } else if kind.0 == SHT_LLVM_ADDRSIG {
                let significant = object.significant.get_or_insert_default();
                while !data.is_empty() {
                    significant.push(leb128::read::unsigned(&mut data)? as usize);
                }
            } else if ![
                elf::SHT_RELA,
                elf::SHT_SYMTAB,
                elf::SHT_SYMTAB_SHNDX,
                elf::SHT_STRTAB,
            ]
            .contains(&kind)
            {
                ensure!(
                    section.sh_link(LE) == 0,
                    "it has a section {}",
                    name.escape_ascii()
                );
                places[index] = ObjectPlace::Section(object.sections.len());
                object.sections.push(Section {
                    name,
                    kind: kind.0,
                    flags: section.sh_flags(LE).0,
                    alignment: section.sh_addralign(LE).max(1),
                    entry_size: section.sh_entsize(LE),
                    size: section.sh_size(LE),
                    data: data.to_vec(),
                    ..Section::default()
                });
            }
        }

        let content = |index: u32| match places.get(index as usize) {
            Some(&ObjectPlace::Section(position)) => Some(position),
            _ => None,
        };
        for (section, &place) in table.iter().zip(&places) {
            if let (Some((_, members)), ObjectPlace::Group(group)) =
                (section.group(LE, bytes)?, place)
            {
                for member in members.iter().filter_map(|member| content(member.get(LE))) {
                    object.sections[member].group = Some(group);
                }
            } else if let Some((entries, _)) = section.rela(LE, bytes)? {
                let target = content(section.sh_info(LE)).context("a table has relocations")?;
                let read = |entry: &elf::Rela64<LE>| Relocation {
                    offset: entry.r_offset.get(LE),
                    kind: entry.r_type(LE, false).0,
                    symbol: entry.r_sym(LE, false) as usize,
                    addend: entry.r_addend.get(LE),
                };
                object.sections[target].relocations = entries.iter().map(read).collect();
            }
        }
        for (index, symbol) in symbols.iter().enumerate() {
            let place = match symbols.symbol_section(LE, symbol, SymbolIndex(index))? {
                Some(SectionIndex(section)) => *places.get(section).context("a symbol is lost")?,
                None if symbol.is_undefined(LE) => ObjectPlace::Undefined,
                None => ObjectPlace::Reserved(symbol.st_shndx(LE).0),
            };
            object.symbols.push(Symbol {
                name: symbols.symbol_name(LE, symbol)?,
                binding: symbol.st_bind().0,
                kind: symbol.st_type().0,
                visibility: symbol.st_visibility().0,
                place,
                value: symbol.st_value(LE),
                size: symbol.st_size(LE),
            });
        }
        Ok(object)
    }

    /// The object's bytes. The order is groups, contents, relocations, and then the other tables.
    pub fn write(&self) -> Vec<u8> {
        let first_content = 1 + self.groups.len();
        let first_relocations = first_content + self.sections.len();
        let relocated =
            || (self.sections.iter().enumerate()).filter(|(_, it)| !it.relocations.is_empty());
        let symbol_table = (first_relocations + relocated().count()) as u32;

        let mut order: Vec<usize> = (0..self.symbols.len()).collect();
        order.sort_by_key(|&symbol| !self.symbols[symbol].is_local());
        let mut numbers = vec![0; order.len()];
        (order.iter().zip(0u32..)).for_each(|(&symbol, number)| numbers[symbol] = number);

        let mut file = Writer::new();
        let mut members: Vec<_> = self.groups.iter().map(|group| vec![group.flags]).collect();
        let contents = self.sections.iter().zip(first_content..);
        for (section, index) in
            contents.chain(relocated().map(|(_, it)| it).zip(first_relocations..))
        {
            section
                .group
                .into_iter()
                .for_each(|group| members[group].push(index as u32));
        }
        for (group, words) in self.groups.iter().zip(members) {
            let data = words.into_iter().flat_map(u32::to_le_bytes).collect();
            file.add(
                &table(b".group", elf::SHT_GROUP.0, 4, data),
                symbol_table,
                numbers[group.signature],
            );
        }
        self.sections
            .iter()
            .for_each(|section| file.add(section, 0, 0));
        for (position, section) in relocated() {
            let words = section.relocations.iter().flat_map(|it| {
                let info = u64::from(numbers[it.symbol]) << 32 | u64::from(it.kind);
                [it.offset, info, it.addend as u64]
            });
            let name = [b".rela", section.name].concat();
            let data = words.flat_map(u64::to_le_bytes).collect();
            let entries = Section {
                flags: elf::SHF_INFO_LINK.0 | (section.flags & elf::SHF_GROUP.0),
                ..table(&name, elf::SHT_RELA.0, ENTRY_SIZE, data)
            };
            file.add(&entries, symbol_table, (first_content + position) as u32);
        }

        let (mut entries, mut long_indices) = (Vec::new(), Vec::new());
        for symbol in order.iter().map(|&symbol| &self.symbols[symbol]) {
            let (short, long) = match symbol.place {
                ObjectPlace::Undefined => (0, 0),
                ObjectPlace::Reserved(number) => (number, 0),
                ObjectPlace::Group(group) => short_and_long(1 + group),
                ObjectPlace::Section(section) => short_and_long(first_content + section),
            };
            entries.extend(file.name(symbol.name).to_le_bytes());
            entries.extend([symbol.binding << 4 | symbol.kind, symbol.visibility]);
            entries.extend(short.to_le_bytes());
            entries.extend(
                [symbol.value, symbol.size]
                    .map(u64::to_le_bytes)
                    .as_flattened(),
            );
            long_indices.extend(long.to_le_bytes());
        }
        let locals = self.symbols.iter().filter(|it| it.is_local()).count() as u32;
        let mut extras = Vec::new();
        if long_indices.iter().any(|&byte| byte != 0) {
            extras.push(table(
                b".symtab_shndx",
                elf::SHT_SYMTAB_SHNDX.0,
                4,
                long_indices,
            ));
        }
        if let Some(significant) = &self.significant {
            let mut data = Vec::new();
            for &symbol in significant {
                _ = leb128::write::unsigned(&mut data, numbers[symbol].into());
            }
            extras.push(Section {
                flags: elf::SHF_EXCLUDE.0,
                ..table(b".llvm_addrsig", SHT_LLVM_ADDRSIG, 0, data)
            });
        }
        let strings = symbol_table + 1 + extras.len() as u32;
        file.add(
            &table(b".symtab", elf::SHT_SYMTAB.0, ENTRY_SIZE, entries),
            strings,
            locals,
        );
        extras
            .iter()
            .for_each(|extra| file.add(extra, symbol_table, 0));
        file.finish(self.os_abi)
    }
}

fn table(name: &[u8], kind: u32, entry_size: u64, data: Vec<u8>) -> Section<'_> {
    Section {
        name,
        kind,
        alignment: entry_size.clamp(1, 8),
        entry_size,
        size: data.len() as u64,
        data,
        ..Section::default()
    }
}

/// A section's index as ELF stores it: in 16 bits if it fits, and else in a second place.
fn short_and_long(index: usize) -> (u16, u32) {
    match u16::try_from(index) {
        Ok(short) if short < elf::SHN_LORESERVE => (short, 0),
        _ => (elf::SHN_XINDEX.0, index as u32),
    }
}

/// An ELF file that grows by one section at a time.
struct Writer {
    bytes: Vec<u8>,
    headers: Vec<u8>,
    strings: Vec<u8>,
}

impl Writer {
    /// The name of the table of names is its own first entry.
    const STRINGS: &[u8] = b".strtab";

    fn new() -> Self {
        Self {
            bytes: vec![0; HEADER_SIZE],
            headers: vec![0; HEADER_SIZE],
            strings: [b"\0", Self::STRINGS, b"\0"].concat(),
        }
    }

    fn name(&mut self, name: &[u8]) -> u32 {
        match name {
            [] => 0,
            Self::STRINGS => 1,
            _ => {
                self.strings.extend(name.iter().chain(&[0]));
                (self.strings.len() - name.len() - 1) as u32
            }
        }
    }

    fn add(&mut self, section: &Section<'_>, link: u32, info: u32) {
        let offset = self
            .bytes
            .len()
            .next_multiple_of(section.alignment.min(64) as usize);
        self.bytes.resize(offset, 0);
        self.bytes.extend(&section.data);
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let words = [
            pair(self.name(section.name), section.kind),
            section.flags,
            0,
            offset as u64,
            section.size,
            pair(link, info),
            section.alignment,
            section.entry_size,
        ];
        self.headers
            .extend(words.map(u64::to_le_bytes).as_flattened());
    }

    fn finish(mut self, os_abi: u8) -> Vec<u8> {
        let strings = std::mem::take(&mut self.strings);
        self.add(&table(Self::STRINGS, elf::SHT_STRTAB.0, 0, strings), 0, 0);
        let count = self.headers.len() / HEADER_SIZE;
        // Numbers that are too large for the file's header go into that of the null section.
        let (_, long_count) = short_and_long(count);
        let (strings, long_strings) = short_and_long(count - 1);
        self.headers[32..36].copy_from_slice(&long_count.to_le_bytes());
        self.headers[40..44].copy_from_slice(&long_strings.to_le_bytes());
        let short_count = if long_count == 0 { count as u16 } else { 0 };

        let start = self.bytes.len().next_multiple_of(8);
        self.bytes.resize(start, 0);
        self.bytes.extend(self.headers);
        let size = HEADER_SIZE as u16;
        let header = [
            &elf::ELFMAG[..],
            &[
                elf::ELFCLASS64.0,
                elf::ELFDATA2LSB.0,
                elf::EV_CURRENT.0,
                os_abi,
            ],
            &[0; 8],
            [elf::ET_REL.0, elf::EM_X86_64.0, 1, 0]
                .map(u16::to_le_bytes)
                .as_flattened(),
            [0, 0, start as u64].map(u64::to_le_bytes).as_flattened(),
            [0, 0, size, 0, 0, size, short_count, strings]
                .map(u16::to_le_bytes)
                .as_flattened(),
        ]
        .concat();
        self.bytes[..HEADER_SIZE].copy_from_slice(&header);
        self.bytes
    }
}
