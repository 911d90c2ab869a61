//! Notes in a marked function's unwind table that say which regions are open at each address.
//!
//! They live there because every linker already keeps that table in step with the code, through
//! COMDAT folding, `--gc-sections` and `strip`, and because the unwinder can find it at run time.
//! A note is a rule for r11 that is withdrawn at the same address, so no unwinder ever applies it:
//!
//! | call frame instructions | note |
//! |---|---|
//! | `offset r11, N`; `restore r11` | [`Note::Open`] with just block N |
//! | `restore r11` alone | [`Note::Open`] with nothing |
//! | `val_expression r11, CONSTANTS`; `restore r11` | any note: a tag, then its fields |
//!
//! A note holds from its address to the next note's. `runtime/frames.h` is the other reader.

use anyhow::{Context, Result, bail};

use super::decisions::Side;
use super::ids::{FunctionId, RegionId};

/// The DWARF number of r11.
pub const REGISTER: u8 = 11;

const VERSION: u64 = 1;

const CFA_OFFSET: u8 = 0x80 | REGISTER;
const CFA_RESTORE: u8 = 0xc0 | REGISTER;
const CFA_VAL_EXPRESSION: u8 = 0x16;
const OP_CONST8U: u8 = 0x0e;
const OP_CONSTU: u8 = 0x10;
const OP_LIT0: u8 = 0x30;
const OP_LIT31: u8 = 0x4f;

const TAG_FUNCTION: u64 = 1;
const TAG_OPEN: u64 = 2;
const TAG_MARKER_CODE: u64 = 3;

const WHOLE_FUNCTION: u64 = 1;
const IS_MAIN: u64 = 2;
const IS_ROI: u64 = 4;
const OFFLOADED: u64 = 8;
const ON_PIM: u64 = 16;

/// How the run-time support ends the regions of a frame that is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// It need not.
    Silent = 0,
    /// With Sniper's markers.
    Sniper = 1,
    /// With calls to the user's hooks.
    Hooks = 2,
}

/// A region that a marker starts or ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// Its own id, or [`RegionId::MAIN`].
    pub id: RegionId,
    /// Whether it lasts for the whole call, through the function's own exception handlers.
    pub whole_function: bool,
    /// Where a decision file puts it.
    pub side: Option<Side>,
}

/// Something that a frame holds open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    /// A region.
    Region(Region),
    /// One call of the function that is the region of interest.
    Roi,
}

/// What holds from an address on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// The code is this function's. It comes before any other note of its unwind entry.
    Function(FunctionId, Protocol),
    /// These are open in the frame, outermost first.
    Open(Vec<Open>),
    /// The instructions up to the next note are pimcc's. What is open stays open.
    MarkerCode,
}

impl Note {
    /// Reads the constants of a `val_expression` rule. `function` is the last one noted.
    pub fn decode(mut expression: &[u8], function: FunctionId) -> Result<Self> {
        const DAMAGED: &str = "a note in the unwind table is damaged";
        let next = |expression: &mut &[u8]| read_constant(expression).context(DAMAGED);
        let rest = &mut expression;
        match next(rest)? {
            TAG_FUNCTION => {
                let version = next(rest)?;
                if version != VERSION {
                    bail!("the unwind notes have version {version}: use a newer pimtool");
                }
                let protocol = [Protocol::Silent, Protocol::Sniper, Protocol::Hooks];
                let protocol = *protocol.get(next(rest)? as usize).context(DAMAGED)?;
                Ok(Self::Function(FunctionId(next(rest)?), protocol))
            }
            TAG_OPEN => {
                let mut open = Vec::new();
                while !rest.is_empty() {
                    let (flags, number) = (next(rest)?, next(rest)?);
                    if flags & OFFLOADED != 0 {
                        next(rest)?;
                    }
                    open.push(Open::from_fields(flags, RegionId::new(function.0, number)));
                }
                Ok(Self::Open(open))
            }
            TAG_MARKER_CODE => Ok(Self::MarkerCode),
            _ => bail!(DAMAGED),
        }
    }

