//! What a kind of marker defines: how a region starts and ends, and how the region of interest does.

use anyhow::Result;

use super::asm::Asm;
use crate::format::frame_notes::{Protocol, Region};
use crate::format::ids::FunctionId;
use crate::ir::{Function, Instruction};
use crate::marking::support::Runtime;

/// One kind of marker.
pub struct Kind {
    /// How the run-time support ends regions.
    pub protocol: Protocol,
    pub roi: Option<RoiCode>,
    /// Makes the writer of one function's markers, unless the kind has no regions.
    pub writer: Option<NewWriter>,
    /// Whether the markers call support code, which only a loaded ELF program has.
    pub needs_support: bool,
}

type NewWriter = for<'m> fn(&MarkedFunction<'m>, &mut Runtime) -> Box<dyn Writer<'m> + 'm>;

/// The function that a writer marks.
pub struct MarkedFunction<'m> {
    pub function: Function<'m>,
    pub id: FunctionId,
    /// Its regions' numbers, in rising order.
    pub numbers: Vec<u64>,
    /// Whether it pays to keep the function's id in a register: every block needs it.
    pub marks_every_block: bool,
}

/// Where a marker goes.
pub struct Spot<'m> {
    pub before: Instruction<'m>,
    /// Whether the block's own code leaves rcx alone, so that a value can stay there.
    pub spares_rcx: bool,
}

/// Writes the markers of one function, in the order of its blocks.
pub trait Writer<'m> {
    /// Adds a region's start or end to `asm`.
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        spot: &Spot<'m>,
        region: Region,
        ends: bool,
    ) -> Result<()>;

    /// Inserts what `asm` has gathered.
    fn flush(&mut self, asm: &mut Asm<'m>) -> Result<()> {
        asm.flush().map(drop)
    }
}

/// A simulator's instructions for the region of interest. They may overwrite any register that a
/// call may.
#[derive(Clone, Copy)]
pub struct RoiCode {
    pub start: &'static str,
    pub end: &'static str,
}

impl RoiCode {
    /// Adds `text`, which holds these instructions, to `asm`.
    pub fn emit(self, text: &str, asm: &mut Asm<'_>) {
        asm.line(text.replace('$', "$$"));
        for register in ["={ax}", "={cx}", "={di}", "={si}", "={r11w}"] {
            asm.clobber(register);
        }
        asm.clobber_flags();
    }
}
