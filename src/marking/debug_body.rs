//! What `-g` does to an OpenMP body. clang then writes it as a function of its own, and inlines
//! that into a wrapper with the usual name. Ids look past the traces that this leaves.

use memchr::memmem;

use super::tail_calls;
use crate::ir::{Block, Function, Instruction, Opcode};

/// The name of such a body has this where the wrapper's has only `.omp_outlined`.
const NAME: &[u8] = b".omp_outlined_debug__";

/// Whether `symbol` is such a body, or a helper that is named after one.
pub fn is_named(symbol: &[u8]) -> bool {
    memmem::find(symbol, NAME).is_some()
}

/// The name that a helper of such a body has without `-g`.
pub fn plain_name(name: &[u8]) -> Option<Vec<u8>> {
    memmem::find(name, &[NAME, b"."].concat())?;
    // The last part keeps its ending, because at -O0 the body stays a function beside the wrapper.
    let mut parts: Vec<&[u8]> = name.split(|&byte| byte == b'.').collect();
    for part in parts.iter_mut().rev().skip(1) {
        *part = part.strip_suffix(b"_debug__").unwrap_or(part);
    }
    Some(parts.join(&b'.'))
}

/// Whether `function` is a wrapper that its body has been inlined into.
pub fn is_wrapper(function: Function<'_>) -> bool {
    memmem::find(&function.name(), b".omp_outlined").is_some()
        && function.location().is_some()
        && function.instructions().any(is_of_body)
}

/// Whether `instruction`, in a wrapper, is a hint that the inliner has put around the body.
pub fn is_inliners_hint(instruction: Instruction<'_>) -> bool {
    let Some(call) = instruction
        .as_call()
        .filter(|_| tail_calls::is_hint(instruction))
    else {
        return false;
    };
    if call.callee().name_starts_with("llvm.lifetime.") {
        // It borrows a line of the body. But clang's own calls are `nounwind`, and all that were
        // in the body have gained its alias scope.
        return !call.attributes().has("nounwind") && !instruction.has_metadata("noalias");
    }
    instruction.location().is_some() && !is_of_body(instruction)
}

/// Whether the frame just inside the function's own is a body.
fn is_of_body(instruction: Instruction<'_>) -> bool {
    let frames: Vec<_> = instruction.inlined_locations().collect();
    matches!(frames[..], [.., inner, _] if is_named(inner.function))
}

/// The wrapper's return comes last. Without `-g` it comes before the blocks that end the program
/// on an exception. This is the position of the first of those among `blocks`.
pub fn place_of_return(blocks: &[Block<'_>]) -> Option<usize> {
    let (last, others) = blocks.split_last()?;
    (last.terminator()).filter(|it| it.opcode() == Opcode::Ret)?;
    let mut first = others.len();
    while first > 1 && only_terminates(others[first - 1], &others[first..]) {
        first -= 1;
    }
    (first < others.len()).then_some(first)
}

/// Whether `block` calls `std::terminate`, or only passes an exception on to one of `later`.
fn only_terminates<'m>(block: Block<'m>, later: &[Block<'m>]) -> bool {
    let terminates = |it: Instruction<'_>| {
        (it.as_call()).is_some_and(|call| call.callee().has_name("__clang_call_terminate"))
    };
    let passes_on = |it: Instruction<'m>| match it.opcode() {
        Opcode::Br => it.successors().all(|next| later.contains(&next)),
        opcode => matches!(opcode, Opcode::LandingPad | Opcode::Phi),
    };
    block.instructions().any(terminates) || block.instructions().all(passes_on)
}
