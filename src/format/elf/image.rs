//! One ELF file. An object's sections all start at 0, so they are laid out as a linker would, and
//! its readers see one address space.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use object::read::elf::{ElfFile64, ElfSection64, ElfSymbol64};
use object::{
    Architecture, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationKind,
    RelocationTarget, SectionIndex, SectionKind,
};

const DAMAGED: &str = "the ELF file is damaged or truncated";

/// Where an object's code is laid out. It is not 0, which line tables use for dropped code.
const FIRST_ADDRESS: u64 = 0x1000;
/// A section that claims to be compressed more than this many times is damaged.
const MAX_COMPRESSION: u64 = 1000;

type Section<'a, 'file> = ElfSection64<'a, 'file, LittleEndian>;

/// An ELF file for x86-64, or a member of an archive.
pub struct ElfImage<'a> {
    /// Its name in the archive.
    pub member: Option<String>,
    /// The parsed file.
    pub elf: ElfFile64<'a, LittleEndian>,
    /// The address of each section, by its index.
    addresses: Vec<u64>,
    /// The executable sections, by rising address.
    text: Vec<(u64, &'a [u8])>,
}

impl<'a> ElfImage<'a> {
    pub(super) fn parse(member: Option<String>, bytes: &'a [u8]) -> Result<Self> {
        const FOREIGN: &str = "it is for another machine than x86-64";
        const LITTLE_ENDIAN_64_BIT: &[u8] = &[2, 1];
        let class = bytes.get(4..6).context(DAMAGED)?;
        ensure!(class == LITTLE_ENDIAN_64_BIT, FOREIGN);
        let elf = ElfFile64::parse(bytes).context(DAMAGED)?;
        ensure!(elf.architecture() == Architecture::X86_64, FOREIGN);
        ensure!(
            elf.sections().next().is_some(),
            "its section headers were stripped, and any block map with them"
        );

        let mut addresses = vec![0; elf.elf_section_table().len()];
        let mut text = Vec::new();
        let mut free = FIRST_ADDRESS;
        for section in elf.sections() {
            let is_text = section.kind() == SectionKind::Text;
            let mut address = section.address();
            if elf.kind() == ObjectKind::Relocatable && is_text {
                address = free;
                free += section.data().context(DAMAGED)?.len() as u64 + 1;
            }
            addresses[section.index().0] = address;
            if is_text {
                let bytes = section.data().context(DAMAGED)?;
                ensure!(address.checked_add(bytes.len() as u64).is_some(), DAMAGED);
                text.push((address, bytes));
            }
        }
        text.sort_by_key(|&(address, bytes)| (address, bytes.len()));
        Ok(Self {
            member,
            elf,
            addresses,
            text,
        })
    }

    /// Whether it has yet to be linked.
    pub fn is_object(&self) -> bool {
        self.elf.kind() == ObjectKind::Relocatable
    }

    /// Whether it is loaded where it was linked. Only such code holds addresses as constants.
    pub fn has_fixed_addresses(&self) -> bool {
        self.elf.kind() == ObjectKind::Executable
    }

    /// An object may have many sections of one name.
    pub fn sections_named(&self, name: &str) -> impl Iterator<Item = Section<'a, '_>> {
        (self.elf.sections()).filter(move |section| section.name_bytes() == Ok(name.as_bytes()))
    }

    /// In an object, only executable sections have an address other than 0.
    pub fn address_of(&self, section: &Section) -> u64 {
        self.addresses[section.index().0]
    }

    /// The address of `symbol`, if this image defines it.
    pub fn symbol_address(&self, symbol: &ElfSymbol64<LittleEndian>) -> Option<u64> {
        self.address_in(symbol.section_index()?, symbol.address())
    }

    /// The address of a symbol of `section` that has this value.
    pub fn address_in(&self, section: SectionIndex, value: u64) -> Option<u64> {
        let base = *self.addresses.get(section.0)?;
        let base = if self.is_object() { base } else { 0 };
        Some(base.wrapping_add(value))
    }

    /// The bytes of `section`, unpacked and relocated.
    pub fn content(&self, section: &Section<'a, '_>) -> Result<Cow<'a, [u8]>> {
        let packed = section.compressed_data().context(DAMAGED)?;
        ensure!(
            packed.uncompressed_size / MAX_COMPRESSION <= packed.data.len() as u64,
            DAMAGED
        );
        let mut bytes = packed.decompress().context(DAMAGED)?;
        if !self.is_object() {
            return Ok(bytes);
        }
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else {
                continue;
            };
            let symbol = self.elf.symbol_by_index(index).context(DAMAGED)?;
            let target = self.symbol_address(&symbol).unwrap_or(0);
            let target = target.wrapping_add_signed(relocation.addend());
            let value = match relocation.kind() {
                RelocationKind::Absolute => target,
                RelocationKind::Relative => target.wrapping_sub(offset),
                _ => continue,
            };
            let size = usize::from(relocation.size() / 8).min(8);
            let field = bytes.to_mut().get_mut(offset as usize..);
            let field = field.and_then(|rest| rest.get_mut(..size));
            (field.context(DAMAGED)?).copy_from_slice(&value.to_le_bytes()[..size]);
        }
        Ok(bytes)
    }

    /// The machine code at `address`, if one executable section holds all of it.
    pub fn code(&self, address: u64, length: u64) -> Option<&'a [u8]> {
        let (start, bytes) = self.text_at(address)?;
        bytes
            .get((address - start) as usize..)?
            .get(..length as usize)
    }

    /// `address` as objdump shows it: in an object, the offset in its section.
    pub fn shown_address(&self, address: u64) -> u64 {
        let section = self.is_object().then(|| self.text_at(address)).flatten();
        section.map_or(address, |(start, _)| address - start)
    }

    fn text_at(&self, address: u64) -> Option<(u64, &'a [u8])> {
        let after = self.text.partition_point(|&(start, _)| start <= address);
        self.text[..after].last().copied()
    }
}
