//! Makes one object of the objects of a module's parts.
//!
//! Unlike `ld -r`, this binds names as one run of the assembler does: a part's undefined symbol
//! may be another part's local one. So no symbol has to change its name or its linkage.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use object::elf;

use super::relocatable::{Group, ObjectPlace, Relocatable, Relocation, Section, Symbol};

/// A symbol whose name starts with this stands for the local symbol that the rest names.
pub const PREFIX: &[u8] = b"pimcc.part.";

/// How the names of the sections start that parts after the first may add to.
const ADDITIVE: &str = ".text .rodata .data .bss .tdata .tbss .gcc_except_table .eh_frame .debug_";

/// Sections that describe the whole file, and must be the same in every part.
const DESCRIPTIVE: [&[u8]; 3] = [b".comment", b".note.GNU-stack", b".note.gnu.property"];

/// Relocations that use only the sum of the symbol's address and the addend.
const BY_ADDRESS: [elf::RelocationType; 6] = [
    elf::R_X86_64_64,
    elf::R_X86_64_32,
    elf::R_X86_64_32S,
    elf::R_X86_64_PC32,
    elf::R_X86_64_PC64,
    elf::R_X86_64_PLT32,
];

const NOP: u8 = 0x90;

/// The joined object, or the reason why the parts are not known to join safely.
pub fn join(objects: &[Vec<u8>]) -> Result<Vec<u8>> {
    let parts: Vec<_> = objects
        .iter()
        .map(|it| Relocatable::read(it))
        .collect::<Result<_>>()?;
    ensure!(
        parts
            .iter()
            .all(|part| description(part).eq(description(&parts[0]))),
        "its parts need different notes"
    );
    let mut joiner = Joiner::default();
    joiner.joined.symbols.push(Symbol::default());
    let mut maps = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        maps.push(joiner.add_definitions(part, index == 0)?);
    }
    for (part, map) in parts.iter().zip(maps) {
        joiner.add_references(part, map)?;
    }
    Ok(joiner.joined.write())
}

fn description<'a>(part: &'a Relocatable<'_>) -> impl Iterator<Item = Option<(u64, &'a [u8])>> {
    DESCRIPTIVE.into_iter().map(|name| {
        let section = part.sections.iter().find(|section| section.name == name)?;
        Some((section.flags, &section.data[..]))
    })
}

/// A section or a symbol of the joined object, and a distance from it.
type Target = (usize, u64);

/// Where one part's groups, sections and symbols are in the joined object. `None` is a duplicate
/// that was dropped, or a symbol that is not bound yet.
struct Map {
    groups: Vec<Option<usize>>,
    sections: Vec<Option<Target>>,
    symbols: Vec<Option<Target>>,
}

/// Sections continue each other if they agree in name, type, flags and the size of an entry.
type SectionKey<'a> = (&'a [u8], u32, u64, u64);

#[derive(Default)]
struct Joiner<'a> {
    joined: Relocatable<'a>,
    signatures: HashSet<&'a [u8]>,
    open_sections: HashMap<SectionKey<'a>, usize>,
    section_symbols: HashMap<usize, usize>,
    by_name: HashMap<&'a [u8], usize>,
    /// The labels that only a prefixed symbol stands for. They get a symbol if they need one.
    labels: HashMap<&'a [u8], Symbol<'a>>,
}

