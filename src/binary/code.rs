//! A function's instructions, each with its role and its region.

use iced_x86::{Decoder, DecoderOptions};

use super::function::BinaryFunction;
use super::instruction::{MachineInstruction, Notes, Role};
use super::symbols::Symbols;
use super::{flow, markers, ways};
use crate::format::elf::MarkedBody;

/// gem5's operations are this and two more bytes. No processor knows them.
const GEM5_PREFIX: &[u8] = &[0x0f, 0x04];

/// All the machine code of one function.
pub struct Code {
    /// Every instruction of every copy of the function, in the file's order.
    pub instructions: Vec<MachineInstruction>,
    /// For each region, the instruction at which each of its copies starts: the back end may copy a block.
    copies: Vec<Vec<usize>>,
}

impl Code {
    pub(super) fn new(symbols: &[Symbols], function: &BinaryFunction) -> Self {
        let mut instructions = Vec::new();
        let mut bodies = Vec::new();
        for body in &function.bodies {
            let start = instructions.len();
            decode(body, &mut instructions);
            let own = &mut instructions[start..];
            let mut at = 0;
            let notes = body.marks.iter().map(|&(address, mark)| {
                at += own[at..]
                    .iter()
                    .take_while(|it| it.decoded.ip() < address)
                    .count();
                (at, mark)
            });
            let notes: Notes = notes.collect();
            markers::recognise(own, &notes, function, &symbols[body.image]);
            bodies.push((start..instructions.len(), notes));
        }
        link_jumps(&mut instructions, symbols);
        let copies = flow::assign_regions(&mut instructions, &bodies, function);
        markers::recognise_hoisted(&mut instructions, function);
        Self {
            instructions,
            copies,
        }
    }

    /// The instructions of each region, markers included, and last those of no region.
    pub fn by_region(&self) -> Vec<Vec<&MachineInstruction>> {
        let mut groups = vec![Vec::new(); self.copies.len() + 1];
        for run in self.instructions.chunk_by(|a, b| a.region == b.region) {
            groups[run[0].region.unwrap_or(self.copies.len())].extend(run);
        }
        groups
    }

    /// For each region, how many instructions of the program it has.
    pub fn sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.copies.len()];
        let counted = self
            .instructions
            .iter()
            .filter(|it| it.role != Role::Marker);
        counted
            .filter_map(|it| it.region)
            .for_each(|region| sizes[region] += 1);
        sizes
    }

    /// For each block, about how many instructions of the program run each time that it does.
    pub fn path_lengths(&self) -> Vec<f64> {
        ways::mean_lengths(&self.instructions, &self.copies)
    }

    /// How many instructions one of Sniper's markers takes on average, if the code has any.
    pub(super) fn marker_length(&self) -> Option<f64> {
        let own = || {
            self.instructions
                .iter()
                .filter(|it| it.role == Role::Marker)
        };
        let markers = own().filter(|it| markers::is_magic(it)).count();
        (markers > 0).then(|| own().count() as f64 / markers as f64)
    }

    /// How many times the back end has laid out `region`.
    pub(super) fn copies(&self, region: usize) -> u32 {
        self.copies[region].len().max(1) as u32
    }
}

fn decode(body: &MarkedBody, instructions: &mut Vec<MachineInstruction>) {
    let mut decoder = Decoder::with_ip(64, body.bytes, body.address, DecoderOptions::NONE);
    instructions.reserve(body.bytes.len() / 4);
    while decoder.can_decode() {
        let start = decoder.position();
        let mut decoded = decoder.decode();
        if decoded.is_invalid() {
            let is_gem5 = body.bytes[start..].starts_with(GEM5_PREFIX);
            let end = (start + if is_gem5 { 4 } else { 1 }).min(body.bytes.len());
            decoded.set_len(end - start);
            decoded.set_next_ip(body.address + end as u64);
            decoder.set_ip(decoded.next_ip());
            // The position is within the bytes.
            _ = decoder.set_position(end);
        }
        instructions.push(MachineInstruction {
            role: Role::Program,
            region: None,
            image: body.image,
            decoded,
            jumps_to: None,
        });
    }
}

fn link_jumps(instructions: &mut [MachineInstruction], symbols: &[Symbols]) {
    for index in 0..instructions.len() {
        let MachineInstruction { image, decoded, .. } = &instructions[index];
        if let Some(target) = symbols[*image].branch_target(decoded)
            && !decoded.is_call_near()
        {
            let found = instructions
                .binary_search_by_key(&(*image, target), |it| (it.image, it.decoded.ip()));
            instructions[index].jumps_to = found.ok();
        }
    }
}
