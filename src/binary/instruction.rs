//! One machine instruction of a marked function.

use crate::format::elf::Mark;

/// The notes of a body, each with the index of the instruction at its address.
pub(super) type Notes = Vec<(usize, Mark)>;

/// Who put an instruction there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is part of the program.
    Program,
    /// It only aligns what follows, and never runs.
    Padding,
    /// pimcc added it.
    Marker,
}

/// One machine instruction. The binary knows its address and its line.
#[derive(Clone, Copy)]
pub struct MachineInstruction {
    /// Who put it there.
    pub role: Role,
    /// Its region's index. There is none only in code that has no region markers.
    pub region: Option<usize>,
    pub(super) image: usize,
    pub(super) decoded: iced_x86::Instruction,
    /// The index of the instruction of the same function that it jumps to.
    pub(super) jumps_to: Option<usize>,
}

impl MachineInstruction {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.decoded.len() as u64
    }

    /// Whether it lies right behind `other`.
    pub fn follows(&self, other: &Self) -> bool {
        self.image == other.image && self.decoded.ip() == other.decoded.next_ip()
    }
}
