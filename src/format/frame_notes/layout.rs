//! The bytes of frame notes, and their one reader. The run-time support shares this file, so it
//! needs only `core`.

use super::call_frame::{ByteReader, Instructions, OFFSET, RESTORE, VAL_EXPRESSION};

/// The DWARF number of r11.
pub const REGISTER: u8 = 11;

pub const VERSION: u64 = 2;

pub const OP_LIT0: u8 = 0x30;
pub const OP_PLUS_UCONST: u8 = 0x23;
/// Version 1 wrote larger constants with these two, which Valgrind cannot read.
const OP_CONST8U: u8 = 0x0e;
const OP_CONSTU: u8 = 0x10;

pub const TAG_FUNCTION: u64 = 1;
const TAG_OPEN_VERSION_1: u64 = 2;
pub const TAG_MARKER_CODE: u64 = 3;
pub const TAG_OPEN: u64 = 4;
pub const TAG_SETTLED: u64 = 5;
pub const TAG_FORKING: u64 = 6;

pub const WHOLE_FUNCTION: u64 = 1;
pub const IS_MAIN: u64 = 2;
pub const IS_ROI: u64 = 4;
pub const OFFLOADED: u64 = 8;
pub const ON_PIM: u64 = 16;

/// How the run-time support ends the regions of a frame that is dropped. From 3 on, it calls
/// `__pimcc1_event_N`, which the kind of marker defines; `runtime/events.rs` has the contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// It emits nothing, as the markers need no balance.
    Silent = 0,
    /// With the markers of PIMProf's Sniper.
    Sniper = 1,
    /// With calls to the user's hooks.
    Hooks = 2,
    /// With stock Sniper's command 4.
    StockSniper = 3,
    /// With zsim's offload operations.
    Zsim = 4,
    /// With gem5's work items.
    Gem5 = 5,
    /// With a record in the stream of memory accesses.
    Memory = 6,
}

impl Protocol {
    /// The protocol that a note names by this number.
    pub fn from_number(number: u64) -> Option<Self> {
        use Protocol::*;
        let all = [Silent, Sniper, Hooks, StockSniper, Zsim, Gem5, Memory];
        all.get(number as usize).copied()
    }
}

/// A note as it is stored.
#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Function {
        version: u64,
        protocol: u64,
        id: u64,
        /// The whole note, which ends with the id.
        bytes: &'a [u8],
    },
    Open(OpenList<'a>),
    MarkerCode,
    /// The frame is a wrapper from `runtime/jumps/`, which has already ended its callers' regions.
    Settled,
    /// The frame is a wrapper of `fork`, which will start its callers' regions in the child.
    Forking,
    Damaged,
}

/// Something that is open, as it is stored.
#[derive(Clone, Copy, Default)]
pub struct Fields {
    pub flags: u64,
    pub block: u64,
    pub offload_id: u64,
}

/// What a frame holds open, outermost first.
#[derive(Clone, Copy)]
pub struct OpenList<'a> {
    /// The block of a note in the short form, `offset r11, N`.
    only_block: Option<u64>,
    constants: ByteReader<'a>,
}

impl OpenList<'_> {
    pub const EMPTY: Self = Self {
        only_block: None,
        constants: ByteReader(&[]),
    };
}

impl Iterator for OpenList<'_> {
    type Item = Fields;

    #[inline(never)]
    fn next(&mut self) -> Option<Fields> {
        let mut fields = Fields::default();
        if let Some(block) = self.only_block.take() {
            return Some(Fields { block, ..fields });
        }
        fields.flags = constant(&mut self.constants)?;
        fields.block = constant(&mut self.constants)?;
        if fields.flags & OFFLOADED != 0 {
            fields.offload_id = constant(&mut self.constants)?;
        }
        Some(fields)
    }
}

/// The notes among an entry's instructions, each with its distance from the start of the code.
pub fn notes(instructions: &[u8]) -> impl Iterator<Item = (u64, Stored<'_>)> {
    let mut pending = Stored::Open(OpenList::EMPTY);
    Instructions::new(instructions).filter_map(move |instruction| {
        let before = core::mem::replace(&mut pending, Stored::Open(OpenList::EMPTY));
        match (instruction.first == u64::from(REGISTER), instruction.opcode) {
            (true, RESTORE) => return Some((instruction.distance, before)),
            (true, OFFSET) => {
                pending = Stored::Open(OpenList {
                    only_block: Some(instruction.second),
                    ..OpenList::EMPTY
                });
            }
            (true, VAL_EXPRESSION) => {
                pending = long_note(instruction.block).unwrap_or(Stored::Damaged);
            }
            _ => {}
        }
        None
    })
}

/// Reads the constants of a `val_expression` rule.
fn long_note(expression: &[u8]) -> Option<Stored<'_>> {
    let mut constants = ByteReader(expression);
    Some(match constant(&mut constants)? {
        TAG_FUNCTION => Stored::Function {
            version: constant(&mut constants)?,
            protocol: constant(&mut constants)?,
            id: constant(&mut constants)?,
            bytes: expression,
        },
        TAG_OPEN | TAG_OPEN_VERSION_1 => Stored::Open(OpenList {
            only_block: None,
            constants,
        }),
        TAG_MARKER_CODE => Stored::MarkerCode,
        TAG_SETTLED => Stored::Settled,
        TAG_FORKING => Stored::Forking,
        _ => return None,
    })
}

#[inline(never)]
fn constant(bytes: &mut ByteReader<'_>) -> Option<u64> {
    match bytes.byte()? {
        literal @ OP_LIT0..0x50 => Some(u64::from(literal - OP_LIT0)),
        OP_PLUS_UCONST | OP_CONSTU => bytes.leb128(false),
        OP_CONST8U => bytes.fixed(8),
        _ => None,
    }
}
