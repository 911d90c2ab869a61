//! The places at which markers go, and what happens at each. Placement finds them, and a kind of
//! marker writes them.

use crate::format::frame_notes::Open;
use crate::ir::{Call, Instruction};

/// Something that the simulator is told.
#[derive(Clone, Copy, Debug)]
pub enum MarkerEvent {
    Start(Open),
    End(Open),
}

/// An event, or none if the state is only restated, and the state after it.
pub struct MarkerStep {
    pub event: Option<MarkerEvent>,
    pub open: Vec<Open>,
}

/// The steps that go before one instruction.
pub struct MarkerSite<'m> {
    pub before: Instruction<'m>,
    pub steps: Vec<MarkerStep>,
    /// Whether the block's own code leaves rcx alone, so that its number can stay there.
    pub spares_rcx: bool,
}

/// A call that gets a frame of its own, from which an exception or a jump could come.
pub fn real_call(instruction: Instruction<'_>) -> Option<Call<'_>> {
    (instruction.as_call()).filter(|call| !call.is_intrinsic() && call.inline_asm().is_none())
}

/// Whether `instruction` calls a function whose name starts with one of `prefixes`.
pub fn calls_any(instruction: Instruction<'_>, prefixes: &[&str]) -> bool {
    let callee = instruction.as_call().map(|call| call.callee());
    callee.is_some_and(|callee| prefixes.iter().any(|it| callee.name_starts_with(it)))
}
