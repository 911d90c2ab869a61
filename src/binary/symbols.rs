//! The names of what instructions refer to.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::OnceLock;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationKind, RelocationTarget,
    SectionKind, SymbolKind,
};

use super::names::readable_name;
use crate::format::elf::{ElfImage, defined_symbols};

const SLOT: &str = "@GOTPCREL";

#[derive(Default)]
pub(super) struct Symbols<'a> {
    /// By rising address.
    placed: Vec<Placed<'a>>,
    /// A linked file's loaded sections, which name what has no symbol.
    sections: Vec<Placed<'a>>,
    /// An object's relocations in code, by rising address.
    relocations: Vec<Relocation>,
    /// What those refer to.
    referred: Vec<SymbolName<'a>>,
}

struct Placed<'a> {
    address: u64,
    size: u64,
    name: SymbolName<'a>,
}

pub(super) struct SymbolName<'a> {
    pub mangled: Cow<'a, [u8]>,
    /// Where the symbol itself is, if this image defines it.
    pub definition: Option<u64>,
    /// Such as `@plt`, if the name stands for the symbol's entry in a table. Otherwise it is empty.
    suffix: &'static str,
    /// The short form and the full one.
    readable: [OnceLock<String>; 2],
}

pub(super) struct Relocation {
    pub address: u64,
    name: usize,
    /// The symbol's address, if it is code of this object.
    code: Option<u64>,
    addend: i64,
    is_relative: bool,
}

/// A symbol and an offset from it.
pub(super) struct Reference<'s> {
    pub name: &'s SymbolName<'s>,
    pub offset: i64,
}

impl<'a> SymbolName<'a> {
    fn new(mangled: impl Into<Cow<'a, [u8]>>, suffix: &'static str) -> Self {
        Self {
            mangled: mangled.into(),
            definition: None,
            suffix,
            readable: Default::default(),
        }
    }

    fn defined_at(self, address: u64) -> Self {
        Self {
            definition: Some(address),
            ..self
        }
    }

    /// Whether it names the entry of a table that holds the symbol's address.
    pub fn is_slot(&self) -> bool {
        self.suffix == SLOT
    }
}

impl Reference<'_> {
    /// As assembly shows it. `short_name` is that of the marked function that it refers to.
    pub fn text(&self, is_full: bool, short_name: Option<&str>) -> String {
        let Self { name, offset } = *self;
        let readable = short_name.unwrap_or_else(|| {
            name.readable[usize::from(is_full)]
                .get_or_init(|| readable_name(&String::from_utf8_lossy(&name.mangled), is_full))
        });
        match offset {
            0 => [readable, name.suffix].concat(),
            1.. => format!("{readable}{}+{offset:#x}", name.suffix),
            _ => format!("{readable}{}-{:#x}", name.suffix, offset.unsigned_abs()),
        }
    }
}

impl<'a> Symbols<'a> {
    /// `functions` gives the address, size and symbol of each marked body. They come from the block
    /// map and the unwind table, so marked code has names even after `strip`.
    pub fn read(
        image: &ElfImage<'a>,
        functions: Vec<(u64, usize, String)>,
    ) -> object::Result<Self> {
        let mut symbols = Self::default();
        for symbol in defined_symbols(&image.elf) {
            let is_placed = symbol.kind == SymbolKind::Text
                || (symbol.kind == SymbolKind::Data && !image.is_object());
            if is_placed && let Some(address) = image.address_in(symbol.section, symbol.address) {
                symbols.place(
                    address,
                    symbol.size,
                    SymbolName::new(symbol.name, "").defined_at(address),
                );
            }
        }
        for (address, size, symbol) in functions {
            symbols.place(
                address,
                size as u64,
                SymbolName::new(symbol.into_bytes(), "").defined_at(address),
            );
        }
        if image.is_object() {
            symbols.add_relocations(image)?;
        } else {
            symbols.add_linkage_tables(image)?;
            for section in image.elf.sections().filter(|it| it.address() != 0) {
                symbols.sections.push(Placed {
                    address: section.address(),
                    size: section.size(),
                    name: SymbolName::new(section.name_bytes()?, ""),
                });
            }
            symbols.sections.sort_by_key(|it| it.address);
        }
        symbols.placed.sort_by_key(|it| (it.address, it.size == 0));
        symbols.placed.dedup_by_key(|it| it.address);
        symbols.relocations.sort_by_key(|it| it.address);
        Ok(symbols)
    }

