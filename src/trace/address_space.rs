//! The traps and stubs planted in one process's memory.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use libc::{MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};

use super::buffers::{self, Buffers};
use super::images::{Image, Images};
use super::mapping::Mapping;
use super::markers::{MARKER, Marker};
use super::remote::{Remote, SYSCALL_INSTRUCTION};
use super::stub::{STUB_LENGTH, Stub, TRAP};

const PAGE: u64 = 4096;
/// Half of what a jump spans, which leaves the other half for the size of the code and its stubs.
const REACH: u64 = 1 << 30;
const LOWEST_ADDRESS: u64 = 1 << 16;
const CODE_SEGMENT_64_BIT: u64 = 0x33;

/// A mapping whose markers have been planted.
#[derive(Clone)]
struct Planted {
    mapping: Mapping,
    image: Rc<Image>,
    /// The image's markers that lie in the mapping.
    markers: Range<usize>,
    /// Room for one stub for each of them.
    stubs: Option<Range<u64>>,
}

impl Planted {
    fn markers(&self) -> &[Marker] {
        &self.image.file.markers[self.markers.clone()]
    }

    fn address_of(&self, offset: u64) -> u64 {
        self.mapping.bias().wrapping_add(offset)
    }

    fn site(&self, index: usize) -> u32 {
        self.image.first_site + (self.markers.start + index) as u32
    }

    fn stub(&self, index: usize) -> Option<Stub> {
        let marker = self.markers().get(index)?;
        let fits =
            marker.displaced > 0 && marker.offset - marker.displaced as u64 >= self.mapping.offset;
        let address = self.stubs.as_ref().filter(|_| fits)?.start + (index * STUB_LENGTH) as u64;
        Some(Stub {
            address,
            marker: self.address_of(marker.offset),
            displaced: marker.displaced,
        })
    }

    fn loader_hook(&self) -> Option<u64> {
        Some(self.address_of(self.image.file.loader_hook?))
            .filter(|hook| self.mapping.range.contains(hook))
    }

    fn write_to(&self, remote: &Remote) -> Result<()> {
        if let Some(hook) = self.loader_hook() {
            remote.write(hook, &[TRAP])?;
        }
        let [Some(first), Some(last)] = [self.markers().first(), self.markers().last()] else {
            return Ok(());
        };
        let start = (first.offset - first.displaced as u64).max(self.mapping.offset);
        let mut code = vec![0; (last.offset - start) as usize + MARKER.len()];
        remote.read(self.address_of(start), &mut code)?;
        let mut stubs = vec![
            TRAP;
            self.stubs
                .as_ref()
                .map_or(0, |_| self.markers.len() * STUB_LENGTH)
        ];
        for (index, marker) in self.markers().iter().enumerate() {
            let at = (marker.offset - start) as usize;
            ensure!(
                code[at..].starts_with(&MARKER),
                "the code in memory differs from the file"
            );
            code[at] = TRAP;
            if let Some(stub) = self.stub(index) {
                stub.install(
                    self.site(index),
                    &mut code[at - stub.displaced..at],
                    &mut stubs[index * STUB_LENGTH..],
                );
            }
        }
        if let Some(area) = &self.stubs {
            remote.write(area.start, &stubs)?;
        }
        Ok(remote.write(self.address_of(start), &code)?)
    }
}

/// What a planted trap stands for.
pub enum Trap {
    /// The marker with this site number.
    Marker(u32),
    /// The dynamic loader has loaded or unloaded something.
    LoaderHook,
}

/// What a process needs for stubs.
#[derive(Clone, Copy)]
struct Annex {
    /// The address of a `syscall` instruction.
    gate: u64,
    /// The address of the threads' buffers.
    buffers: u64,
}

/// One process's memory. A fork clones it.
#[derive(Clone, Default)]
pub struct AddressSpace {
    annex: Option<Annex>,
    planted: Vec<Planted>,
}

impl AddressSpace {
    /// Prepares a program that has yet to run its first instruction. Without `buffers`, every marker traps.
    pub fn new(
        remote: &mut Remote,
        images: &mut Images,
        buffers: Option<&Buffers>,
    ) -> Result<Self> {
        let mut space = Self::default();
        if remote.tid.registers()?.cs == CODE_SEGMENT_64_BIT {
            if let Some(buffers) = buffers {
                space.annex = add_annex(remote, buffers)?;
            }
            space.update(remote, images)?;
        }
        Ok(space)
    }

    /// Where the threads' buffers are mapped.
    pub fn buffers_address(&self) -> Option<u64> {
        self.annex.map(|annex| annex.buffers)
    }

