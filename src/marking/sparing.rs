//! Lets a large function whose only region is itself do without a note in each block.
//!
//! Such a note is an asm statement, which keeps the back end from merging the ends of blocks. In an
//! interpreter that changes more instructions than all markers add. Without the notes the region
//! seems open up to the return, so the support must know the epilogue by its bytes. This module lists
//! the functions whose epilogue it does know.

use anyhow::Result;
use memchr::memmem;

use super::regions::FunctionRegions;
use super::tail_calls;
use super::x86_64::has_plain_convention;
use crate::format::chosen::LARGE_FUNCTION_BLOCKS;
use crate::ir::{Builder, Function, Instruction, Opcode, Type};

/// The attributes that are known to add no code between the end marker and the return.
const HARMLESS: &str = "cold hot inlinehint memory minsize mustprogress nocallback nofree noinline \
    nonlazybind norecurse noredzone nosync nounwind optsize uwtable willreturn";
const HARMLESS_STRINGS: &str = "frame-pointer min-legal-vector-width no-infs-fp-math no-nans-fp-math \
    no-signed-zeros-fp-math no-trapping-math probe-stack stack-protector-buffer-size target-cpu \
    target-features tune-cpu";

/// Whether the note at the entry of `function` can hold for all of it. If so, each returned value is
/// made to be in a register before the end marker.
pub fn prepare(function: Function<'_>, regions: &FunctionRegions<'_>) -> Result<bool> {
    let is_suitable = regions.are_chosen
        && regions.cfg.blocks().len() >= LARGE_FUNCTION_BLOCKS
        && regions.whole.is_some()
        && regions.numbers().count() == 1
        && has_plain_epilogue(function);
    if !is_suitable {
        return Ok(false);
    }
    let terminators = function.blocks().filter_map(|block| block.terminator());
    let exits = Vec::from_iter(
        terminators.filter(|it| matches!(it.opcode(), Opcode::Ret | Opcode::Resume)),
    );
    if !exits.iter().all(|&it| is_plain_return(it)) {
        return Ok(false);
    }
    for (ret, value) in exits
        .into_iter()
        .filter_map(|it| Some((it, it.operand(0)?)))
    {
        let in_register = Builder::before(ret).inline_asm("", "=r,0", value.ty(), &[value])?;
        ret.set_operand(0, in_register.as_value())?;
    }
    Ok(true)
}

fn has_plain_epilogue(function: Function<'_>) -> bool {
    let attributes = function.attributes();
    // Such a function returns the address that it was given.
    let returns_in_memory = function
        .parameter_attributes(0)
        .is_some_and(|it| it.has("sret"));
    let flags = HARMLESS.split(' ').filter(|it| attributes.has(it));
    let strings = HARMLESS_STRINGS
        .split(' ')
        .filter(|it| attributes.get_string(it).is_some());
    // These features defend a return against speculation.
    let features = attributes.get_string("target-features").unwrap_or_default();
    let is_hardened = [&b"+lvi"[..], b"+seses"]
        .iter()
        .any(|it| memmem::find(features, it).is_some());
    has_plain_convention(function)
        && flags.count() + strings.count() == function.attribute_count()
        && !returns_in_memory
        && !is_hardened
}

/// Whether `exit` makes no call after the end marker, and returns at most one whole register.
fn is_plain_return(exit: Instruction<'_>) -> bool {
    let fits =
        |ty: Type<'_>| ty.address_space().is_some() || matches!(ty.int_width(), Some(32 | 64));
    exit.opcode() == Opcode::Ret
        && tail_calls::before_return(exit).is_none()
        && exit.operand(0).is_none_or(|value| fits(value.ty()))
}
