//! How the back end will lay out a function's stack frame.

use crate::ir::{Function, Instruction, Opcode};

/// Whether `instruction` is an `alloca` that the prologue takes care of.
pub fn is_fixed_slot(instruction: Instruction<'_>) -> bool {
    instruction
        .allocated_count()
        .is_some_and(|count| count.is_constant())
        && Some(instruction.block()) == instruction.function().entry()
}

/// LLVM keeps a base pointer in rbx when the stack both moves and needs extra alignment, and then
/// silently miscompiles asm that names rbx. The alignment is not known before register allocation.
pub fn may_reserve_rbx(function: Function<'_>) -> bool {
    function.instructions().any(moves_stack)
}

fn moves_stack(instruction: Instruction<'_>) -> bool {
    if instruction.opcode() == Opcode::Alloca {
        return !is_fixed_slot(instruction);
    }
    instruction
        .as_call()
        .is_some_and(|call| match call.inline_asm() {
            Some(asm) => memchr::memmem::find(asm.constraints, b"sp}").is_some(),
            None => {
                let movers = [
                    "llvm.stackrestore",
                    "llvm.write_register",
                    "llvm.call.preallocated",
                ];
                call.is_intrinsic()
                    && movers
                        .iter()
                        .any(|name| call.callee().name_starts_with(name))
            }
        })
}

/// Whether `function` passes values and saves registers as C does.
pub fn has_plain_convention(function: Function<'_>) -> bool {
    const C: u32 = 0;
    const FAST: u32 = 8;
    matches!(function.calling_convention(), C | FAST)
}
