//! What the supervisor has added to one process's memory.

use std::fs;
use std::io;

use anyhow::{Context, Result};
use libc::{PROT_READ, PROT_WRITE};

use super::buffers::{self, Buffers};
use super::images::Images;
use super::mapping::Mapping;
use super::planted::{Planted, PlantedMarker};
use super::remote::{PAGE, Remote, SYSCALL_INSTRUCTION};
use super::stub::Stub;

const CODE_SEGMENT_64_BIT: u64 = 0x33;

/// One process's memory.
#[derive(Default)]
pub struct AddressSpace {
    /// The address of a `syscall` instruction, through which the supervisor makes system calls in
    /// the process. Without one it cannot map stubs, and plants only traps.
    gate: Option<u64>,
    /// Where the threads' buffers are mapped. Without them, every stub stops its thread.
    pub buffers: Option<u64>,
    /// How many updates there have been.
    pub generation: u64,
    /// Each mapping, with the generation that planted it.
    planted: Vec<(Planted, u64)>,
}

impl AddressSpace {
    /// Prepares a program that has yet to run its first instruction.
    pub fn new(
        remote: &mut Remote,
        images: &mut Images,
        buffers: Option<&Buffers>,
    ) -> Result<Self> {
        let mut space = Self::default();
        if remote.tid.registers()?.cs == CODE_SEGMENT_64_BIT {
            space.gate = add_gate(remote)?;
            if let (Some(gate), Some(buffers)) = (space.gate, buffers) {
                space.buffers = map_buffers(remote, gate, buffers)?;
            }
            space.update(remote, images)?;
        }
        Ok(space)
    }

    /// The memory of a child, forked by a thread that has run since `generation`. What was planted
    /// later may be in the copy wholly, partly or not at all, so the child's update plants it anew.
    pub fn forked(&self, generation: u64) -> Self {
        let is_older = |(_, planted_in): &&(Planted, u64)| *planted_in <= generation;
        Self {
            planted: self.planted.iter().filter(is_older).cloned().collect(),
            ..*self
        }
    }

    /// Plants the code that was mapped since the last call, and forgets the code that is gone.
    pub fn update(&mut self, remote: &mut Remote, images: &mut Images) -> Result<()> {
        self.generation += 1;
        let mut mappings = Mapping::all(remote.tid)?;
        let is_gone = |(planted, _): &mut (Planted, u64)| {
            !(mappings.iter()).any(|mapping| mapping.continues(&planted.mapping))
        };
        for (gone, _) in self.planted.extract_if(.., is_gone) {
            for (range, gate) in gone.stub_ranges().zip(self.gate.iter().cycle()) {
                remote.syscall(
                    *gate,
                    libc::SYS_munmap,
                    &[range.start, range.end - range.start],
                )?;
            }
        }
        mappings.retain(|mapping| {
            mapping.is_private_code
                && mapping.inode != 0
                && !(self.planted.iter()).any(|(planted, _)| mapping.continues(&planted.mapping))
        });
        for mapping in mappings {
            let Some(image) = images.load(remote.tid, &mapping) else {
                continue;
            };
            let path = mapping.path.clone();
            match Planted::new(remote, mapping, image, self.gate, self.buffers.is_some())
                .with_context(|| format!("cannot plant traps in {}", path.display()))?
            {
                Some(planted) => self.planted.push((planted, self.generation)),
                None => _ = images.unreadable.insert(path),
            }
        }
        Ok(())
    }

    pub fn marker_at(&self, address: u64) -> Option<PlantedMarker<'_>> {
        (self.planted.iter())
            .find(|(planted, _)| planted.mapping.range.contains(&address))
            .and_then(|(planted, _)| planted.marker_at(address))
    }

    /// The stub that holds an address.
    pub fn stub_at(&self, address: u64) -> Option<Stub<'_>> {
        (self.planted.iter()).find_map(|(planted, _)| planted.stub_at(address))
    }
}

fn add_gate(remote: &mut Remote) -> io::Result<Option<u64>> {
    // There is no other thread yet, so the first instruction can be borrowed.
    let entry = remote.tid.registers()?.rip;
    let mut borrowed = [0; SYSCALL_INSTRUCTION.len()];
    remote.read(entry, &mut borrowed)?;
    remote.write(entry, &SYSCALL_INSTRUCTION)?;
    let gate = remote.map_code(entry, None, PAGE)?;
    remote.write(entry, &borrowed)?;
    if let Some(gate) = gate {
        remote.write(gate, &SYSCALL_INSTRUCTION)?;
    }
    Ok(gate)
}

/// `None` where the process may not map the buffers, or has a memory limit that they would eat into.
fn map_buffers(remote: &mut Remote, gate: u64, buffers: &Buffers) -> io::Result<Option<u64>> {
    let limits = fs::read_to_string(format!("/proc/{}/limits", remote.tid.0))?;
    let limit = (limits.lines()).find_map(|line| line.strip_prefix("Max address space"));
    if !limit.is_some_and(|limit| limit.trim_start().starts_with("unlimited")) {
        return Ok(None);
    }
    let path = gate + SYSCALL_INSTRUCTION.len() as u64;
    remote.write(path, buffers.path().as_bytes())?;
    let Some(file) = remote.syscall(gate, libc::SYS_open, &[path, libc::O_RDWR as u64])? else {
        return Ok(None);
    };
    let (length, access) = (buffers::TOTAL_BYTES, (PROT_READ | PROT_WRITE) as u64);
    let arguments = [0, length, access, libc::MAP_SHARED as u64, file];
    let mapped = remote.syscall(gate, libc::SYS_mmap, &arguments)?;
    remote.syscall(gate, libc::SYS_close, &[file])?;
    if let Some(address) = mapped {
        let arguments = [address, length, libc::MADV_DONTDUMP as u64];
        remote.syscall(gate, libc::SYS_madvise, &arguments)?;
    }
    Ok(mapped)
}