    fn place(&mut self, address: u64, size: u64, name: SymbolName<'a>) {
        self.placed.push(Placed {
            address,
            size,
            name,
        });
    }

    /// Names the slots of the global offset table, and the stubs that jump through them.
    fn add_linkage_tables(&mut self, image: &ElfImage<'a>) -> object::Result<()> {
        let elf = &image.elf;
        let (Some(table), Some(relocations)) =
            (elf.dynamic_symbol_table(), elf.dynamic_relocations())
        else {
            return Ok(());
        };
        let mut slots = HashMap::new();
        let defined: HashMap<u64, usize> =
            self.placed.iter().map(|it| it.address).zip(0..).collect();
        let table_range = (elf.section_by_name(".got")).map_or(0..0, |it| {
            it.address()..it.address().saturating_add(it.size())
        });
        // An absolute relocation fills in the program's own data, such as a table of virtual functions.
        for (address, relocation) in
            relocations.filter(|it| it.1.kind() != RelocationKind::Absolute)
        {
            if let RelocationTarget::Symbol(index) = relocation.target() {
                let name = table.symbol_by_index(index)?.name_bytes()?;
                slots.insert(address, name);
                self.place(address, 8, SymbolName::new(name, SLOT));
            } else if table_range.contains(&address)
                && let Some(&index) = defined.get(&relocation.addend().cast_unsigned())
            {
                // Rust calls even its own functions through the table.
                let target = &self.placed[index];
                let name = SymbolName::new(target.name.mangled.clone(), SLOT);
                self.place(address, 8, name.defined_at(target.address));
            }
        }
        for stubs in [".plt", ".plt.sec", ".plt.got"] {
            for section in image.sections_named(stubs) {
                let (bytes, start) = (section.data()?, section.address());
                let mut landing = None;
                for stub in Decoder::with_ip(64, bytes, start, DecoderOptions::NONE) {
                    if stub.is_jmp_near_indirect()
                        && let Some(&name) = slots.get(&stub.ip_rel_memory_address())
                    {
                        self.place(
                            landing.unwrap_or(stub.ip()),
                            1,
                            SymbolName::new(name, "@plt"),
                        );
                    }
                    landing = (stub.mnemonic() == Mnemonic::Endbr64).then_some(stub.ip());
                }
            }
        }
        Ok(())
    }

    fn add_relocations(&mut self, image: &ElfImage<'a>) -> object::Result<()> {
        let elf = &image.elf;
        let mut names = HashMap::new();
        for section in elf.sections().filter(|it| it.kind() == SectionKind::Text) {
            for (offset, relocation) in section.relocations() {
                let RelocationTarget::Symbol(index) = relocation.target() else {
                    continue;
                };
                let symbol = elf.symbol_by_index(index)?;
                let home = symbol.section_index().map(|it| elf.section_by_index(it));
                let home = home.transpose()?;
                let mangled = match &home {
                    Some(home) if symbol.kind() == SymbolKind::Section => home.name_bytes()?,
                    _ => symbol.name_bytes()?,
                };
                let (suffix, is_relative) = notation(&relocation);
                let name = *names.entry((index, suffix)).or_insert_with(|| {
                    self.referred.push(SymbolName::new(mangled, suffix));
                    self.referred.len() - 1
                });
                let is_code = home.is_some_and(|home| home.kind() == SectionKind::Text);
                self.relocations.push(Relocation {
                    address: image.address_of(&section).wrapping_add(offset),
                    name,
                    code: (image.symbol_address(&symbol)).filter(|_| is_code && suffix.is_empty()),
                    addend: relocation.addend(),
                    is_relative,
                });
            }
        }
        Ok(())
    }

