//! Turns a compiled piece into assembly that any module can carry.
//!
//! The code is written as bytes and relocations, which an assembler reads many times faster than
//! instructions. All of it goes into one COMDAT group, so a program keeps one copy. Symbols whose
//! names start with `__pimcc` become hidden, and the others are dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use object::{Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, SymbolKind, elf};

use super::areas::{Area, AreaKind, CODE, Layout, PieceObject, PieceSymbol, is_exported, target};
use super::quoting::push_ascii;
use super::roi_symbols::{LEAVE, MAINS_STATE, NAMED_STATE};
use crate::Result;

/// Objects with version 1 of the support define these weakly. Ours must win, as theirs cannot read
/// newer notes.
const REPLACED: [&str; 3] = [
    "__pimcc1_change_frame",
    "__pimcc1_wrap_longjmp",
    "__pimcc1_wrap_switch",
];

/// What the guard of the region of interest defines, in this file or another. An alias would not do:
/// it binds to the object's own copy, which a link may discard.
const SHARED: [&str; 3] = [MAINS_STATE, NAMED_STATE, LEAVE];

/// gold's `--gc-sections` does not follow an unwind table to its personality routine. Instead it
/// keeps each section with that word in its name.
const PERSONALITY_ANCHOR: &str = ".section .data.pimcc_personality,\"awG\",@progbits,__pimcc2_frames,comdat\n\
    .long __pimcc2_personality-.\n";

/// The lines that go at an offset, and how many of the bytes there they stand for.
type Directives = BTreeMap<u64, (String, u64)>;

pub fn from_object(piece: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    let file = PieceObject::parse(bytes)?;
    let layout = Layout::of(&file)?;
    let mut writer = Writer {
        file: &file,
        layout: &layout,
        piece,
        declarations: BTreeSet::new(),
    };
    let areas = (layout.areas.iter()).map(|(&header, area)| writer.area(header, area));
    let mut areas: Vec<_> = areas.collect::<Result<_>>()?;
    areas.extend((piece == "frames").then(|| PERSONALITY_ANCHOR.into()));
    let declarations = writer.declarations.into_iter().map(String::into_bytes);
    Ok(declarations.chain(areas).flatten().collect())
}

struct Writer<'a, 'f> {
    file: &'f PieceObject<'a>,
    layout: &'f Layout<'a>,
    piece: &'f str,
    declarations: BTreeSet<String>,
}

impl Writer<'_, '_> {
    fn area(&mut self, header: AreaKind, area: &Area) -> Result<Vec<u8>> {
        let ((name, flags, kind), label) = (header, self.label(header));
        let (group, size) = (format!("__pimcc2_{}", self.piece), area.bytes.len() as u64);
        // Without `unique`, LLVM would print a section named `.text` or `.bss` without its group.
        let mut text = format!(
            ".section {name},\"{flags}G\",@{kind},{group},comdat,unique,0\n.balign {}\n{label}:\n",
            area.alignment
        )
        .into_bytes();
        let mut directives = Directives::from([(size, Default::default())]);
        if header == CODE {
            // `strip` and Go's linker need the group's name to be a real symbol.
            text.extend(definition(&group, "function", size).bytes());
            self.add_unwind_entries(&mut directives)?;
        }
        for symbol in self.file.symbols().filter(is_exported) {
            if let Some((_, offset)) = self
                .layout
                .place(&symbol)
                .filter(|&(area, _)| area == header)
            {
                directives.entry(offset).or_default().0 +=
                    &definition(symbol.name()?, type_of(&symbol), symbol.size());
            }
        }
        let mut bytes = area.bytes.clone();
        for (offset, relocation) in &area.relocations {
            let (symbol, addend) = (target(self.file, relocation)?, relocation.addend());
            let (lines, width) = match (kind_name(relocation)?, self.layout.place(&symbol)) {
                ("PC32" | "PLT32", Some((area, to))) if area == header => {
                    let distance = i32::try_from(to as i64 + addend - *offset as i64)?;
                    bytes[*offset as usize..][..4].copy_from_slice(&distance.to_le_bytes());
                    continue;
                }
                ("PC32", Some((area, to))) => {
                    (format!(".long {}+{to}{addend:+}-.\n", self.label(area)), 4)
                }
                ("64", Some((area, to))) => {
                    (format!(".quad {}+{to}{addend:+}\n", self.label(area)), 8)
                }
                (kind, _) => (
                    format!(
                        ".reloc .,R_X86_64_{kind},{}{addend:+}\n",
                        self.name(&symbol)?
                    ),
                    0,
                ),
            };
            let entry = directives.entry(*offset).or_default();
            *entry = (entry.0.clone() + &lines, width);
        }
        let mut done = 0;
        for (offset, (lines, width)) in directives {
            match &bytes[done..offset as usize] {
                [] => {}
                run if kind == "nobits" => writeln!(text, ".zero {}", run.len())?,
                run => push_ascii(&mut text, run),
            }
            text.extend(lines.bytes());
            done = (offset + width) as usize;
        }
        Ok(text)
    }

