//! Random edits through the safe API, most of them senseless. None may crash.

use pimcc::ir::UseListOrder;
use pimcc::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::Sandbox;

const EDITS: usize = 20;

/// Handles are taken once and kept, so later edits meet ones that have been erased or moved.
struct Handles<'m> {
    instructions: Vec<Instruction<'m>>,
    blocks: Vec<Block<'m>>,
    values: Vec<Value<'m>>,
}

impl<'m> Handles<'m> {
    fn new(module: &'m Module) -> Self {
        let instructions = Vec::from_iter(module.functions().flat_map(Function::instructions));
        Self {
            blocks: instructions.iter().map(|it| it.block()).collect(),
            values: instructions
                .iter()
                .map(|it| it.operands().last().unwrap_or(it.as_value()))
                .collect(),
            instructions,
        }
    }

    fn edit(&self, kind: usize, at: usize, distance: usize) -> Result<()> {
        let (at, near) = (at % self.values.len(), (at + distance) % self.values.len());
        let (it, other) = (self.instructions[at], self.instructions[near]);
        let (block, other_block) = (self.blocks[at], self.blocks[near]);
        let (value, other_value) = (self.values[at], self.values[near]);
        let builder = Builder::before(it);
        match kind {
            0 => it.erase(),
            1 => it
                .replace_all_uses_with(it.ty().poison()?)
                .and_then(|()| it.erase()),
            2 => it.move_before(other),
            3 => it.move_after(other),
            4 => it.set_operand(distance % 3, other_value),
            5 => it.set_successor(distance % 2, other_block),
            6 => it.split_block_before("tail").map(drop),
            7 => block.split_edge(distance % 2).map(drop),
            8 => block.move_after(other_block),
            9 => block
                .predecessors()
                .filter_map(Block::terminator)
                .try_for_each(Instruction::erase)
                .and_then(|()| block.erase()),
            10 => it
                .function()
                .erase_blocks(&Vec::from_iter(it.function().blocks())),
            11 => it
                .function()
                .replace_all_uses_with(other.function())
                .and_then(|()| it.function().erase()),
            12 => value.replace_all_uses_with(other_value),
            13 => builder.clone_instruction(other).map(drop),
            14 => builder.binary(other.opcode(), value, other_value).map(drop),
            15 => builder.cast(other.opcode(), value, other.ty()).map(drop),
            16 => builder
                .gep(
                    other.gep_source_type().unwrap_or(other.ty()),
                    value,
                    &[other_value, other_value],
                )
                .map(drop),
            17 => builder
                .inline_asm("", "r", it.ty(), &[other_value])
                .map(drop),
            18 => builder.phi(value.ty(), &[(value, other_block)]).map(drop),
            _ => builder.call(other.function(), &[value]).map(drop),
        }
    }
}

#[test]
fn senseless_edits_end_in_errors_or_valid_bitcode() {
    let sandbox = Sandbox::new();
    sandbox.sh(r#"clang++ -std=c++20 -O2 -g -emit-llvm -c "$PROGRAMS/passes/awkward.cpp""#);
    let bitcode = sandbox.read("awkward.bc");
    let config = Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let edits = proptest::collection::vec((0..EDITS, 0..10_000usize, 0..12usize), 1..40);
    let outcome = TestRunner::new(config).run(&edits, |edits| {
        let mut module = Module::parse(&bitcode, "awkward.bc").unwrap();
        let handles = Handles::new(&module);
        for (kind, at, distance) in edits {
            _ = handles.edit(kind, at, distance);
        }
        let cx = Context::new(&module);
        for function in module.functions() {
            prop_assert!(cx.loops(function).preorder().count() <= function.blocks().count());
            prop_assert!(
                cx.regions(function)
                    .postorder()
                    .all(|region| region.contains(region.entry()))
            );
        }
        drop(cx);
        module.sweep();
        prop_assert!(!module.to_text().is_empty());
        if module.verify().is_ok() {
            let copy = Module::parse(&module.to_bitcode(UseListOrder::Keep), "copy.bc");
            prop_assert!(copy.and_then(|copy| copy.verify()).is_ok());
        }
        Ok(())
    });
    outcome.unwrap();
}
