//! Keeps tail calls as jumps. Nothing may follow one, so its frame's regions end before it.

use anyhow::Result;

use super::site::calls_any;
use crate::ir::{Block, Builder, Call, Function, Instruction, Opcode, TailCall, Value, ValueKind};

/// The call that the back end may turn into a jump, in place of the return `ret`.
pub fn before_return(ret: Instruction<'_>) -> Option<Call<'_>> {
    last_call(ret).filter(|&call| ret.operand(0).is_none_or(|value| comes_from(value, call)))
}

/// Gives a block that ends in a tail call its own return. The back end would do the same, but
/// not past the markers of a shared return block.
pub fn duplicate_returns(function: Function<'_>) -> Result<()> {
    for shared in function.blocks() {
        let Some(ret) = only_return(shared) else {
            continue;
        };
        let mut predecessors = shared.predecessors().peekable();
        let was_reached = predecessors.peek().is_some();
        for block in predecessors {
            let Some(jump) = block.terminator().filter(|last| is_jump(*last)) else {
                continue;
            };
            let Some(call) = last_call(jump) else {
                continue;
            };
            let value = ret.operand(0).map(|value| on_edge(value, block, shared));
            if value.is_none_or(|value| comes_from(value, call)) {
                shared.phis().for_each(|phi| _ = phi.remove_incoming(block));
                jump.erase()?;
                let builder = Builder::at_end(block).with_location_of(ret);
                value.map_or_else(|| builder.ret_void(), |value| builder.ret(value))?;
            }
        }
        if was_reached && shared.predecessors().next().is_none() && !shared.has_address_taken() {
            shared.erase()?;
        }
    }
    Ok(())
}

fn is_jump(instruction: Instruction<'_>) -> bool {
    instruction.opcode() == Opcode::Br && instruction.successor_count() == 1
}

/// The return of a block that does nothing else.
fn only_return(block: Block<'_>) -> Option<Instruction<'_>> {
    let ret = block
        .terminator()
        .filter(|last| last.opcode() == Opcode::Ret)?;
    std::iter::successors(ret.previous(), |instruction| instruction.previous())
        .all(|instruction| instruction.opcode() == Opcode::Phi || is_hint(instruction))
        .then_some(ret)
}

fn on_edge<'m>(value: Value<'m>, from: Block<'m>, to: Block<'m>) -> Value<'m> {
    (value
        .as_instruction()
        .and_then(|instruction| instruction.as_phi()))
    .filter(|phi| phi.block() == to)
    .and_then(|phi| phi.incoming_from(from))
    .unwrap_or(value)
}

/// The `tail` call with nothing between it and `terminator` that becomes machine code.
fn last_call(terminator: Instruction<'_>) -> Option<Call<'_>> {
    let call = std::iter::successors(terminator.previous(), |instruction| instruction.previous())
        .find(|&instruction| !is_hint(instruction) && !only_repacks(instruction))?
        .as_call()?;
    let becomes_call = !call.is_intrinsic()
        || (is_memory_intrinsic(call) && call.arguments().nth(2).is_some_and(|n| !n.is_constant()));
    (matches!(call.tail_call(), TailCall::Tail | TailCall::MustTail)
        && call.inline_asm().is_none()
        && becomes_call)
        .then_some(call)
}

fn is_memory_intrinsic(call: Call<'_>) -> bool {
    call.callee().name_starts_with("llvm.mem")
}

/// Whether `instruction` is a call that only informs the optimiser.
pub fn is_hint(instruction: Instruction<'_>) -> bool {
    let hints = [
        "llvm.lifetime.",
        "llvm.assume",
        "llvm.experimental.noalias",
        "llvm.fake.use",
    ];
    calls_any(instruction, &hints)
}

fn only_repacks(instruction: Instruction<'_>) -> bool {
    use Opcode::*;
    matches!(
        instruction.opcode(),
        BitCast | Trunc | PtrToInt | IntToPtr | ExtractValue | InsertValue
    )
}

/// Whether `value` is in the return register after `call`, or does not matter.
fn comes_from<'m>(value: Value<'m>, call: Call<'m>) -> bool {
    let returns_argument = |index| {
        (index == 0 && is_memory_intrinsic(call))
            || call
                .argument_attributes(index)
                .is_some_and(|known| known.has("returned"))
            || (call
                .called_function()
                .and_then(|callee| callee.parameter_attributes(index)))
            .is_some_and(|known| known.has("returned"))
    };
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        let is_result = value == call.as_value()
            || matches!(value.kind(), ValueKind::Undef | ValueKind::Poison)
            || (call.arguments().enumerate())
                .any(|(i, passed)| passed == value && returns_argument(i));
        match value.as_instruction() {
            _ if is_result => {}
            Some(step) if only_repacks(step) && pending.len() < 64 => {
                pending.extend(step.operands())
            }
            _ => return false,
        }
    }
    true
}
