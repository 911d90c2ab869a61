//! A plugin that gives the code of each block a second copy. Each thread takes the originals and the
//! copies in turn. A sampling profiler starts like this, and then instruments only the copies.
//!
//!     cargo build --example duplicate_blocks
//!     pimcc --pim-load=target/debug/examples/libduplicate_blocks.so --pim-passes=duplicate program.c

use pimcc::ir::{TailCall, ThreadLocal, ValueMap};
use pimcc::prelude::*;

/// Whether `instruction` may exist twice. Assembly may define labels, a `musttail` call must stay
/// beside its return, and no phi can join two tokens.
fn can_copy(instruction: Instruction<'_>) -> bool {
    let is_tied =
        |call: Call<'_>| call.inline_asm().is_some() || call.tail_call() == TailCall::MustTail;
    let ty = instruction.ty();
    instruction.opcode() != Opcode::Alloca
        && (ty.is_void() || ty.is_sized())
        && !instruction.as_call().is_some_and(is_tied)
}

/// Builds an `i1` that is true every other time.
fn take_turns(builder: Builder<'_>) -> Result<Value<'_>> {
    let (module, byte) = (builder.module(), builder.module().int_type(8));
    let turn = module.declare_global_variable("duplicate.turn", byte)?;
    turn.set_initializer(byte.zero()?)?;
    turn.set_linkage(Linkage::Internal);
    turn.set_thread_local(ThreadLocal::GeneralDynamic);
    let address = builder.thread_local_address(turn)?;
    let next = builder.binary(
        Opcode::Add,
        builder.load(byte, address)?,
        byte.const_int(1)?,
    )?;
    builder.store(next, address)?;
    builder.resize(next, 1)
}

fn duplicate<'m>(block: Block<'m>, cx: &Context<'m>) -> Result<Changed> {
    let end = block.terminator().context("no terminator")?;
    let code = std::iter::successors(block.first_insertion_point(), |it| it.next());
    let code = Vec::from_iter(
        code.skip_while(|it| it.opcode() == Opcode::Alloca)
            .filter(|&it| it != end),
    );
    if code.is_empty()
        || !code.iter().all(|&it| can_copy(it))
        || !cx.should_instrument(block.function(), &[])
    {
        return Ok(Changed::No);
    }
    let condition = take_turns(Builder::before(code[0]))?;
    let join = end.split_block_before("join")?;
    let original = code[0].split_block_before("original")?;
    let mut twins = ValueMap::new();
    let copy = block.function().clone_blocks(&[original], &mut twins)?[0];
    block.terminator().context("no jump")?.erase()?;
    Builder::at_end(block)
        .with_location_of(code[0])
        .cond_br(condition, original, copy)?;

    // Later code gets each value from whichever of the two ran.
    for value in code.into_iter().filter(|it| !it.ty().is_void()) {
        let phi = Builder::at_start(join).phi(value.ty(), &[(twins[&*value], copy)])?;
        value.replace_uses_outside_block(phi, original)?;
        phi.add_incoming(value, original)?;
    }
    Ok(Changed::Yes)
}

pimcc::export_passes![
    Pass::block("duplicate", duplicate).describe("Give each block a second copy")
];
