//! Edits of existing IR.

use std::collections::HashSet;

use pimcc::ir::UseListOrder;
use pimcc::prelude::*;

use super::ir::{COMPILE, DIAMOND, ask_everything, named, parse, refused};
use crate::support::Sandbox;

#[test]
fn splitting_every_edge_and_block_keeps_the_program_and_its_debug_records() -> Result<()> {
    let sandbox = Sandbox::new();
    let expected = sandbox.sh(&format!(
        "{COMPILE} -O2; clang++ awkward.bc -o plain; ./plain"
    ));
    let module = Module::parse(&sandbox.read("awkward.bc"), "awkward.bc")?;
    // Each debug record, with the opcode of the instruction that it comes before.
    let records = |module: &Module| {
        let text = module.to_string();
        let lines = Vec::from_iter(text.lines().map(str::trim));
        let record = |pair: &[&str]| {
            pair[0]
                .starts_with("#dbg_")
                .then(|| pair[1].starts_with("br label"))
        };
        Vec::from_iter(lines.windows(2).filter_map(record))
    };
    let before = records(&module);
    let mut split = HashSet::new();
    for block in Vec::from_iter(module.functions().flat_map(Function::blocks)) {
        let terminator = block.terminator().unwrap();
        for (index, target) in terminator.successors().enumerate() {
            let can_split = !target.is_exception_pad() && terminator.opcode() != Opcode::IndirectBr;
            assert_eq!(block.split_edge(index).is_ok(), can_split);
            split.extend(can_split.then_some(terminator.opcode()));
        }
        let first = block.first_insertion_point().unwrap();
        assert_eq!(first.split_block_before("tail")?, terminator.block());
    }
    assert_eq!(
        split,
        [Opcode::Br, Opcode::Switch, Opcode::Invoke, Opcode::CallBr].into()
    );
    module.verify()?;
    assert!(before.len() > 10 && before == records(&module));
    sandbox.write("split.bc", module.to_bitcode(UseListOrder::Drop));
    assert_eq!(sandbox.sh("clang++ split.bc -o split; ./split"), expected);
    Ok(())
}

#[test]
fn uses_are_replaced_everywhere_outside_a_block_or_by_choice() -> Result<()> {
    let module = parse(DIAMOND);
    let [a, b, l, p] = ["a", "b", "l", "p"].map(|name| named(&module, name));
    let (seven, nine) = (module.const_int(32, 7), module.const_int(32, 9));
    assert_eq!(a.replace_uses_outside_block(seven, a.block())?, 2);
    assert_eq!(
        (l.operand(0), p.as_phi().unwrap().incoming_from(a.block())),
        (Some(seven), Some(seven))
    );
    assert_eq!(a.replace_uses_if(nine, |found| found.index == 1)?, 1);
    assert_eq!(b.to_string(), "%b = mul i32 %a, 9");
    refused(
        a.replace_all_uses_with(module.const_int(8, 1)),
        "type i32 with one of type i8",
    );
    a.replace_all_uses_with(seven)?;
    assert!(!a.is_used());
    module.verify()
}

#[test]
fn handles_stay_harmless_after_an_erase() -> Result<()> {
    let mut module = parse(DIAMOND);
    let [a, b, l, p, call] = ["a", "b", "l", "p", "call"].map(|name| named(&module, name));
    let (entry, left, function) = (a.block(), l.block(), a.function());
    refused(b.erase(), "still uses it");
    refused(left.erase(), "still jumps to");

    let mut visited = Vec::new();
    for instruction in entry.instructions() {
        if instruction == a {
            call.erase()?;
            b.erase()?;
        }
        visited.push(instruction.opcode());
    }
    assert_eq!(visited, [Opcode::Add, Opcode::Br]);

    Builder::at_end(entry)
        .br(p.block())?
        .previous()
        .unwrap()
        .erase()?;
    left.erase()?;
    assert_eq!(Vec::from_iter(a.users()), [p.into()]);
    assert_eq!(function.blocks().count(), 2);
    for erased in [b, l, call] {
        assert!(erased.is_erased());
        ask_everything(erased.into(), &mut HashSet::new());
        assert!(!erased.to_string().is_empty());
        refused(erased.erase(), "erased");
        refused(p.set_operand(0, erased), "erased");
        refused(Builder::before(erased).unreachable(), "erased");
    }

    let (old, new) = (
        module.function("old").unwrap(),
        module.function("new").unwrap(),
    );
    let table = module
        .global_variable("table")
        .unwrap()
        .initializer()
        .unwrap();
    refused(old.erase(), "still used");
    old.replace_all_uses_with(new)?;
    old.erase()?;
    assert_eq!(
        (
            table.operand_count(),
            module.function("old"),
            module.functions().count()
        ),
        (1, None, 2)
    );
    refused(old.append_block("late"), "erased");
    module.verify()?;
    module.sweep();
    let text = module.to_string();
    assert!(
        text.contains("[ptr @new]") && !text.contains("declare"),
        "{text}"
    );
    module.verify()
}