    /// The symbol that covers `address`.
    pub fn at(&self, address: u64) -> Option<Reference<'_>> {
        covering(&self.placed, address)
    }

    pub fn relocations_in(&self, instruction: &Instruction) -> impl Iterator<Item = &Relocation> {
        let first = (self.relocations).partition_point(|it| it.address < instruction.ip());
        let end = instruction.next_ip();
        (self.relocations[first..].iter()).take_while(move |it| it.address < end)
    }

    /// What `relocation`, which is in `instruction`, makes it refer to.
    pub fn referent(&self, relocation: &Relocation, instruction: &Instruction) -> Reference<'_> {
        let code = relocation.code_address(instruction);
        code.and_then(|it| self.at(it)).unwrap_or(Reference {
            name: &self.referred[relocation.name],
            offset: relocation.offset(instruction),
        })
    }

    /// Where a direct jump or call leads, unless that is outside this object.
    pub fn branch_target(&self, instruction: &Instruction) -> Option<u64> {
        let encoded = Some(instruction.near_branch_target()).filter(|&it| it != 0)?;
        match self.relocations_in(instruction).next() {
            Some(relocation) => relocation.code_address(instruction),
            None => Some(encoded),
        }
    }

    /// What a branch or an operand relative to rip refers to.
    pub fn target(&self, instruction: &Instruction) -> Option<Reference<'_>> {
        match self.relocations_in(instruction).next() {
            Some(relocation) => Some(self.referent(relocation, instruction)),
            None if instruction.is_ip_rel_memory_operand() => {
                let address = instruction.ip_rel_memory_address();
                self.at(address)
                    .or_else(|| covering(&self.sections, address))
            }
            None => self.at(self.branch_target(instruction)?),
        }
    }
}

fn covering<'s>(placed: &'s [Placed], address: u64) -> Option<Reference<'s>> {
    let after = placed.partition_point(|it| it.address <= address);
    let symbol = placed[..after].last()?;
    let offset = address - symbol.address;
    (offset < symbol.size.max(1)).then_some(Reference {
        name: &symbol.name,
        offset: offset.cast_signed(),
    })
}

impl Relocation {
    /// The offset from the symbol. A relative address counts from the end of the instruction, so its
    /// addend also holds the distance to there, which this takes out.
    fn offset(&self, instruction: &Instruction) -> i64 {
        let to_end = instruction.next_ip().wrapping_sub(self.address);
        (self.addend).wrapping_add_unsigned(if self.is_relative { to_end } else { 0 })
    }

    fn code_address(&self, instruction: &Instruction) -> Option<u64> {
        Some(self.code?.wrapping_add_signed(self.offset(instruction)))
    }
}

/// How assembly spells a relocation, and whether it is relative to rip.
fn notation(relocation: &object::Relocation) -> (&'static str, bool) {
    use object::elf::*;

    let object::RelocationFlags::Elf { r_type } = relocation.flags() else {
        return ("", false);
    };
    match r_type {
        R_X86_64_GOTPCREL | R_X86_64_GOTPCRELX | R_X86_64_REX_GOTPCRELX => (SLOT, true),
        R_X86_64_GOTTPOFF => ("@GOTTPOFF", true),
        R_X86_64_TLSGD => ("@TLSGD", true),
        R_X86_64_TLSLD => ("@TLSLD", true),
        R_X86_64_GOTPC32_TLSDESC => ("@TLSDESC", true),
        R_X86_64_TPOFF32 => ("@TPOFF", false),
        R_X86_64_DTPOFF32 => ("@DTPOFF", false),
        R_X86_64_GOTOFF64 => ("@GOTOFF", false),
        R_X86_64_GOT64 => ("@GOT", false),
        _ => {
            use RelocationKind::{PltRelative, Relative};
            ("", matches!(relocation.kind(), Relative | PltRelative))
        }
    }
}
