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
//! A note holds from its address to the next note's. The tag and a function note's version are
//! `lit` operations, and every other constant is a `plus_uconst`, since Valgrind reads few others.

#[allow(dead_code, reason = "the run-time support uses the rest")]
mod call_frame;
#[allow(dead_code, reason = "the run-time support uses the rest")]
mod layout;
pub(crate) mod wrapped;

use anyhow::{Context, Result, bail, ensure};

use self::call_frame::{Common, FrameEntry, VAL_EXPRESSION};
pub use self::layout::Protocol;
use self::layout::*;
use super::decisions::Side;
use super::ids::{FunctionId, RegionId};

const CFA_OFFSET: u8 = 0x80 | REGISTER;
const CFA_RESTORE: u8 = 0xc0 | REGISTER;
const DAMAGED: &str = "a note in the unwind table is damaged";

/// A region that a marker starts or ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotedRegion {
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
    Region(NotedRegion),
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

/// The notes of the entry at `offset` in `table`, the bytes of `.eh_frame`. Each comes with its
/// distance from the start of the code.
pub fn read(table: &[u8], offset: usize) -> Result<Vec<(u64, Note)>> {
    let body = |offset: usize| {
        let (length, rest) = table.get(offset..)?.split_first_chunk()?;
        rest.get(..u32::from_le_bytes(*length) as usize)
    };
    let entry = body(offset).and_then(|entry| {
        let back = u32::from_le_bytes(*entry.first_chunk()?) as usize;
        FrameEntry::parse(
            entry,
            &Common::parse(body((offset + 4).checked_sub(back)?)?)?,
        )
    });
    decode_all(entry.context("the unwind table is damaged")?.instructions)
}

/// Decodes an entry's notes from its [`Note::Function`] on. What looks like a note before that is
/// another tool's rule for r11.
fn decode_all(instructions: &[u8]) -> Result<Vec<(u64, Note)>> {
    let mut function = FunctionId(0);
    notes(instructions)
        .skip_while(|(_, stored)| !matches!(stored, Stored::Function { .. }))
        .map(|(distance, stored)| {
            let note = Note::from_stored(stored, function)?;
            if let Note::Function(id, _) = note {
                function = id;
            }
            Ok((distance, note))
        })
        .collect()
}

impl Note {
    /// `function` comes from the last [`Note::Function`] before this note.
    fn from_stored(stored: Stored<'_>, function: FunctionId) -> Result<Self> {
        Ok(match stored {
            Stored::Function {
                version,
                protocol,
                id,
                ..
            } => {
                ensure!(
                    (1..=VERSION).contains(&version),
                    "the unwind notes have version {version}: use a newer pimtool"
                );
                Self::Function(
                    FunctionId(id),
                    Protocol::from_number(protocol).context(DAMAGED)?,
                )
            }
            Stored::Open(list) => {
                let open =
                    |it: Fields| Open::from_fields(it.flags, RegionId::new(function.0, it.block));
                Self::Open(list.map(open).collect())
            }
            Stored::MarkerCode => Self::MarkerCode,
            Stored::Settled | Stored::Forking | Stored::Damaged => bail!(DAMAGED),
        })
    }

    /// The call frame instructions that state the note.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Function(id, protocol) => {
                long_form(&[TAG_FUNCTION, VERSION], &[*protocol as u64, id.0])
            }
            Self::MarkerCode => long_form(&[TAG_MARKER_CODE], &[]),
            Self::Open(open) => {
                let fields: Vec<u64> = open.iter().flat_map(|open| open.fields()).collect();
                match fields[..] {
                    [] => vec![CFA_RESTORE],
                    [0, number] => {
                        let mut bytes = vec![CFA_OFFSET];
                        push_leb128(&mut bytes, number);
                        bytes.push(CFA_RESTORE);
                        bytes
                    }
                    _ => long_form(&[TAG_OPEN], &fields),
                }
            }
        }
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
        Self::Region(NotedRegion {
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

fn long_form(literals: &[u64], constants: &[u64]) -> Vec<u8> {
    let mut expression: Vec<u8> = literals.iter().map(|&it| OP_LIT0 + it as u8).collect();
    for &constant in constants {
        expression.push(OP_PLUS_UCONST);
        push_leb128(&mut expression, constant);
    }
    let mut bytes = vec![VAL_EXPRESSION, REGISTER];
    push_leb128(&mut bytes, expression.len() as u64);
    bytes.extend(expression);
    bytes.push(CFA_RESTORE);
    bytes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FUNCTION: FunctionId = FunctionId(0x1122_3344_5566_7788);

    fn region(number: u64, whole_function: bool) -> Open {
        Open::Region(NotedRegion {
            id: RegionId::new(FUNCTION.0, number),
            whole_function,
            side: None,
        })
    }

    /// Binaries that users keep hold these bytes.
    #[test]
    fn both_versions_are_read() {
        let version_1 = b"\x16\x0b\x0c\x31\x31\x31\x0e\x88\x77\x66\x55\x44\x33\x22\x11\xcb\
            \x41\x8b\x82\x01\xcb\x0e\x10\x02\x50\x16\x0b\x06\x32\x31\x30\x30\x10\x40\xcb\x41\xcb";
        let version_2 = b"\x16\x0b\x0e\x31\x32\x23\x01\x23\x88\xef\x99\xab\xc5\xe8\x8c\x91\x11\xcb\
            \x41\x8b\x82\x01\xcb\x0e\x10\x02\x50\x16\x0b\x09\x34\x23\x01\x23\x00\x23\x00\x23\x40\xcb\x41\xcb";
        let expected = [
            (0, Note::Function(FUNCTION, Protocol::Sniper)),
            (1, Note::Open(vec![region(130, false)])),
            (0x51, Note::Open(vec![region(0, true), region(64, false)])),
            (0x52, Note::Open(vec![])),
        ];
        assert_eq!(decode_all(version_1).unwrap(), expected);
        assert_eq!(decode_all(version_2).unwrap(), expected);
        assert_eq!(expected[0].1.encode(), version_2[..18]);
    }

    #[test]
    fn a_newer_version_is_refused_by_name() {
        let error = decode_all(&long_form(&[TAG_FUNCTION, 3], &[1, 7])).unwrap_err();
        assert!(error.to_string().contains("version 3"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn open_regions_survive(regions in prop::collection::vec((0..9999u64, any::<bool>(), 0..3usize), 0..5)) {
            let mut open = vec![Open::Roi];
            open.extend(regions.into_iter().map(|(number, whole_function, side)| {
                let side = [None, Some(Side::Cpu), Some(Side::Pim)][side];
                Open::Region(NotedRegion { id: RegionId::new(FUNCTION.0, number), whole_function, side })
            }));
            let note = Note::Open(open);
            let bytes = [Note::Function(FUNCTION, Protocol::Hooks).encode(), note.encode()].concat();
            prop_assert_eq!(&decode_all(&bytes).unwrap()[1].1, &note);
        }

        #[test]
        fn what_decodes_also_encodes(bytes: Vec<u8>) {
            _ = read(&bytes, 0);
            let bytes = [Note::Function(FUNCTION, Protocol::Hooks).encode(), bytes].concat();
            for (_, note) in decode_all(&bytes).into_iter().flatten() {
                prop_assert_eq!(note.encode().pop(), Some(CFA_RESTORE));
            }
        }
    }
}
