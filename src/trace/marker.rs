//! The instructions that simulators act on: their bytes, what they say, and what they leave behind.

use super::system::Registers;
use crate::format::operations::{gem5, sniper};

/// Whose marker an event came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Simulator {
    /// Sniper, stock or PIMProf's.
    Sniper,
    /// zsim, DAMOV or MultiPIM.
    Zsim,
    /// gem5.
    Gem5,
    /// Intel SDE.
    Sde,
}

/// One run of one marker.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// Who would act on it.
    pub simulator: Simulator,
    /// Sniper's command, zsim's or gem5's operation, or SDE's tag.
    pub command: u64,
    /// Sniper's rbx and rcx, or gem5's work id and thread id.
    pub arguments: [u64; 2],
    /// Which marker it was: see [`Report::places`](super::Report::places).
    pub site: u32,
}

/// What the instruction at a marker is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Sniper,
    Zsim,
    Gem5(u8),
    Sde,
    /// The start of the function that maps gem5's range of addresses, which only gem5 has.
    Gem5Mapping,
    /// The empty function that a dynamic loader calls when its libraries change.
    LoaderHook,
}

/// Every instruction that is a marker.
pub const INSTRUCTIONS: [(&[u8], Form); 12] = {
    use gem5::{DUMP_STATS, RESET_STATS, WORK_BEGIN, WORK_END, instruction, load};
    [
        (&sniper::INSTRUCTION, Form::Sniper),
        (&[0x48, 0x87, 0xc9], Form::Zsim),
        (&[0x64, 0x67, 0x90], Form::Sde),
        (&instruction(RESET_STATS), Form::Gem5(RESET_STATS)),
        (&instruction(DUMP_STATS), Form::Gem5(DUMP_STATS)),
        (&instruction(WORK_BEGIN), Form::Gem5(WORK_BEGIN)),
        (&instruction(WORK_END), Form::Gem5(WORK_END)),
        (&load(RESET_STATS), Form::Gem5(RESET_STATS)),
        (&load(DUMP_STATS), Form::Gem5(DUMP_STATS)),
        (&load(WORK_BEGIN), Form::Gem5(WORK_BEGIN)),
        (&load(WORK_END), Form::Gem5(WORK_END)),
        (&gem5::MAPPING_NO_OP, Form::Gem5Mapping),
    ]
};

impl Form {
    /// Does to the registers what the simulator does, and returns what it was told. For a form that
    /// stands for a whole function, this does nothing.
    pub fn pass(self, registers: &mut Registers, site: u32) -> Option<Event> {
        let low_half = |register: u64| u64::from(register as u32);
        let (simulator, command, arguments) = match self {
            Self::Sniper => {
                let command = registers.rax;
                // Sniper's other commands return facts of the simulated machine. They keep their
                // native result, with which the program is known to work.
                if matches!(
                    command,
                    sniper::ROI_START | sniper::ROI_END | sniper::MARKER
                ) || command > sniper::LAST_STOCK_COMMAND
                {
                    registers.rax = 0;
                }
                (Simulator::Sniper, command, [registers.rbx, registers.rcx])
            }
            Self::Zsim => (Simulator::Zsim, low_half(registers.rcx), [0; 2]),
            Self::Sde => (Simulator::Sde, low_half(registers.rbx), [0; 2]),
            Self::Gem5(operation) => {
                registers.rax = 0;
                let arguments = [registers.rdi, registers.rsi].map(low_half);
                (Simulator::Gem5, operation.into(), arguments)
            }
            Self::Gem5Mapping | Self::LoaderHook => return None,
        };
        Some(Event {
            simulator,
            command,
            arguments,
            site,
        })
    }
}

/// One marker of a file.
#[derive(Clone)]
pub struct FoundMarker {
    pub form: Form,
    /// Its offset in the file.
    pub offset: u64,
    /// Its address, as a disassembler shows it.
    pub address: u64,
    /// The length of the instructions just before it that move into its stub, to make room for a
    /// jump. If there are any, the jump fits in the first of them.
    pub displaced: usize,
    /// Those bytes and its own, as the file has them.
    pub bytes: Box<[u8]>,
}

impl FoundMarker {
    pub fn length(&self) -> usize {
        self.bytes.len() - self.displaced
    }

    /// The offset of the first of its [`bytes`](Self::bytes).
    pub fn first_offset(&self) -> u64 {
        self.offset - self.displaced as u64
    }
}
