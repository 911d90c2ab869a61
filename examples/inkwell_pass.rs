//! A plugin whose pass is written against inkwell alone. It removes the calls of one function, such
//! as a logger, where their result is unused.
//!
//!     cargo build --example inkwell_pass
//!     pimcc --pim-load=target/debug/examples/libinkwell_pass.so \
//!         --pim-passes='drop-calls<of=puts>' program.c

use pimcc::inkwell::module::Module;
use pimcc::inkwell::values::{CallSiteValue, InstructionOpcode};
use pimcc::prelude::{Pass, PassOptions, Result};

fn drop_calls(module: &Module<'_>, options: &PassOptions) -> Result<()> {
    let Some(unwanted) = module.get_function(&options.get::<String>("of")?) else {
        return Ok(());
    };
    let blocks = module.get_functions().flat_map(|it| it.get_basic_blocks());
    // inkwell frees an instruction when it erases it, so the list is made first.
    for instruction in Vec::from_iter(blocks.flat_map(|it| it.get_instructions())) {
        if instruction.get_opcode() == InstructionOpcode::Call
            && instruction.get_first_use().is_none()
            && CallSiteValue::try_from(instruction)
                .is_ok_and(|call| call.get_called_fn_value() == Some(unwanted))
        {
            instruction.erase_from_basic_block();
        }
    }
    Ok(())
}

pimcc::export_passes![
    Pass::inkwell("drop-calls", drop_calls)
        .describe("Remove the calls of a function")
        .option("of", "debug_log".to_owned(), "The function's symbol")
];
