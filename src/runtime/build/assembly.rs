//! Turns a compiled piece into assembly that any module can carry.
//!
//! The code is written as bytes and relocations, which an assembler reads many times faster than
//! instructions. All of it goes into one COMDAT group, so a program keeps one copy. Symbols whose
//! names start with `__pimcc` become hidden, and all others local.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use object::read::elf::{ElfFile64, ElfSection64, ElfSymbol64};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags,
    RelocationTarget, SectionIndex, SectionKind, SymbolKind, elf,
};

use crate::Result;

type File<'a> = ElfFile64<'a, LittleEndian>;
type Section<'a, 'f> = ElfSection64<'a, 'f, LittleEndian>;
type Symbol<'a, 'f> = ElfSymbol64<'a, 'f, LittleEndian>;

/// Objects with version 1 of the support define these weakly. Ours must win, as theirs cannot read
/// newer notes.
const REPLACED: [&str; 3] = [
    "__pimcc1_change_frame",
    "__pimcc1_wrap_longjmp",
    "__pimcc1_wrap_switch",
];

/// The directives that go at each offset of a section.
type Directives = BTreeMap<u64, String>;

pub fn from_object(piece: &str, bytes: &[u8]) -> Result<String> {
    let file = File::parse(bytes)?;
    let mut writer = Writer {
        file: &file,
        group: format!("__pimcc2_{piece}"),
        declarations: BTreeSet::new(),
        text: String::new(),
    };
    let mut by_header: BTreeMap<String, Vec<Section>> = BTreeMap::new();
    for index in live_sections(&file)? {
        let section = file.section_by_index(SectionIndex(index))?;
        by_header
            .entry(writer.header(&section)?)
            .or_default()
            .push(section);
    }
    for (header, sections) in by_header {
        writer.text += &header;
        sections
            .iter()
            .try_for_each(|section| writer.section(section))?;
    }
    Ok(writer
        .declarations
        .into_iter()
        .chain([writer.text])
        .collect())
}

fn is_exported(symbol: &Symbol) -> bool {
    symbol.name().is_ok_and(|name| name.starts_with("__pimcc"))
}

/// Such a symbol is about the file that refers to it, so another file's must never be taken.
fn is_from_linker(name: &str) -> bool {
    ["__ehdr_start", "__start_", "__stop_"]
        .iter()
        .any(|start| name.starts_with(start))
}

fn target<'a, 'f>(file: &'f File<'a>, relocation: &Relocation) -> Result<Symbol<'a, 'f>> {
    let RelocationTarget::Symbol(index) = relocation.target() else {
        return Err("a relocation has no symbol".into());
    };
    Ok(file.symbol_by_index(index)?)
}

