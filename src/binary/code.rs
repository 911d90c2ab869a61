//! A function's instructions, each with its role and its region.

use iced_x86::{Decoder, DecoderOptions};

use super::function::Function;
use super::image::Image;
use super::unwind::{Body, Mark};
use super::{flow, markers};

/// gem5's operations are this and two more bytes. No processor knows them.
const GEM5_PREFIX: &[u8] = &[0x0f, 0x04];

/// Whose an instruction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The program's.
    Program,
    /// The program's, but only there to align what follows: it never runs.
    Padding,
    /// pimcc's.
    Marker,
}

/// One machine instruction. [`Binary`](super::Binary) knows its address and its line.
#[derive(Clone, Copy)]
pub struct Instruction {
    /// Whose it is.
    pub role: Role,
    /// Its region's index. There is none only in code that has no region markers.
    pub region: Option<usize>,
    pub(super) image: usize,
    pub(super) decoded: iced_x86::Instruction,
    /// The index of the instruction of the same function that it jumps to.
    pub(super) jumps_to: Option<usize>,
}

impl Instruction {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.decoded.len() as u64
    }

    /// Whether it lies right behind `other`.
    pub fn follows(&self, other: &Self) -> bool {
        self.image == other.image && self.decoded.ip() == other.decoded.next_ip()
    }
}

/// All the machine code of one function.
pub struct Code {
    /// Every instruction of every copy of the function, in the file's order.
    pub instructions: Vec<Instruction>,
    /// For each region, how many start markers it has: the back end may copy a block.
    copies: Vec<u32>,
}

/// The notes of a body, each with the index of the instruction at its address.
pub(super) type Notes = Vec<(usize, Mark)>;

impl Code {
    pub(super) fn new(images: &[Image], function: &Function) -> Self {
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
            markers::recognise(own, &notes, function, &images[body.image].symbols);
            bodies.push((start..instructions.len(), notes));
        }
        link_jumps(&mut instructions, images);
        let copies = flow::assign_regions(&mut instructions, &bodies, function);
        markers::recognise_hoisted(&mut instructions, function);
        Self {
            instructions,
            copies,
        }
    }

    /// The instructions of each region, markers included, and last those of no region.
    pub fn by_region(&self) -> Vec<Vec<&Instruction>> {
        let mut groups = vec![Vec::new(); self.copies.len() + 1];
        for run in self.instructions.chunk_by(|a, b| a.region == b.region) {
            groups[run[0].region.unwrap_or(self.copies.len())].extend(run);
        }
        groups
    }

    /// For each region, how many instructions of the program it has.
    pub fn sizes(&self) -> Vec<usize> {
        self.count(|role| role != Role::Marker)
    }

    /// For each block, about how many instructions of the program run each time that it does.
    pub fn path_lengths(&self) -> Vec<f64> {
        let lengths = self.count(|role| role == Role::Program).into_iter();
        (lengths.zip(&self.copies))
            .map(|(length, &copies)| length as f64 / f64::from(copies.max(1)))
            .collect()
    }

    fn count(&self, counts: impl Fn(Role) -> bool) -> Vec<usize> {
        let mut totals = vec![0; self.copies.len()];
        let counted = self.instructions.iter().filter(|it| counts(it.role));
        for region in counted.filter_map(|it| it.region) {
            totals[region] += 1;
        }
        totals
    }
}

fn decode(body: &Body, instructions: &mut Vec<Instruction>) {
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
        instructions.push(Instruction {
            role: Role::Program,
            region: None,
            image: body.image,
            decoded,
            jumps_to: None,
        });
    }
}

fn link_jumps(instructions: &mut [Instruction], images: &[Image]) {
    for index in 0..instructions.len() {
        let Instruction { image, decoded, .. } = &instructions[index];
        if let Some(target) = images[*image].symbols.branch_target(decoded)
            && !decoded.is_call_near()
        {
            let found = instructions
                .binary_search_by_key(&(*image, target), |it| (it.image, it.decoded.ip()));
            instructions[index].jumps_to = found.ok();
        }
    }
}
