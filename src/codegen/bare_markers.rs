//! Lets the fast instruction selector of `-O0` take most markers.
//!
//! That selector handles only assembly without constraints, and starts the slow selector for every
//! other statement. A marker's constraints only say which registers it overwrites. The register
//! allocator of `-O0` keeps no value in a register from one block to the next, so a marker that has
//! a block to itself may overwrite them without saying so.

use anyhow::Result;

use crate::ir::{Block, Builder, Call, Function, Instruction, Module, Opcode};
use crate::passes::Changed;

/// The outputs through which markers say that they overwrite a register which callers save.
const SCRATCH: [&[u8]; 3] = [b"={ax}", b"={cx}", b"={r11w}"];

/// The same for rbx, which the function itself must save.
const RBX: &[u8] = b"={bx}";

/// Only a back end that runs at `-O0`, with its usual register allocator, may get the result.
pub fn strip_constraints(module: &Module) -> Result<Changed> {
    let mut changed = Changed::No;
    for function in module.definitions() {
        let saves_rbx = saves_rbx(function);
        // The entry block has the arguments in registers, and a landing pad the exception.
        for block in function.blocks().skip(1) {
            let (first, last) = ends_without_values(block);
            for marker in [last.filter(|_| last != first), first]
                .into_iter()
                .flatten()
            {
                if let Some(call) = marker
                    .as_call()
                    .filter(|&it| only_overwrites(it, saves_rbx))
                {
                    isolate(call)?;
                    changed = Changed::Yes;
                }
            }
        }
    }
    Ok(changed)
}

/// Whether a statement that keeps its constraints makes `function` save rbx.
fn saves_rbx(function: Function<'_>) -> bool {
    let entry = function.entry().into_iter().flat_map(Block::instructions);
    (entry.filter_map(|instruction| instruction.as_call()?.inline_asm())).any(|asm| {
        asm.constraints
            .split(|&byte| byte == b',')
            .any(|it| it == RBX)
    })
}

/// The first instruction of `block` and the one before its jump, unless a value would have to
/// pass it. Such a value would go through the stack, which costs the program instructions.
fn ends_without_values(block: Block<'_>) -> (Option<Instruction<'_>>, Option<Instruction<'_>>) {
    let jump = block.terminator().filter(|jump| {
        jump.opcode() == Opcode::Br
            && jump.operand_count() == 1
            && block.successors().all(|next| next.phis().next().is_none())
    });
    // A phi or a landing pad comes first, so no marker does.
    (
        block.first_instruction(),
        jump.and_then(Instruction::previous),
    )
}

fn only_overwrites(call: Call<'_>, saves_rbx: bool) -> bool {
    let is_known = |output: &[u8]| SCRATCH.contains(&output) || (saves_rbx && output == RBX);
    call.opcode() == Opcode::Call
        && !call.is_used()
        && call.inline_asm().is_some_and(|asm| {
            // Users' statements always have more constraints, which clang and rustc add.
            asm.constraints.split(|&byte| byte == b',').all(is_known)
                && asm
                    .text
                    .split(|&byte| byte == b'$')
                    .skip(1)
                    .step_by(2)
                    .all(<[u8]>::is_empty)
        })
}

/// Replaces `marker` by a statement without constraints, alone in a block that only jumps on.
fn isolate(marker: Call<'_>) -> Result<()> {
    let jump = ends_without_values(marker.block()).1 == Some(*marker);
    if let Some(next) = marker.next().filter(|_| !jump) {
        next.split_block_before("")?;
    }
    if marker.previous().is_some() {
        marker.split_block_before("")?;
    }
    let text = marker.inline_asm().map(|asm| asm.text).unwrap_or_default();
    let void = marker.module().void_type();
    Builder::before(*marker).inline_asm(text, "", void, &[])?;
    marker.erase()
}