/// The sections that an exported symbol or a constructor leads to.
fn live_sections(file: &File) -> Result<BTreeSet<usize>> {
    let constructors = (file.sections())
        .filter(|section| {
            section
                .name()
                .is_ok_and(|name| name.starts_with(".init_array"))
        })
        .map(|section| section.index());
    let exported = file
        .symbols()
        .filter(is_exported)
        .filter_map(|it| it.section_index());
    let mut pending: Vec<_> = exported.chain(constructors).collect();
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

struct Writer<'a, 'f> {
    file: &'f File<'a>,
    group: String,
    declarations: BTreeSet<String>,
    text: String,
}

impl Writer<'_, '_> {
    fn header(&self, section: &Section) -> Result<String> {
        let (name, group) = (section.name()?, &self.group);
        let (prefix, flags, kind) = match section.kind() {
            _ if name.starts_with(".init_array") => {
                return Ok(format!(
                    ".section {name},\"awG\",@init_array,{group},comdat\n"
                ));
            }
            _ if name.starts_with(".data.rel.ro") => (".data.rel.ro", "aw", "progbits"),
            SectionKind::Text => (".text", "ax", "progbits"),
            SectionKind::ReadOnlyData | SectionKind::ReadOnlyString => (".rodata", "a", "progbits"),
            SectionKind::Data => (".data", "aw", "progbits"),
            SectionKind::UninitializedData => (".bss", "aw", "nobits"),
            SectionKind::Tls => (".tdata", "awT", "progbits"),
            SectionKind::UninitializedTls => (".tbss", "awT", "nobits"),
            _ => return Err(format!("the support cannot have a section {name}").into()),
        };
        Ok(format!(
            ".section {prefix}.{group},\"{flags}G\",@{kind},{group},comdat\n"
        ))
    }

    fn section(&mut self, section: &Section) -> Result<()> {
        let mut directives = self.unwind_entries(section.index())?;
        self.add_symbols(section.index(), &mut directives)?;
        directives.entry(section.size()).or_default();
        let label = self.label(section.index());
        writeln!(self.text, ".balign {}\n{label}:", section.align().max(1))?;
        let (bytes, mut done) = (section.data()?, 0);
        for (offset, lines) in directives {
            match bytes.get(done as usize..offset as usize) {
                _ if offset == done => {}
                Some(run) => writeln!(self.text, ".ascii \"{}\"", quoted(run))?,
                None => writeln!(self.text, ".zero {}", offset - done)?,
            }
            self.text += &lines;
            done = offset;
        }
        for (offset, relocation) in section.relocations() {
            let (kind, to) = (kind_name(&relocation)?, self.reference(&relocation)?);
            writeln!(self.text, ".reloc {label}+{offset},R_X86_64_{kind},{to}")?;
        }
        Ok(())
    }

    fn label(&self, section: SectionIndex) -> String {
        format!(".L{}.{}", &self.group[2..], section.0)
    }

    /// Local symbols keep a short name, for debuggers and profilers.
    fn name(&self, symbol: &Symbol) -> Result<String> {
        let name = symbol.name()?;
        if is_exported(symbol) {
            return Ok(name.to_owned());
        }
        // A mangled name ends with the function's own, and then a hash.
        let path = name.rsplit_once("17h").map_or(name, |(path, _)| path);
        let last = path
            .rsplit(|it: char| !it.is_ascii_alphabetic() && it != '_')
            .next();
        Ok(format!(
            "{}.{}{}",
            self.group,
            last.unwrap_or_default(),
            symbol.index().0
        ))
    }

    fn add_symbols(&self, section: SectionIndex, directives: &mut Directives) -> Result<()> {
        for symbol in self
            .file
            .symbols()
            .filter(|it| it.section_index() == Some(section))
        {
            let kind = match symbol.kind() {
                SymbolKind::Text => "function",
                SymbolKind::Tls => "tls_object",
                _ if is_exported(&symbol) => "object",
                _ => continue,
            };
            let (name, size) = (self.name(&symbol)?, symbol.size());
            let lines = directives.entry(symbol.address()).or_default();
            if is_exported(&symbol) {
                let binding = if REPLACED.contains(&&*name) {
                    "globl"
                } else {
                    "weak"
                };
                writeln!(lines, ".{binding} {name}\n.hidden {name}")?;
            }
            writeln!(lines, ".type {name},@{kind}\n.size {name},{size}\n{name}:")?;
        }
        Ok(())
    }

    fn reference(&mut self, relocation: &Relocation) -> Result<String> {
        let (symbol, addend) = (target(self.file, relocation)?, relocation.addend());
        let name = symbol.name()?;
        let to = match symbol.section_index() {
            Some(_)
                if is_exported(&symbol)
                    || matches!(symbol.kind(), SymbolKind::Tls | SymbolKind::Text) =>
            {
                self.name(&symbol)?
            }
            Some(section) if kind_name(relocation)?.contains("GOT") => {
                // The entry in the global offset table is for a symbol, with no addend.
                let label = self.name(&symbol)?;
                let place = format!("{}+{}", self.label(section), symbol.address());
                self.declarations.insert(format!(".set {label},{place}\n"));
                label
            }
            Some(section) => format!("{}+{}", self.label(section), symbol.address()),
            None if ["_R", "_ZN", "rust_"]
                .iter()
                .any(|start| name.starts_with(start)) =>
            {
                return Err(format!("the support needs {name}, which no program has").into());
            }
            None if is_exported(&symbol) || is_from_linker(name) => {
                let weak = if symbol.is_weak() {
                    format!(".weak {name}\n")
                } else {
                    String::new()
                };
                self.declarations.insert(format!("{weak}.hidden {name}\n"));
                name.to_owned()
            }
            None if symbol.is_weak() => {
                // `.weak` would weaken the program's own references too.
                let alias = format!(".L{}.{name}", &self.group[2..]);
                self.declarations
                    .insert(format!(".weakref {alias},{name}\n"));
                alias
            }
            None => name.to_owned(),
        };
        Ok(format!("{to}{addend:+}"))
    }

    /// rustc writes entries of one shape: a 32-bit address and length, and no augmentation.
    fn unwind_entries(&self, section: SectionIndex) -> Result<Directives> {
        let mut directives = Directives::new();
        let Some(table) = self.file.section_by_name(".eh_frame") else {
            return Ok(directives);
        };
        let bytes = table.data()?;
        let word = |at: usize| {
            bytes[at..]
                .first_chunk()
                .map_or(0, |it| u32::from_le_bytes(*it))
        };
        for (field, relocation) in table.relocations() {
            let (symbol, field) = (target(self.file, &relocation)?, field as usize);
            if symbol.section_index() != Some(section) {
                continue;
            }
            let start = symbol.address().wrapping_add_signed(relocation.addend());
            let instructions = &bytes[field + 9..field - 4 + word(field - 8) as usize];
            let numbers: Vec<String> = instructions.iter().map(u8::to_string).collect();
            let opening = format!(".cfi_startproc\n.cfi_escape {}\n", numbers.join(","));
            directives.entry(start).or_default().push_str(&opening);
            let end = directives
                .entry(start + u64::from(word(field + 4)))
                .or_default();
            end.insert_str(0, ".cfi_endproc\n");
        }
        Ok(directives)
    }
}

fn kind_name(relocation: &Relocation) -> Result<&'static str> {
    let RelocationFlags::Elf { r_type } = relocation.flags() else {
        return Err("a relocation is not ELF's".into());
    };
    Ok(match r_type {
        elf::R_X86_64_64 => "64",
        elf::R_X86_64_PC32 => "PC32",
        elf::R_X86_64_PLT32 => "PLT32",
        elf::R_X86_64_GOTPCREL => "GOTPCREL",
        elf::R_X86_64_GOTPCRELX => "GOTPCRELX",
        elf::R_X86_64_REX_GOTPCRELX => "REX_GOTPCRELX",
        elf::R_X86_64_TLSGD => "TLSGD",
        elf::R_X86_64_GOTTPOFF => "GOTTPOFF",
        _ => return Err(format!("the support cannot have a relocation {r_type:?}").into()),
    })
}

fn quoted(bytes: &[u8]) -> String {
    let text = |&byte: &u8| match byte {
        b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("\\{byte:o}"),
    };
    bytes.iter().map(text).collect()
}