impl<'a> Joiner<'a> {
    fn add_definitions(&mut self, part: &Relocatable<'a>, is_first: bool) -> Result<Map> {
        self.joined.os_abi = self.joined.os_abi.max(part.os_abi);
        let mut map = Map {
            groups: part
                .groups
                .iter()
                .map(|&group| self.add_group(part, group))
                .collect(),
            sections: Vec::new(),
            symbols: vec![Some((0, 0))],
        };
        let mut continued = HashSet::new();
        for section in &part.sections {
            let group = section.group.map(|group| map.groups[group]);
            if group == Some(None) || (!is_first && DESCRIPTIVE.contains(&section.name)) {
                map.sections.push(None);
                continue;
            }
            ensure!(
                is_first
                    || ADDITIVE
                        .split(' ')
                        .any(|it| section.name.starts_with(it.as_bytes())),
                "it has a section {}",
                section.name.escape_ascii()
            );
            let key = (
                section.name,
                section.kind,
                section.flags,
                section.entry_size,
            );
            // Two such sections of one part stay apart, as LLVM wrote them.
            let key = (group.is_none() && continued.insert(key)).then_some(key);
            map.sections
                .push(Some(self.add_section(section, key, group.flatten())?));
        }
        for &symbol in part.symbols.iter().skip(1) {
            let is_repeat = !is_first && symbol.kind == elf::STT_FILE.0;
            let target = if is_repeat {
                None
            } else {
                self.define(symbol, &map)?
            };
            map.symbols.push(target);
        }
        Ok(map)
    }

    /// The back end makes a few groups of its own, such as the pointer to a personality routine.
    /// The first copy of each is kept.
    fn add_group(&mut self, part: &Relocatable<'a>, group: Group) -> Option<usize> {
        let name = part.symbols[group.signature].name;
        (name.is_empty() || self.signatures.insert(name)).then(|| {
            self.joined.groups.push(group);
            self.joined.groups.len() - 1
        })
    }

    fn add_section(
        &mut self,
        section: &Section<'a>,
        key: Option<SectionKey<'a>>,
        group: Option<usize>,
    ) -> Result<Target> {
        let sections = &mut self.joined.sections;
        let mut create = || {
            sections.push(Section {
                name: section.name,
                kind: section.kind,
                flags: section.flags,
                entry_size: section.entry_size,
                group,
                ..Section::default()
            });
            sections.len() - 1
        };
        let index = match key {
            Some(key) => *self.open_sections.entry(key).or_insert_with(create),
            None => create(),
        };
        let whole = &mut sections[index];
        let offset = whole.size.next_multiple_of(section.alignment);
        // Zeros would end the unwind table, and a compressed section has one header.
        let is_seamless = (offset == whole.size || section.name != b".eh_frame")
            && section.flags & elf::SHF_COMPRESSED.0 == 0;
        ensure!(
            is_seamless,
            "{} cannot be continued",
            section.name.escape_ascii()
        );
        if section.kind != elf::SHT_NOBITS.0 {
            let is_code = section.flags & elf::SHF_EXECINSTR.0 != 0;
            whole
                .data
                .resize(offset as usize, if is_code { NOP } else { 0 });
            whole.data.extend(&section.data);
        }
        whole.size = offset + section.size;
        whole.alignment = whole.alignment.max(section.alignment);
        Ok((index, offset))
    }

    /// Adds `symbol` if its part defines it.
    fn define(&mut self, mut symbol: Symbol<'a>, map: &Map) -> Result<Option<Target>> {
        match symbol.place {
            ObjectPlace::Undefined => return Ok(None),
            ObjectPlace::Group(group) => {
                return Ok(map.groups[group].map(|group| {
                    let place = ObjectPlace::Group(group);
                    (self.push(Symbol { place, ..symbol }), 0)
                }));
            }
            ObjectPlace::Section(section) => {
                let Some((section, offset)) = map.sections[section] else {
                    return Ok(None);
                };
                if symbol.kind == elf::STT_SECTION.0 {
                    return Ok(Some((self.section_symbol(section), offset)));
                }
                symbol.place = ObjectPlace::Section(section);
                symbol.value += offset;
            }
            ObjectPlace::Reserved(_) => {}
        }
        if let Some(name) = symbol.name.strip_prefix(PREFIX) {
            self.labels.insert(name, Symbol { name, ..symbol });
            return Ok(None);
        }
        let index = self.push(symbol);
        // The back end numbers its own local symbols anew in each part, and no other part uses them.
        if symbol.kind != elf::STT_FILE.0
            && let Some(other) = self.by_name.insert(symbol.name, index)
        {
            ensure!(
                symbol.is_local() && self.joined.symbols[other].is_local(),
                "two parts define {}",
                symbol.name.escape_ascii()
            );
        }
        Ok(Some((index, 0)))
    }