    /// The call frame instructions that state the note.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let constants = match self {
            Self::Function(id, protocol) => vec![TAG_FUNCTION, VERSION, *protocol as u64, id.0],
            Self::MarkerCode => vec![TAG_MARKER_CODE],
            Self::Open(open) => {
                let fields: Vec<u64> = open.iter().flat_map(|open| open.fields()).collect();
                match fields[..] {
                    [] => return vec![CFA_RESTORE],
                    [0, number] => {
                        bytes.push(CFA_OFFSET);
                        push_leb128(&mut bytes, number);
                        bytes.push(CFA_RESTORE);
                        return bytes;
                    }
                    _ => [&[TAG_OPEN], &fields[..]].concat(),
                }
            }
        };
        let expression = write_constants(&constants);
        bytes.extend([CFA_VAL_EXPRESSION, REGISTER]);
        push_leb128(&mut bytes, expression.len() as u64);
        bytes.extend(expression);
        bytes.push(CFA_RESTORE);
        bytes
    }
}

impl Open {
    /// Flags, the block's number, and the offload id if there is one.
    fn fields(self) -> impl Iterator<Item = u64> {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let fields = match self {
            Self::Roi => [Some(IS_ROI | WHOLE_FUNCTION), Some(0), None],
            Self::Region(region) => {
                let flags = flag(WHOLE_FUNCTION, region.whole_function)
                    | flag(IS_MAIN, region.id == RegionId::MAIN)
                    | flag(OFFLOADED, region.side.is_some())
                    | flag(ON_PIM, region.side == Some(Side::Pim));
                let offload_id = region.side.map(|_| region.id.offload_id());
                [Some(flags), Some(region.id.block), offload_id]
            }
        };
        fields.into_iter().flatten()
    }

    fn from_fields(flags: u64, id: RegionId) -> Self {
        let has = |flag| flags & flag != 0;
        if has(IS_ROI) {
            return Self::Roi;
        }
        Self::Region(Region {
            id: if has(IS_MAIN) { RegionId::MAIN } else { id },
            whole_function: has(WHOLE_FUNCTION),
            side: has(OFFLOADED).then(|| if has(ON_PIM) { Side::Pim } else { Side::Cpu }),
        })
    }
}

fn push_leb128(bytes: &mut Vec<u8>, value: u64) {
    // Writing to a vector cannot fail.
    _ = leb128::write::unsigned(bytes, value);
}

fn write_constants(constants: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &constant in constants {
        if constant <= u64::from(OP_LIT31 - OP_LIT0) {
            bytes.push(OP_LIT0 + constant as u8);
        } else if constant <= u64::from(u32::MAX) {
            bytes.push(OP_CONSTU);
            push_leb128(&mut bytes, constant);
        } else {
            bytes.push(OP_CONST8U);
            bytes.extend(constant.to_le_bytes());
        }
    }
    bytes
}

fn read_constant(bytes: &mut &[u8]) -> Option<u64> {
    match *bytes.split_off_first()? {
        literal @ OP_LIT0..=OP_LIT31 => Some(u64::from(literal - OP_LIT0)),
        OP_CONSTU => leb128::read::unsigned(bytes).ok(),
        OP_CONST8U => Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FUNCTION: FunctionId = FunctionId(0x1122_3344_5566_7788);

    /// Binaries that users keep hold these bytes.
    #[test]
    fn version_1_is_unchanged() {
        assert_eq!(Note::Open(vec![]).encode(), b"\xcb");
        let block = Open::Region(Region {
            id: RegionId::new(FUNCTION.0, 130),
            whole_function: false,
            side: None,
        });
        assert_eq!(Note::Open(vec![block]).encode(), b"\x8b\x82\x01\xcb");
        assert_eq!(
            Note::Function(FUNCTION, Protocol::Sniper).encode(),
            b"\x16\x0b\x0c\x31\x31\x31\x0e\x88\x77\x66\x55\x44\x33\x22\x11\xcb"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn open_regions_survive(regions in prop::collection::vec((0..9999u64, any::<bool>(), 0..3usize), 0..5)) {
            let mut open = vec![Open::Roi];
            open.extend(regions.into_iter().map(|(number, whole_function, side)| {
                let side = [None, Some(Side::Cpu), Some(Side::Pim)][side];
                Open::Region(Region { id: RegionId::new(FUNCTION.0, number), whole_function, side })
            }));
            let note = Note::Open(open);
            let bytes = note.encode();
            prop_assert_eq!(Note::decode(&bytes[3..bytes.len() - 1], FUNCTION).unwrap(), note);
        }

        #[test]
        fn what_decodes_also_encodes(bytes: Vec<u8>, tag in 0x31..0x34u8) {
            if let Ok(note) = Note::decode(&[&[tag], &bytes[..]].concat(), FUNCTION) {
                prop_assert_eq!(note.encode().pop(), Some(CFA_RESTORE));
            }
        }
    }
}
