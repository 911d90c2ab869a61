//! A plugin with a loop pass that moves invariant arithmetic to the preheader.
//!
//!     cargo build --example hoist
//!     pimtool opt --load target/debug/examples/libhoist.so \
//!         --passes=mem2reg,loop-simplify,hoist in.ll -o out.ll

use pimcc::prelude::*;

/// Whether such an instruction may run on a path that did not run it before. A division may not,
/// since it can trap.
fn is_harmless(opcode: Opcode) -> bool {
    use Opcode::{GetElementPtr, ICmp, SDiv, SRem, UDiv, URem};
    let is_arithmetic = opcode.is_binary() && !matches!(opcode, UDiv | SDiv | URem | SRem);
    is_arithmetic || opcode.is_cast() || matches!(opcode, ICmp | GetElementPtr)
}

#[derive(Clone, Default)]
struct Hoist {
    moved: usize,
}

impl LoopPass for Hoist {
    // Inner loops come first, so an instruction can climb out of a whole nest.
    fn run<'m>(&mut self, current: &Loop<'m>, _: &Context<'m>) -> Result<Changed> {
        let Some(landing) = current.preheader().and_then(Block::terminator) else {
            return Ok(Changed::No);
        };
        let varies = |value: Value<'m>| {
            value
                .as_instruction()
                .is_some_and(|source| current.contains(source.block()))
        };
        let mut changed = Changed::No;
        for instruction in current.blocks().into_iter().flat_map(Block::instructions) {
            if is_harmless(instruction.opcode()) && !instruction.operands().any(varies) {
                instruction.move_before(landing)?;
                self.moved += 1;
                changed = Changed::Instructions;
            }
        }
        Ok(changed)
    }

    fn finish(&mut self, cx: &Context<'_>) -> Result<Changed> {
        writeln!(cx, "hoist: {} moves", self.moved);
        Ok(Changed::No)
    }
}

pimcc::export_passes![
    Pass::loops("hoist", Hoist::default()).describe("Move invariant arithmetic out of loops")
];
