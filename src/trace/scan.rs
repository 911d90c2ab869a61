//! Finding the markers of an ELF file, from its machine code alone.

use std::fs::File;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{
    Architecture, Endianness, Object, ObjectSection, ReadCache, ReadRef, SectionKind, SymbolKind,
    elf,
};

use super::marker::{Form, FoundMarker, INSTRUCTIONS};
use super::stub::{JUMP_LENGTH, MAX_DISPLACED};
use crate::format::elf::{defined_symbols, function_lengths};

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<&'a File>>;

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
    pub markers: Vec<FoundMarker>,
    /// Whether the loader may yet rewrite the code, so that no instruction can be copied.
    pub has_text_relocations: bool,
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
        let code = executable_code(&elf);
        let mut found = Self {
            markers: Vec::new(),
            has_text_relocations: has_text_relocations(&elf),
            symbols: symbols_in(&elf, &code),
        };
        let hook = (found.symbols.iter()).find(|symbol| symbol.name == b"_dl_debug_state");
        let hook =
            hook.and_then(|hook| code.iter().find_map(|code| code.loader_hook(hook.address)));
        found.markers.extend(hook);
        for code in &code {
            found.scan_code(code, &elf);
        }
        found.markers.sort_by_key(|marker| marker.offset);
        found.markers.dedup_by_key(|marker| marker.offset);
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

    /// Decodes afresh from each symbol and unwind entry, so that data or padding cannot put the decoder
    /// out of step with the next function.
    fn scan_code(&mut self, code: &Code, elf: &Elf) {
        let mut candidates: Vec<usize> = (INSTRUCTIONS.iter())
            .flat_map(|(bytes, _)| memchr::memmem::find_iter(code.bytes, bytes))
            .collect();
        if candidates.is_empty() {
            return;
        }
        candidates.sort_unstable();
        let symbols =
            (self.symbols.iter()).map(|it| (it.address, if it.is_data { it.size } else { 0 }));
        let functions = function_lengths(elf).unwrap_or_default().into_keys();
        let mut starts: Vec<_> = (symbols.chain(functions.map(|address| (address, 0))))
            .filter_map(|(address, data_bytes)| {
                Some((code.index_of(address)?, data_bytes as usize))
            })
            .collect();
        starts.sort_unstable();
        let mut start = 0;
        let mut pieces = Vec::new();
        for (at, data_bytes) in starts {
            if at > start {
                pieces.push(start..at);
            }
            start = start.max(at.saturating_add(data_bytes));
        }
        pieces.push(start.min(code.bytes.len())..code.bytes.len());
        for piece in pieces {
            let next = candidates.partition_point(|&at| at < piece.start);
            if candidates.get(next).is_some_and(|&at| at < piece.end) {
                let piece = Code {
                    offset: code.offset + piece.start as u64,
                    address: code.address.wrapping_add(piece.start as u64),
                    bytes: &code.bytes[piece],
                };
                self.markers
                    .extend(piece.markers(!self.has_text_relocations));
            }
        }
    }
}

impl Code<'_> {
    fn index_of(&self, address: u64) -> Option<usize> {
        Some(address.checked_sub(self.address)? as usize).filter(|&index| index < self.bytes.len())
    }

    fn marker(&self, form: Form, at: usize, length: usize, displaced: usize) -> FoundMarker {
        FoundMarker {
            form,
            offset: self.offset + at as u64,
            address: self.address.wrapping_add(at as u64),
            displaced,
            bytes: self.bytes[at - displaced..at + length].into(),
        }
    }

    /// The empty function at `address`, with the padding after it if that makes room for a jump.
    fn loader_hook(&self, address: u64) -> Option<FoundMarker> {
        let at = self.index_of(address)?;
        let instructions = Decoder::new(64, &self.bytes[at..], DecoderOptions::NONE).into_iter();
        let mut has_returned = false;
        let idle = instructions.take_while(|instruction| match instruction.mnemonic() {
            Mnemonic::Ret => !std::mem::replace(&mut has_returned, true),
            Mnemonic::Endbr64 => !has_returned,
            other => matches!(other, Mnemonic::Nop | Mnemonic::Int3),
        });
        let room: usize = idle.map(|instruction| instruction.len()).sum();
        let length = if room >= JUMP_LENGTH { JUMP_LENGTH } else { 1 };
        Some(self.marker(Form::LoaderHook, at, length, 0))
    }

    fn markers(&self, may_displace: bool) -> impl Iterator<Item = FoundMarker> {
        let mut decoder = Decoder::new(64, self.bytes, DecoderOptions::NONE);
        let mut instruction = Instruction::default();
        let (mut found, mut branch_targets) = (Vec::new(), Vec::new());
        // The latest instruction that a jump fits in, if it and all after it can move into a stub.
        let mut jump_at = None;
        while decoder.can_decode() {
            let at = decoder.position();
            let is_here = |(bytes, _): &&(&[u8], Form)| {
                self.bytes[at] == bytes[0] && self.bytes[at..].starts_with(bytes)
            };
            if let Some(&(bytes, form)) = INSTRUCTIONS.iter().find(is_here) {
                found.push((form, at, bytes.len(), jump_at.take()));
                // The decoder does not know gem5's instructions. This position is within its bytes.
                _ = decoder.set_position(at + bytes.len());
                continue;
            }
            decoder.set_ip(at as u64);
            decoder.decode_out(&mut instruction);
            if instruction.flow_control() != FlowControl::Next {
                branch_targets.push(instruction.near_branch_target() as usize);
                jump_at = None;
            } else if instruction.is_ip_rel_memory_operand() {
                jump_at = None;
            } else if instruction.len() >= JUMP_LENGTH {
                jump_at = Some(at);
            }
        }
        branch_targets.sort_unstable();
        found.into_iter().map(move |(form, at, length, jump_at)| {
            let is_only_way_in = |&jump: &usize| {
                let next = branch_targets.partition_point(|&target| target <= jump);
                branch_targets.get(next).is_none_or(|&target| target > at)
            };
            let displaced =
                (jump_at.filter(is_only_way_in).map(|jump| at - jump)).filter(|&displaced| {
                    may_displace && length < JUMP_LENGTH && displaced <= MAX_DISPLACED
                });
            self.marker(form, at, length, displaced.unwrap_or(0))
        })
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
fn symbols_in(elf: &Elf, code: &[Code]) -> Vec<Symbol> {
    (defined_symbols(elf).into_iter())
        .filter(|symbol| {
            code.iter()
                .any(|code| code.index_of(symbol.address).is_some())
        })
        .map(|symbol| Symbol {
            address: symbol.address,
            size: symbol.size,
            name: symbol.name.to_vec(),
            is_data: symbol.kind == SymbolKind::Data,
        })
        .collect()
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
