//! What a kind of marker defines: how a region starts and ends, and how the region of interest does.

use anyhow::Result;

use super::asm::Asm;
use crate::format::frame_notes::{NotedRegion, Open, Protocol};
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

impl Kind {
    /// A kind that has no regions.
    pub const fn roi_alone(code: RoiCode) -> Self {
        Self {
            protocol: Protocol::Silent,
            roi: Some(code),
            writer: None,
            needs_support: false,
        }
    }
}

type NewWriter = for<'m> fn(&FunctionToMark<'m>, &mut Runtime) -> Box<dyn Writer<'m> + 'm>;

/// The function that a writer marks.
pub struct FunctionToMark<'m> {
    pub function: Function<'m>,
    pub id: FunctionId,
    /// Its regions' numbers, in rising order.
    pub numbers: Vec<u64>,
    /// Whether every block has markers, so that it pays to keep their arguments in registers.
    pub marks_every_block: bool,
    /// Whether its regions were chosen to be long, so that the code around a marker matters most.
    pub is_entered_seldom: bool,
    /// Whether any of its regions has been put on the CPU or on PIM.
    pub has_sides: bool,
    /// gem5's id for its first region. The others follow.
    pub first_work_id: u32,
}

/// Where a marker goes.
pub struct Spot<'m> {
    pub before: Instruction<'m>,
    /// Whether the block's own code leaves rcx alone, so that a value can stay there.
    pub spares_rcx: bool,
    /// Whether no register holds a value there.
    pub is_isolated: bool,
}

/// Writes the markers of one function, in the order of its blocks.
pub trait Writer<'m> {
    /// Adds a region's start or end to `asm`.
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        spot: &Spot<'m>,
        region: NotedRegion,
        ends: bool,
    ) -> Result<()>;

    /// Whether its markers should be [isolated](Spot::is_isolated) where they can be.
    fn allows_isolation(&self) -> bool {
        false
    }

    /// Adds the rest of a marker. A signal may come at any instruction, so the note that says what
    /// is now `open` must directly follow the one that the simulator sees.
    fn after_note(&mut self, _: &mut Asm<'m>, _open: &[Open]) {}

    /// Inserts what `asm` has gathered.
    fn flush(&mut self, asm: &mut Asm<'m>) -> Result<()> {
        asm.flush().map(drop)
    }

    /// Adds what must follow code that may have started the region of interest.
    fn after_roi_start(&mut self, _: &mut Asm<'m>, _: &mut Runtime) -> Result<()> {
        Ok(())
    }

    /// Completes the function, after its last marker.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A simulator's instructions for the region of interest. They may overwrite any register that a
/// call may.
#[derive(Clone, Copy)]
pub struct RoiCode {
    pub start: &'static str,
    pub end: &'static str,
}

/// Adds `text`, which holds a [`RoiCode`]'s instructions, to `asm`.
pub fn emit_roi_code(text: &str, asm: &mut Asm<'_>) {
    asm.line(text.replace('$', "$$"));
    for register in ["={ax}", "={cx}", "={di}", "={si}", "={r11w}"] {
        asm.clobber(register);
    }
    asm.clobber_flags();
}