#[test]
fn a_wrapper_that_replaces_a_function_can_still_call_it() -> Result<()> {
    let mut module = parse(&format!("{DIAMOND}\n@pointer = global ptr @old"));
    let old = module.function("old").unwrap();
    let wrapper = module.add_function("wrapper", old.value_type())?;
    old.replace_all_uses_with(wrapper)?;
    let builder = Builder::at_end(wrapper.append_block("")?);
    builder.ret(builder.call(old, &Vec::from_iter(wrapper.parameters()))?)?;
    refused(old.erase(), "still used");
    module.sweep();
    let text = module.to_string();
    for expected in [
        "[ptr @wrapper]",
        "global ptr @wrapper",
        "%2 = call i32 @old(i32 %0)",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    module.verify()
}

#[test]
fn instructions_and_blocks_move_and_clone() -> Result<()> {
    let module = parse(DIAMOND);
    let [b, l, p] = ["b", "l", "p"].map(|name| named(&module, name));
    let left = l.block();
    l.move_after(b)?;
    l.move_before(l)?;
    l.move_after(l)?;
    assert_eq!((b.next(), l.display_name()), (Some(l), "l".to_owned()));
    let copy = Builder::at_start(p.block()).clone_instruction(b)?;
    assert_eq!((p.next(), copy.opcode()), (Some(copy), Opcode::Mul));
    left.move_after(p.block())?;
    assert_eq!(p.function().blocks().next_back(), Some(left));
    module.verify()?;
    b.move_after(copy)?;
    refused(
        module.verify(),
        "in function `f`: Instruction does not dominate all uses",
    );
    Ok(())
}

#[test]
fn the_builder_refuses_what_would_crash_llvm() {
    let (module, other) = (parse(DIAMOND), parse(DIAMOND));
    let a = named(&module, "a");
    let (builder, int, byte) = (
        Builder::before(a),
        module.int_type(32),
        module.const_int(8, 1),
    );
    let pair = module.struct_type(&[int, int]).unwrap();
    let null = module.pointer_type().zero().unwrap();
    let edits = module.edit_count();
    refused(
        builder.binary(Opcode::Add, a, byte),
        "expected a value of type i32",
    );
    refused(
        builder.binary(Opcode::FAdd, a, a),
        "fadd cannot take type i32",
    );
    refused(
        builder.binary(Opcode::Add, a, named(&other, "a")),
        "another",
    );
    refused(
        builder.cast(Opcode::Trunc, byte, int),
        "cannot turn i8 into i32",
    );
    refused(builder.load(module.void_type(), null), "has no size");
    refused(builder.store(a, a), "expected a pointer");
    refused(builder.extract_value(pair.zero().unwrap(), 2), "no field 2");
    refused(builder.gep(pair, null, &[byte, a.into()]), "cannot index");
    refused(builder.call(a.function(), &[]), "cannot take 0 arguments");
    refused(
        builder.br(named(&module, "again").block()),
        "different functions",
    );
    refused(a.set_successor(0, a.block()), "no successor");
    refused(a.function().attributes().insert("byval"), "not a plain");
    refused(
        module.declare_function("table", a.function().value_type()),
        "already the name",
    );
    assert_eq!(module.edit_count(), edits);
}

#[test]
#[should_panic(expected = "cannot write bitcode: invalid IR in function `f`")]
fn broken_ir_never_reaches_the_bitcode_writer() {
    let module = parse(DIAMOND);
    named(&module, "b")
        .set_operand(0, named(&module, "again"))
        .unwrap();
    module.to_bitcode(UseListOrder::Keep);
}
