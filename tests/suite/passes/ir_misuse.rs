//! Random edits through the safe API, most of them senseless. None may crash, and none may
//! leave debug information that the verifier refuses.

use pimcc::ir::{UseListOrder, ValueMap};
use pimcc::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::ir::COMPILE;
use crate::support::Sandbox;

const EDITS: usize = 31;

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
            19 => {
                let copy = builder.clone_instruction(it)?;
                it.replace_all_uses_with(copy).and_then(|()| it.erase())
            }
            20 => it.split_if_then(it.module().const_int(1, 1)).map(drop),
            21 => it.split_if_then_else(other).map(drop),
            22 => (it
                .function()
                .clone_blocks(&[other_block], &mut ValueMap::new()))
            .map(drop),
            23 => it.function().duplicate("copy").map(drop),
            24 => it.remap_operands(&[(value, other_value), (*block, *other_block)].into()),
            25 => {
                (it.memory_accesses().into_iter()).try_for_each(|access| access.spans().map(drop))
            }
            26 => it.replace_uses_outside_block(other, block).map(drop),
            27 => {
                let far = self.instructions[at * distance % self.instructions.len()];
                it.move_before(far)
            }
            28 => {
                let callee = value.as_function().context("not a function")?;
                Builder::at_end(callee.append_block("")?)
                    .unreachable()
                    .map(drop)
            }
            29 => {
                let rest = Vec::from_iter(std::iter::successors(Some(it), |it| it.next()));
                builder.unreachable()?;
                rest.into_iter().rev().try_for_each(Instruction::erase)
            }
            _ => builder.call(other.function(), &[value]).map(drop),
        }
    }
}

/// `PROPTEST_CASES` asks for a longer run.
fn runner() -> TestRunner {
    TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    })
}

#[test]
fn edits_that_are_valid_without_debug_information_are_valid_with_it() {
    let sandbox = Sandbox::new();
    sandbox.sh(r#"clang++ -O2 -g -S -emit-llvm "$PROGRAMS/passes/tracked.cpp" -o - | tee tracked.ll | llvm-as -o with.bc
        grep -q dbg_assign tracked.ll; grep -q DIArgList tracked.ll; opt -strip-debug with.bc -o without.bc"#);
    let files = ["with.bc", "without.bc"].map(|name| sandbox.read(name));
    let edits = proptest::collection::vec((0..EDITS, 0..10_000usize, 0..12usize), 1..12);
    let outcome = runner().run(&edits, |edits| {
        let [with, without] = files
            .each_ref()
            .map(|file| Module::parse(file, "tracked.bc").unwrap());
        let handles = [&with, &without].map(Handles::new);
        for (kind, at, distance) in edits {
            for handles in &handles {
                _ = handles.edit(kind, at, distance);
            }
            if without.verify().is_ok() {
                prop_assert_eq!(with.verify().map_err(|error| error.to_string()), Ok(()));
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn senseless_edits_end_in_errors_or_valid_bitcode() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{COMPILE} -O2"));
    let bitcode = sandbox.read("awkward.bc");
    let edits = proptest::collection::vec((0..EDITS, 0..10_000usize, 0..12usize), 1..40);
    let outcome = runner().run(&edits, |edits| {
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
