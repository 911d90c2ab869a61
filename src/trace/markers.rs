//! Finding the markers of an ELF file, from its machine code alone.

use std::fs::File;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{
    Architecture, Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, ReadRef, SectionKind,
    SymbolKind, elf,
};

use super::check::{ROI_END, ROI_START};
use super::stub::{JUMP_LENGTH, MAX_DISPLACED};

/// `xchg %bx,%bx`.
pub const MARKER: [u8; 3] = [0x66, 0x87, 0xdb];

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<&'a File>>;

/// One marker instruction.
#[derive(Clone, Copy)]
pub struct Marker {
    /// Its offset in the file.
    pub offset: u64,
    /// Its address, as a disassembler shows it.
    pub address: u64,
    /// How many bytes before it a stub can run in their place. With 0, it gets no stub.
    pub displaced: usize,
}

struct Symbol {
    address: u64,
    size: u64,
    name: Vec<u8>,
    is_data: bool,
}

/// What tracing needs to know about one file.
#[derive(Default)]
pub struct MarkedFile {
    /// In the order of their offsets.
    pub markers: Vec<Marker>,
    /// The offset of the empty function that a dynamic loader calls when its libraries change.
    pub loader_hook: Option<u64>,
    symbols: Vec<Symbol>,
}

/// A run of machine code.
struct Code<'a> {
    offset: u64,
    address: u64,
    bytes: &'a [u8],
}

impl MarkedFile {
    /// Scans a file. One that is not x86-64 ELF has no markers.
    pub fn scan(file: &File) -> Self {
        let cache = ReadCache::new(file);
        let Some(elf) = Elf::parse(&cache)
            .ok()
            .filter(|elf| elf.architecture() == Architecture::X86_64)
        else {
            return Self::default();
        };
        let mut code = executable_code(&elf);
        let mut found = Self {
            symbols: symbols(&elf, &code),
            ..Self::default()
        };
        let hook = found
            .symbols
            .iter()
            .find(|symbol| symbol.name == b"_dl_debug_state");
        found.loader_hook = hook.and_then(|hook| {
            code.iter()
                .find_map(|code| Some(code.offset + code.index_of(hook.address)? as u64))
        });

        code.retain(|code| memchr::memmem::find(code.bytes, &MARKER).is_some());
        for code in &code {
            found.scan_code(code);
        }
        found.markers.sort_by_key(|marker| marker.offset);
        found.markers.dedup_by_key(|marker| marker.offset);
        if has_text_relocations(&elf) {
            // The loader may yet rewrite the instructions that a stub would copy.
            found
                .markers
                .iter_mut()
                .for_each(|marker| marker.displaced = 0);
        }
        if found.markers.is_empty() {
            found.symbols = Vec::new();
        }
        found
    }

    /// The mangled name of the function that holds an address.
    pub fn function_at(&self, address: u64) -> Option<&[u8]> {
        let before = &self.symbols[..self
            .symbols
            .partition_point(|symbol| symbol.address <= address)];
        let sized = before
            .iter()
            .rev()
            .find(|symbol| address - symbol.address < symbol.size);
        // Assembly often gives its functions no size.
        sized
            .or(before.last().filter(|symbol| symbol.size == 0))
            .map(|symbol| &symbol.name[..])
    }

    /// Decodes afresh from each symbol, so that data or padding cannot hide the next function's markers.
    fn scan_code(&mut self, code: &Code) {
        let starts = self
            .symbols
            .iter()
            .filter_map(|symbol| Some((code.index_of(symbol.address)?, symbol)));
        let mut start = 0;
        let mut pieces = Vec::new();
        for (at, symbol) in starts {
            if at > start {
                pieces.push(start..at);
            }
            start = start.max(at.saturating_add(if symbol.is_data {
                symbol.size as usize
            } else {
                0
            }));
        }
        pieces.push(start.min(code.bytes.len())..code.bytes.len());
        for piece in pieces {
            let (offset, address) = (
                code.offset + piece.start as u64,
                code.address.wrapping_add(piece.start as u64),
            );
            if memchr::memmem::find(&code.bytes[piece.clone()], &MARKER).is_some() {
                Code {
                    offset,
                    address,
                    bytes: &code.bytes[piece],
                }
                .decode(&mut self.markers);
            }
        }
    }
}