    fn label(&self, (section, ..): AreaKind) -> String {
        format!(".Lpimcc_{}{section}", self.piece)
    }

    /// The name by which a relocation refers to `symbol`.
    fn name(&mut self, symbol: &PieceSymbol) -> Result<String> {
        let name = symbol.name()?;
        let (name, declaration) = match self.layout.place(symbol) {
            Some(_) if is_exported(symbol) => return Ok(name.to_owned()),
            Some((area, offset)) => {
                let local = format!("__pimcc2_{}.{}", self.piece, symbol.index().0);
                let (kind, area) = (type_of(symbol), self.label(area));
                (
                    local.clone(),
                    format!(".type {local},@{kind}\n.set {local},{area}+{offset}\n"),
                )
            }
            None if ["_R", "_ZN", "rust_"]
                .iter()
                .any(|start| name.starts_with(start)) =>
            {
                return Err(format!("the support needs {name}, which no program has").into());
            }
            None if SHARED.contains(&name) => (name.to_owned(), format!(".weak {name}\n")),
            None if is_exported(symbol) || is_from_linker(name) => {
                let weak = symbol.is_weak().then(|| format!(".weak {name}\n"));
                (
                    name.to_owned(),
                    format!("{}.hidden {name}\n", weak.unwrap_or_default()),
                )
            }
            None if symbol.is_weak() => {
                // `.weak` would weaken the program's own references too.
                let alias = format!(".Lpimcc_{}.{name}", self.piece);
                (alias.clone(), format!(".weakref {alias},{name}\n"))
            }
            None => return Ok(name.to_owned()),
        };
        self.declarations.insert(declaration);
        Ok(name)
    }

    /// rustc writes entries of one shape: a 32-bit address and length, and no augmentation.
    fn add_unwind_entries(&self, directives: &mut Directives) -> Result<()> {
        let Some(table) = self.file.section_by_name(".eh_frame") else {
            return Ok(());
        };
        let bytes = table.data()?;
        let word = |at: usize| {
            bytes[at..]
                .first_chunk()
                .map_or(0, |it| u32::from_le_bytes(*it))
        };
        for (field, relocation) in table.relocations() {
            let Some((_, offset)) = self.layout.place(&target(self.file, &relocation)?) else {
                continue;
            };
            let (start, field) = (
                offset.wrapping_add_signed(relocation.addend()),
                field as usize,
            );
            let instructions = &bytes[field + 9..field - 4 + word(field - 8) as usize];
            let numbers: Vec<String> = instructions.iter().map(u8::to_string).collect();
            directives.entry(start).or_default().0 +=
                &format!(".cfi_startproc\n.cfi_escape {}\n", numbers.join(","));
            let end = directives
                .entry(start + u64::from(word(field + 4)))
                .or_default();
            end.0.insert_str(0, ".cfi_endproc\n");
        }
        Ok(())
    }
}

fn definition(name: &str, kind: &str, size: u64) -> String {
    let binding = if REPLACED.contains(&name) {
        "globl"
    } else {
        "weak"
    };
    format!(
        ".{binding} {name}\n.hidden {name}\n.type {name},@{kind}\n.size {name},{size}\n{name}:\n"
    )
}

fn type_of(symbol: &PieceSymbol) -> &'static str {
    match symbol.kind() {
        SymbolKind::Text => "function",
        SymbolKind::Tls => "tls_object",
        _ => "object",
    }
}

/// Whether the linker defines `name`. Such a symbol describes the file that refers to it, so it
/// must never bind to another file's.
fn is_from_linker(name: &str) -> bool {
    ["__ehdr_start", "__start_", "__stop_"]
        .iter()
        .any(|start| name.starts_with(start))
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
