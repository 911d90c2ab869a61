//! Lays out a compiled piece as a linker would: it drops what is unused, and joins the sections of
//! each kind into one area.

use std::collections::{BTreeMap, BTreeSet};

use object::read::elf::{ElfFile64, ElfSection64, ElfSymbol64};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, Relocation, RelocationTarget, SectionIndex,
    SectionKind,
};

use crate::Result;

pub type PieceObject<'a> = ElfFile64<'a, LittleEndian>;
pub type PieceSymbol<'a, 'f> = ElfSymbol64<'a, 'f, LittleEndian>;

/// An output section's name, flags and type, as the assembler takes them.
pub type AreaKind<'a> = (&'a str, &'static str, &'static str);

pub const CODE: AreaKind<'_> = (".text", "ax", "progbits");

#[derive(Default)]
pub struct Area {
    pub alignment: u64,
    pub bytes: Vec<u8>,
    pub relocations: Vec<(u64, Relocation)>,
}

#[derive(Default)]
pub struct Layout<'a> {
    pub areas: BTreeMap<AreaKind<'a>, Area>,
    /// For each section that is kept, by its index: its area and its offset there.
    places: BTreeMap<usize, (AreaKind<'a>, u64)>,
}

impl<'a> Layout<'a> {
    pub fn of(file: &PieceObject<'a>) -> Result<Self> {
        let mut layout = Self::default();
        for index in live_sections(file)? {
            let section = file.section_by_index(SectionIndex(index))?;
            let (header, alignment) = (header(&section)?, section.align().max(1));
            let area = layout.areas.entry(header).or_default();
            let start = (area.bytes.len() as u64).next_multiple_of(alignment);
            // Padding between functions must be whole instructions, for whoever decodes them.
            area.bytes
                .resize(start as usize, if header == CODE { 0xcc } else { 0 });
            area.bytes.extend(section.data()?);
            area.bytes.resize((start + section.size()) as usize, 0);
            area.alignment = area.alignment.max(alignment);
            (area.relocations).extend(
                section
                    .relocations()
                    .map(|(offset, it)| (start + offset, it)),
            );
            layout.places.insert(index, (header, start));
        }
        Ok(layout)
    }

    /// The symbol's area and its offset there, unless it is undefined or has been dropped.
    pub fn place(&self, symbol: &PieceSymbol) -> Option<(AreaKind<'a>, u64)> {
        let &(header, start) = self.places.get(&symbol.section_index()?.0)?;
        Some((header, start + symbol.address()))
    }
}

pub fn is_exported(symbol: &PieceSymbol) -> bool {
    symbol.name().is_ok_and(|name| name.starts_with("__pimcc"))
}

pub fn target<'a, 'f>(
    file: &'f PieceObject<'a>,
    relocation: &Relocation,
) -> Result<PieceSymbol<'a, 'f>> {
    let RelocationTarget::Symbol(index) = relocation.target() else {
        return Err("a relocation has no symbol".into());
    };
    Ok(file.symbol_by_index(index)?)
}

/// The sections that an exported symbol or a constructor leads to.
fn live_sections(file: &PieceObject) -> Result<BTreeSet<usize>> {
    let is_constructor = |name: &str| name.starts_with(".init_array");
    let constructors = file
        .sections()
        .filter(|section| section.name().is_ok_and(is_constructor));
    let exported = file
        .symbols()
        .filter(is_exported)
        .filter_map(|it| it.section_index());
    let mut pending: Vec<_> = exported.chain(constructors.map(|it| it.index())).collect();
    let mut live = BTreeSet::new();
    while let Some(index) = pending.pop() {
        if live.insert(index.0) {
            for (_, relocation) in file.section_by_index(index)?.relocations() {
                pending.extend(target(file, &relocation)?.section_index());
            }
        }
    }
    Ok(live)
}

fn header<'a>(section: &ElfSection64<'a, '_, LittleEndian>) -> Result<AreaKind<'a>> {
    let name = section.name()?;
    Ok(match section.kind() {
        _ if name.starts_with(".init_array") => (name, "aw", "init_array"),
        _ if name.starts_with(".data.rel.ro") => (".data.rel.ro", "aw", "progbits"),
        SectionKind::Text => CODE,
        SectionKind::ReadOnlyData | SectionKind::ReadOnlyString => (".rodata", "a", "progbits"),
        SectionKind::Data => (".data", "aw", "progbits"),
        SectionKind::UninitializedData => (".bss", "aw", "nobits"),
        SectionKind::Tls => (".tdata", "awT", "progbits"),
        SectionKind::UninitializedTls => (".tbss", "awT", "nobits"),
        _ => return Err(format!("the support cannot have a section {name}").into()),
    })
}
