//! Copies, conditional arms and metadata.

use pimcc::ir::{Metadata, UseListOrder, ValueMap};
use pimcc::prelude::*;

use super::ir::{COMPILE, DIAMOND, named, parse, refused};
use crate::support::Sandbox;

fn tracked(sandbox: &Sandbox) -> Result<Module> {
    sandbox.sh(r#"clang++ -O2 -g -c -emit-llvm "$PROGRAMS/passes/tracked.cpp""#);
    Module::parse(&sandbox.read("tracked.bc"), "tracked.bc")
}

#[test]
fn tracked_stores_can_be_replaced_by_equal_ones() -> Result<()> {
    let sandbox = Sandbox::new();
    let module = tracked(&sandbox)?;
    let stores = module.functions().flat_map(Function::instructions);
    let stores = Vec::from_iter(stores.filter(|it| it.opcode() == Opcode::Store));
    assert!(stores.iter().any(|store| store.has_metadata("DIAssignID")));
    for store in stores {
        Builder::before(store).store(store.operand(0).unwrap(), store.operand(1).unwrap())?;
        store.erase()?;
    }
    sandbox.write("edited.bc", module.to_bitcode(UseListOrder::Drop));
    sandbox.sh("llc -filetype=obj edited.bc; llvm-dwarfdump --verify edited.o");
    Ok(())
}

#[test]
fn copied_blocks_have_debug_records_of_their_own_values() -> Result<()> {
    let module = tracked(&Sandbox::new())?;
    let function = module.function("_Z4fillii").unwrap();
    let mut map = ValueMap::new();
    function.clone_blocks(&Vec::from_iter(function.blocks()), &mut map)?;
    let blocks = Vec::from_iter(function.blocks());
    let (originals, copies) = blocks.split_at(blocks.len() / 2);
    for (original, copy) in map {
        original.set_name("original");
        copy.set_name("copy");
    }
    let text = |blocks: &[Block<'_>]| String::from_iter(blocks.iter().map(Block::to_string));
    let (originals, copies) = (text(originals), text(copies));
    assert!(
        copies.contains("#dbg_assign") && !copies.contains("%original"),
        "{copies}"
    );
    assert_eq!(
        originals.matches("#dbg_").count(),
        copies.matches("#dbg_").count()
    );
    module.verify()
}

#[test]
fn duplicates_of_functions_do_what_the_originals_do() -> Result<()> {
    let sandbox = Sandbox::new();
    let expected = sandbox.sh(&format!("{COMPILE} -O2; clang++ awkward.bc; ./a.out"));
    let module = Module::parse(&sandbox.read("awkward.bc"), "awkward.bc")?;
    for function in module.definitions() {
        let copy = function.duplicate("copy")?;
        assert!(copy.instructions().all(|it| it.location().is_none()));
        if !function.blocks().any(Block::has_address_taken) {
            function.replace_uses_if(copy, |_| true)?;
        }
    }
    assert!(module.to_string().contains("call noundef i32 @copy"));
    sandbox.write("copies.bc", module.to_bitcode(UseListOrder::Drop));
    assert_eq!(sandbox.sh("clang++ copies.bc; ./a.out"), expected);
    Ok(())
}

#[test]
fn a_copied_block_joins_the_phis_of_its_successors() -> Result<()> {
    let module = parse(DIAMOND);
    let [l, p] = ["l", "p"].map(|name| named(&module, name));
    let mut map = ValueMap::new();
    let copy = l.function().clone_blocks(&[l.block()], &mut map)?[0];
    assert_eq!(p.as_phi().unwrap().incoming_from(copy), Some(map[&*l]));
    module.verify()
}

#[test]
fn arms_run_as_their_condition_says_and_the_frame_stays_fixed() -> Result<()> {
    let module = parse(
        "define i32 @main(i32 %count) {
           %many = icmp ugt i32 %count, 1
           %sum = add i32 %count, 0
           %slot = alloca i32
           ret i32 0
         }",
    );
    let [many, sum, slot] = ["many", "sum", "slot"].map(|name| named(&module, name));
    let say = |block, text| {
        let text = module.add_c_string(text)?.into();
        Builder::at_start(block).call_named("puts", module.int_type(32), &[text])
    };
    refused(sum.split_if_then(sum), "expected a value of type i1");
    let both = sum.split_if_then_else(many)?;
    let one = sum.split_if_then(many)?;
    both.branch.set_branch_weights(&[1, 9])?;
    say(both.then, "then")?;
    say(both.otherwise, "else")?;
    say(one.then, "again")?;
    assert_eq!((slot.block(), one.otherwise), (both.head, both.tail));
    let sandbox = Sandbox::new();
    sandbox.write("arms.bc", module.to_bitcode(UseListOrder::Drop));
    assert_eq!(
        sandbox.sh("lli arms.bc; lli arms.bc x"),
        "else\nthen\nagain\n"
    );
    Ok(())
}

#[test]
fn metadata_comes_back_from_bitcode() -> Result<()> {
    fn operands(module: &Module) -> Result<[Metadata<'_>; 4]> {
        Ok([
            Metadata::String(b"a\0b"),
            Metadata::Constant(module.const_int(32, 7)),
            Metadata::Node(module.metadata_node(&[Metadata::Constant(module.const_int(8, 1))])?),
            Metadata::Null,
        ])
    }
    let module = parse(DIAMOND);
    let (a, node) = (
        named(&module, "a"),
        module.metadata_node(&operands(&module)?)?,
    );
    a.set_metadata("mine", node)?;
    a.function().set_metadata("mine", node)?;
    module.add_named_metadata("mine", node)?;
    refused(a.set_metadata("dbg", node), "cannot change");
    refused(
        module.metadata_node(&[Metadata::Constant(*a)]),
        "cannot hold",
    );

    let copy = Module::parse(&module.to_bitcode(UseListOrder::Drop), "copy.bc")?;
    let (a, node) = (named(&copy, "a"), copy.named_metadata("mine")[0]);
    assert_eq!(node.operands(), operands(&copy)?);
    assert_eq!(
        [a.metadata("mine"), a.function().metadata("mine")],
        [Some(node); 2]
    );
    a.remove_metadata("mine")?;
    assert_eq!(a.metadata("mine"), None);
    Ok(())
}
