//! A short cut for unoptimised code: markers that do not declare the registers that they overwrite.
//!
//! LLVM's fast instruction selector refuses asm that names registers, and each refusal costs a run
//! of the slow one. But at `-O0` no value stays in a register from one block to the next. So a marker
//! is *isolated*, and may overwrite registers in silence, if only a jump follows it in its block.

use anyhow::Result;

use super::site::{MarkerEvent, MarkerSite};
use super::x86_64::has_plain_convention;
use crate::format::frame_notes::Open;
use crate::ir::{Function, Opcode};

/// Whether the markers of `function` may be isolated, if each of its blocks has some and the back end
/// does not optimise.
pub fn suits(function: Function<'_>) -> bool {
    // `asm goto` leaves its results in registers.
    let mut terminators = function.blocks().filter_map(|block| block.terminator());
    has_plain_convention(function) && terminators.all(|it| it.opcode() != Opcode::CallBr)
}

/// Whether `site` can be isolated: it is at its block's start, or before a jump that passes no value.
pub fn is_possible(site: &MarkerSite<'_>) -> bool {
    let (before, block) = (site.before, site.before.block());
    let is_of_region = |event| {
        matches!(
            event,
            MarkerEvent::Start(Open::Region(_)) | MarkerEvent::End(Open::Region(_))
        )
    };
    // The entry's marker declares its registers, so that the prologue saves those that it must.
    let is_plain = Some(block) != block.function().entry()
        && (site.steps.iter()).all(|step| step.event.is_some_and(is_of_region));
    is_plain
        && match before.opcode() {
            Opcode::Br if before.condition().is_none() => {
                before.successors().all(|it| it.phis().len() == 0)
            }
            _ => before.previous().is_none() && Some(before) != block.terminator(),
        }
}

/// Moves what follows the marker at `site` to a block of its own, unless that is just the jump.
pub fn complete(site: &MarkerSite<'_>) -> Result<()> {
    if site.before.opcode() != Opcode::Br {
        site.before.split_block_before("")?;
    }
    Ok(())
}