    fn push(&mut self, symbol: Symbol<'a>) -> usize {
        self.joined.symbols.push(symbol);
        self.joined.symbols.len() - 1
    }

    fn section_symbol(&mut self, section: usize) -> usize {
        if let Some(&index) = self.section_symbols.get(&section) {
            return index;
        }
        let index = self.push(Symbol {
            kind: elf::STT_SECTION.0,
            place: ObjectPlace::Section(section),
            ..Symbol::default()
        });
        self.section_symbols.insert(section, index);
        index
    }

    fn add_references(&mut self, part: &Relocatable<'a>, mut map: Map) -> Result<()> {
        for (symbol, target) in part.symbols.iter().zip(&mut map.symbols) {
            if target.is_none() && !symbol.is_local() {
                *target = Some(self.bind(*symbol)?);
            }
        }
        let target = |symbol: usize| {
            let name = || part.symbols[symbol].name.escape_ascii();
            map.symbols[symbol].with_context(|| format!("two parts have their own {}", name()))
        };
        for (group, place) in part.groups.iter().zip(&map.groups) {
            if let &Some(index) = place {
                self.joined.groups[index].signature = target(group.signature)?.0;
            }
        }
        for (section, place) in part.sections.iter().zip(&map.sections) {
            let &Some((index, offset)) = place else {
                continue;
            };
            for relocation in &section.relocations {
                let (symbol, distance) = target(relocation.symbol)?;
                ensure!(
                    distance == 0 || BY_ADDRESS.iter().any(|it| it.0 == relocation.kind),
                    "it has a relocation of type {}",
                    relocation.kind
                );
                self.joined.sections[index].relocations.push(Relocation {
                    offset: relocation.offset + offset,
                    addend: relocation.addend.wrapping_add_unsigned(distance),
                    symbol,
                    ..*relocation
                });
            }
        }
        if let Some(significant) = &part.significant {
            let symbols = significant.iter().filter_map(|&symbol| map.symbols[symbol]);
            let all = self.joined.significant.get_or_insert_default();
            all.extend(symbols.map(|(symbol, _)| symbol));
            all.sort_unstable();
            all.dedup();
        }
        Ok(())
    }

    /// What a symbol that its part does not define stands for.
    fn bind(&mut self, symbol: Symbol<'a>) -> Result<Target> {
        let local_name = symbol.name.strip_prefix(PREFIX);
        let name = local_name.unwrap_or(symbol.name);
        if let Some(&index) = self.by_name.get(name) {
            let known = &mut self.joined.symbols[index];
            // What any part says of an undefined symbol holds for the whole file.
            if known.place == ObjectPlace::Undefined {
                known.binding = known.binding.max(symbol.binding);
                known.kind = known.kind.max(symbol.kind);
                known.visibility = known.visibility.max(symbol.visibility);
            }
            return Ok((index, 0));
        }
        let new = match (local_name, self.labels.get(name).copied()) {
            (None, _) if symbol.place == ObjectPlace::Undefined => symbol,
            (Some(_), Some(label)) => {
                // As in the assembler, a label needs a symbol only where a linker rearranges data.
                let rearranged = elf::SHF_MERGE.0 | elf::SHF_TLS.0;
                if let ObjectPlace::Section(section) = label.place
                    && self.joined.sections[section].flags & rearranged == 0
                {
                    return Ok((self.section_symbol(section), label.value));
                }
                label
            }
            _ => bail!("no part defines {}", name.escape_ascii()),
        };
        let index = self.push(new);
        self.by_name.insert(name, index);
        Ok((index, 0))
    }
}