    /// Plants the code that was mapped since the last call, and forgets the code that is gone.
    pub fn update(&mut self, remote: &mut Remote, images: &mut Images) -> Result<()> {
        let mut mappings = Mapping::all(remote.tid)?;
        let is_gone = |planted: &mut Planted| {
            !mappings
                .iter()
                .any(|mapping| mapping.continues(&planted.mapping))
        };
        for gone in self.planted.extract_if(.., is_gone) {
            if let (Some(annex), Some(stubs)) = (self.annex, gone.stubs) {
                remote.syscall(
                    annex.gate,
                    libc::SYS_munmap,
                    &[stubs.start, stubs.end - stubs.start],
                )?;
            }
        }
        mappings.retain(|mapping| {
            mapping.is_private_code
                && mapping.inode != 0
                && !self
                    .planted
                    .iter()
                    .any(|planted| mapping.continues(&planted.mapping))
        });
        for mapping in mappings {
            let Some(image) = images.load(remote.tid, &mapping) else {
                continue;
            };
            let end = mapping.offset + (mapping.range.end - mapping.range.start);
            let first = image
                .file
                .markers
                .partition_point(|marker| marker.offset < mapping.offset);
            let markers = first
                ..image
                    .file
                    .markers
                    .partition_point(|marker| marker.offset + MARKER.len() as u64 <= end);
            let stubs = self.map_stubs(remote, &mapping.range, markers.len())?;
            let planted = Planted {
                mapping,
                image,
                markers,
                stubs,
            };
            planted.write_to(remote).with_context(|| {
                format!("cannot plant traps in {}", planted.mapping.path.display())
            })?;
            self.planted.push(planted);
        }
        Ok(())
    }

    /// The trap planted at an address.
    pub fn trap_at(&self, address: u64) -> Option<Trap> {
        let planted = self
            .planted
            .iter()
            .find(|planted| planted.mapping.range.contains(&address))?;
        if planted.loader_hook() == Some(address) {
            return Some(Trap::LoaderHook);
        }
        let index = planted
            .markers()
            .binary_search_by_key(&address, |marker| planted.address_of(marker.offset));
        Some(Trap::Marker(planted.site(index.ok()?)))
    }

    /// The stub that holds an address.
    pub fn stub_at(&self, address: u64) -> Option<Stub> {
        self.planted.iter().find_map(|planted| {
            let stubs = planted
                .stubs
                .as_ref()
                .filter(|stubs| stubs.contains(&address))?;
            planted.stub((address - stubs.start) as usize / STUB_LENGTH)
        })
    }

    /// Maps room for stubs within a jump of `code`: just below it, or else far above, clear of the heap.
    fn map_stubs(
        &self,
        remote: &mut Remote,
        code: &Range<u64>,
        count: usize,
    ) -> io::Result<Option<Range<u64>>> {
        let size = ((count * STUB_LENGTH) as u64).next_multiple_of(PAGE);
        let Some(annex) = self
            .annex
            .filter(|_| size > 0 && code.end - code.start < REACH)
        else {
            return Ok(None);
        };
        let mut taken_to = LOWEST_ADDRESS.max(code.start.saturating_sub(REACH));
        let (mut below, mut above) = (None, None);
        for Mapping { range, .. } in Mapping::all(remote.tid)? {
            let end = range.start.min(code.start + REACH);
            if end >= taken_to.saturating_add(size) {
                *(if end <= code.start {
                    &mut below
                } else {
                    &mut above
                }) = Some(end - size);
            }
            taken_to = taken_to.max(range.end);
        }
        let Some(start) = below.or(above) else {
            return Ok(None);
        };
        let mapped = map_code(remote, annex.gate, start, size)?;
        Ok(mapped
            .filter(|&address| address == start)
            .map(|_| start..start + size))
    }
}

/// Maps memory for code at `address`, or anywhere if that is 0.
fn map_code(remote: &mut Remote, gate: u64, address: u64, size: u64) -> io::Result<Option<u64>> {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | if address == 0 { 0 } else { MAP_FIXED_NOREPLACE };
    remote.syscall(
        gate,
        libc::SYS_mmap,
        &[
            address,
            size,
            (PROT_READ | PROT_EXEC) as u64,
            flags as u64,
            u64::MAX,
        ],
    )
}

/// `None` where the process may not map the buffers, as under a memory limit.
fn add_annex(remote: &mut Remote, buffers: &Buffers) -> io::Result<Option<Annex>> {
    // There is no other thread yet, so the first instruction can be borrowed.
    let entry = remote.tid.registers()?.rip;
    let mut borrowed = [0; SYSCALL_INSTRUCTION.len()];
    remote.read(entry, &mut borrowed)?;
    remote.write(entry, &SYSCALL_INSTRUCTION)?;
    let gate = map_code(remote, entry, 0, PAGE)?;
    remote.write(entry, &borrowed)?;
    let Some(gate) = gate else { return Ok(None) };

    remote.write(
        gate,
        &[&SYSCALL_INSTRUCTION, buffers.path().as_bytes()].concat(),
    )?;
    let path = gate + SYSCALL_INSTRUCTION.len() as u64;
    let Some(file) = remote.syscall(gate, libc::SYS_open, &[path, libc::O_RDWR as u64])? else {
        return Ok(None);
    };
    let arguments = [
        0,
        buffers::TOTAL_BYTES,
        (PROT_READ | PROT_WRITE) as u64,
        libc::MAP_SHARED as u64,
        file,
    ];
    let mapped = remote.syscall(gate, libc::SYS_mmap, &arguments)?;
    remote.syscall(gate, libc::SYS_close, &[file])?;
    let Some(buffers) = mapped else {
        return Ok(None);
    };
    remote.syscall(
        gate,
        libc::SYS_madvise,
        &[buffers, buffers::TOTAL_BYTES, libc::MADV_DONTDUMP as u64],
    )?;
    Ok(Some(Annex { gate, buffers }))
}