impl Code<'_> {
    fn index_of(&self, address: u64) -> Option<usize> {
        Some(address.checked_sub(self.address)? as usize).filter(|&index| index < self.bytes.len())
    }

    fn decode(&self, markers: &mut Vec<Marker>) {
        let mut decoder = Decoder::new(64, self.bytes, DecoderOptions::NONE);
        let mut instruction = Instruction::default();
        // The latest instruction that a jump fits in, if a stub can run everything since.
        let mut jump_at = None;
        let mut is_roi = false;
        while decoder.can_decode() {
            let at = decoder.position();
            decoder.decode_out(&mut instruction);
            if self.bytes[at..decoder.position()] == MARKER {
                // The ROI's markers always trap, which puts them in order with every thread's events.
                let displaced = jump_at
                    .take()
                    .map(|jump| at - jump)
                    .filter(|&length| length <= MAX_DISPLACED && !is_roi);
                markers.push(Marker {
                    offset: self.offset + at as u64,
                    address: self.address.wrapping_add(at as u64),
                    displaced: displaced.unwrap_or(0),
                });
                is_roi = false;
            } else if instruction.flow_control() != FlowControl::Next
                || instruction.is_ip_rel_memory_operand()
            {
                jump_at = None;
            } else if instruction.len() >= JUMP_LENGTH {
                jump_at = Some(at);
            }
            if instruction.op0_kind() == OpKind::Register
                && matches!(instruction.op0_register(), Register::EAX | Register::RAX)
            {
                is_roi = instruction.mnemonic() == Mnemonic::Mov
                    && matches!(instruction.try_immediate(1), Ok(ROI_START | ROI_END));
            }
        }
    }
}

/// The executable sections, or the executable segments of a file that has lost its section table.
fn executable_code<'a>(elf: &Elf<'a>) -> Vec<Code<'a>> {
    let endian = elf.endian();
    let sections = elf
        .sections()
        .filter(|section| section.kind() == SectionKind::Text);
    let mut ranges: Vec<_> = sections
        .filter_map(|section| Some((section.address(), section.file_range()?)))
        .collect();
    if ranges.is_empty() {
        let segments = elf.elf_program_headers().iter();
        let executable = segments.filter(|segment| {
            segment.p_type(endian) == elf::PT_LOAD && segment.p_flags(endian).contains(elf::PF_X)
        });
        ranges.extend(
            executable.map(|segment| (segment.p_vaddr(endian), segment.file_range(endian))),
        );
    }
    let read = |(address, (offset, size))| {
        Some(Code {
            offset,
            address,
            bytes: elf.data().read_bytes_at(offset, size).ok()?,
        })
    };
    ranges.into_iter().filter_map(read).collect()
}

/// The symbols that lie in code, by address.
fn symbols(elf: &Elf, code: &[Code]) -> Vec<Symbol> {
    // Whole string tables, since the cache would make a system call for each name.
    let strings = |table: &object::read::elf::SymbolTable<'_, _, _>| {
        elf.section_by_index(table.string_section())
            .and_then(|section| section.data())
            .unwrap_or_default()
    };
    let tables = [
        (
            elf.dynamic_symbols(),
            strings(elf.elf_dynamic_symbol_table()),
        ),
        (elf.symbols(), strings(elf.elf_symbol_table())),
    ];
    let mut found = Vec::new();
    for (symbols, strings) in tables {
        for symbol in symbols.filter(|symbol| symbol.section_index().is_some()) {
            let is_data = symbol.kind() == SymbolKind::Data;
            if !matches!(symbol.kind(), SymbolKind::Tls | SymbolKind::Section)
                && code
                    .iter()
                    .any(|code| code.index_of(symbol.address()).is_some())
            {
                let rest = strings
                    .get(symbol.elf_symbol().st_name.get(elf.endian()) as usize..)
                    .unwrap_or_default();
                let name = rest[..memchr::memchr(0, rest).unwrap_or(0)].to_vec();
                found.push(Symbol {
                    address: symbol.address(),
                    size: symbol.size(),
                    name,
                    is_data,
                });
            }
        }
    }
    found.sort_by_key(|symbol| symbol.address);
    found
}

fn has_text_relocations(elf: &Elf) -> bool {
    let endian = elf.endian();
    let tables = elf
        .elf_program_headers()
        .iter()
        .filter_map(|segment| segment.dynamic(endian, elf.data()).ok()?);
    tables.flatten().any(|entry| match entry.d_tag(endian) {
        elf::DT_TEXTREL => true,
        elf::DT_FLAGS => entry.d_val(endian) & elf::DF_TEXTREL.0 != 0,
        _ => false,
    })
}
