//! Reading, building and writing IR.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, HashSet};

use pimcc::ir::{TailCall, UseListOrder};
use pimcc::prelude::*;

use crate::support::Sandbox;

pub const DIAMOND: &str = "
    @table = global [1 x ptr] [ptr @old]
    define internal i32 @old(i32 %x) { %again = call i32 @old(i32 %x) ret i32 %again }
    define internal i32 @new(i32 %x) { ret i32 %x }
    define i32 @f(i32 %x, i1 %c) {
    entry:
      %a = add i32 %x, 1
      %b = mul i32 %a, %a
      %call = tail call i32 @old(i32 %b)
      br i1 %c, label %left, label %join
    left:
      %l = sub i32 %a, 2
      br label %join
    join:
      %p = phi i32 [ %a, %entry ], [ %l, %left ]
      ret i32 %p
    }";

pub const COMPILE: &str = r#"clang++ -std=c++20 -g -emit-llvm -c "$PROGRAMS/passes/awkward.cpp""#;

pub fn parse(text: &str) -> Module {
    let module = Module::parse(text.as_bytes(), "test.ll").unwrap();
    module.verify().unwrap();
    module
}

pub fn named<'m>(module: &'m Module, name: &str) -> Instruction<'m> {
    module
        .functions()
        .flat_map(Function::instructions)
        .find(|found| found.has_name(name))
        .unwrap()
}

#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: Result<T>, reason: &str) {
    let message = format!("{:#}", result.unwrap_err());
    assert!(message.contains(reason), "{message}");
}

/// Asks every question of a value and of the constants in it, whether or not it applies.
pub fn ask_everything<'m>(value: Value<'m>, seen: &mut HashSet<Value<'m>>) {
    if !seen.insert(value) {
        return;
    }
    let ty = value.ty();
    let _ = (
        ty.int_width(),
        ty.element_count(),
        ty.elements().count(),
        ty.is_packed(),
    );
    let _ = (
        value.name(),
        value.constant_words(),
        value.constant_data(),
        value.constant_opcode(),
    );
    let _ = (
        value.gep_source_type(),
        value.as_f64(),
        value.addressed_block(),
    );
    // SAFETY: nothing is done with the results.
    let _ = unsafe { (ty.to_inkwell(), value.to_inkwell()) };
    let _ = value
        .as_global()
        .map(|global| (global.linkage(), global.section(), global.aliasee()));
    for found in value.uses() {
        assert_eq!(found.user.operand(found.index), Some(value));
    }
    if let Some(it) = value.as_instruction() {
        let _ = (
            it.alignment(),
            it.ordering(),
            it.is_volatile(),
            it.shuffle_mask(),
            it.indices(),
            it.condition(),
        );
        let _ = (
            it.int_predicate(),
            it.float_predicate(),
            it.allocated_count(),
            it.atomic_operation(),
        );
        let _ = (
            it.inlined_locations().count(),
            it.switch_cases().count(),
            it.accessed_address(),
            it.memory_accesses(),
            it.loop_locations().count(),
        );
        let _ = it.as_call().map(|call| {
            (
                call.arguments().count(),
                call.inline_asm(),
                call.tail_call(),
            )
        });
        assert!(
            it.successors()
                .all(|next| next.predecessors().any(|from| from == it.block()))
        );
    }
    for operand in value
        .operands()
        .filter(|operand| operand.as_instruction().is_none())
    {
        ask_everything(operand, seen);
    }
}

#[test]
fn views_cover_what_clang_and_rustc_emit() {
    let sandbox = Sandbox::new();
    sandbox.write("words.rs", "fn main() { let mut words: Vec<_> = std::env::args().collect(); words.sort(); println!(\"{words:?}\"); }");
    sandbox.sh(&format!(
        "{COMPILE} -O2 -o late.bc; {COMPILE} -O2 -Xclang -disable-llvm-passes -o early.bc
         (cd \"$ROOT\" && rustc -O -g --emit=llvm-bc -o \"$OLDPWD/rust.bc\" \"$OLDPWD/words.rs\")"
    ));
    for file in ["late.bc", "early.bc", "rust.bc"] {
        let module = Module::parse(&sandbox.read(file), file).unwrap();
        let mut seen = HashSet::new();
        let mut ours = BTreeMap::<_, usize>::new();
        for instruction in module.functions().flat_map(Function::instructions) {
            ask_everything(instruction.into(), &mut seen);
            *ours
                .entry(instruction.opcode().name().replace('_', ""))
                .or_default() += 1;
        }
        let text = sandbox.sh(&format!("llvm-dis {file} -o -"));
        let mut theirs = BTreeMap::new();
        for line in text
            .lines()
            .filter_map(|line| line.strip_prefix("  "))
            .filter(|line| !line.starts_with([' ', ']']))
        {
            let line = if line.starts_with('%') {
                line.split_once(" = ").unwrap().1
            } else {
                line
            };
            let opcode = line
                .split([' ', ','])
                .find(|word| !word.ends_with("tail"))
                .unwrap();
            *theirs.entry(opcode.to_owned()).or_default() += 1;
        }
        assert_eq!(ours, theirs, "{file}");
    }
}

#[test]
fn bitcode_keeps_use_list_order_only_on_request() -> Result<()> {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{COMPILE} -O2 -Xclang -emit-llvm-uselists"));
    let module = Module::parse(&sandbox.read("awkward.bc"), "awkward.bc")?;
    let orders = |file: &str| {
        sandbox.sh(&format!(
            "llvm-dis -preserve-ll-uselistorder {file} -o - | grep -a uselistorder || true"
        ))
    };
    for order in [UseListOrder::Keep, UseListOrder::Drop, UseListOrder::Keep] {
        sandbox.write("copy.bc", module.to_bitcode(order));
        assert_eq!(
            orders("copy.bc") == orders("awkward.bc"),
            order == UseListOrder::Keep
        );
    }
    Ok(())
}

#[test]
fn constructors_and_destructors_join_those_of_the_program() -> Result<()> {
    let sandbox = Sandbox::new();
    sandbox.write(
        "hooks.c",
        r#"int puts(const char *);
        __attribute__((constructor)) void own(void) { puts("own"); }
        void first(void) { puts("first"); }
        void last(void) { puts("last"); }
        int main(void) { puts("main"); }"#,
    );
    sandbox.sh("clang -emit-llvm -c hooks.c");
    let module = Module::parse(&sandbox.read("hooks.bc"), "hooks.bc")?;
    let function = |name| module.function(name).unwrap();
    module.add_constructor(function("first"), 200)?;
    module.add_destructor(function("last"), 200)?;
    refused(
        module.add_constructor(function("main"), 200),
        "take and return nothing",
    );
    module.verify()?;
    sandbox.write("hooked.bc", module.to_bitcode(UseListOrder::Keep));
    assert_eq!(
        sandbox.sh("clang hooked.bc -o hooked; ./hooked"),
        "first\nown\nmain\nlast\n"
    );
    Ok(())
}

#[test]
fn built_code_runs() -> Result<()> {
    let module = Module::new("built");
    let int = module.int_type(32);
    let pair = module.struct_type(&[int, int])?;
    let main = module.add_function("main", module.function_type(int, &[])?)?;
    let [entry, right, wrong] =
        ["entry", "right", "wrong"].map(|name| main.append_block(name).unwrap());
    let number = |value| module.const_int(32, value);
    let counter = module.add_global_variable("counter", int)?;
    counter.set_initializer(number(30))?;

    let builder = Builder::at_end(entry);
    let both = builder.inline_asm(
        "movl $$5, $0; leal 1($2), $1",
        "=&r,=r,r",
        pair,
        &[module.const_int(64, 6)],
    )?;
    let slot = builder.alloca(pair)?;
    builder.store(both, slot)?;
    builder.atomic_add(counter, builder.extract_value(both, 0)?)?;
    let second = builder.load(int, builder.gep(pair, slot, &[number(0), number(1)])?)?;
    let sum = builder.binary(Opcode::Add, builder.load(int, counter)?, second)?;
    builder.switch(
        builder.cast(Opcode::Trunc, sum, module.int_type(8))?,
        wrong,
        &[(42, right)],
    )?;
    Builder::at_end(right).ret(sum)?;
    Builder::at_end(wrong).ret(number(1))?;
    module.verify()?;

    let sandbox = Sandbox::new();
    sandbox.write("built.ll", module.to_text());
    assert_eq!(
        sandbox.sh("clang -w built.ll -o built; ./built || echo $?"),
        "42\n"
    );
    Ok(())
}

#[test]
fn attributes_and_assembly_show_in_text_ir() -> Result<()> {
    let module = parse(&format!("module asm \"# first\"\n{DIAMOND}"));
    let call = named(&module, "call").as_call().unwrap();
    let attributes = call.function().attributes();
    attributes.insert("noinline")?;
    attributes.insert("cold")?;
    attributes.remove("cold");
    attributes.set("uwtable", 1)?;
    attributes.set_string("key", "value");
    call.argument_attributes(0).unwrap().insert("zeroext")?;
    call.set_tail_call(TailCall::NoTail)?;
    module.append_asm(".incbin \"missing\"");
    assert_eq!(
        (attributes.get("uwtable"), attributes.get_string("key")),
        (Some(1), Some(&b"value"[..]))
    );
    assert!(!attributes.has("cold") && !call.has_attribute("noinline"));
    let text = Module::parse(&module.to_bitcode(UseListOrder::Keep), "copy")?.to_string();
    for expected in [
        "{ noinline uwtable(sync) \"key\"=\"value\" }",
        "notail call i32 @old(i32 zeroext %b)",
        "# first\"\nmodule asm \".incbin",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    Ok(())
}

#[test]
fn constants_are_read_exactly() {
    let module = parse(
        r#"@wide = global i128 36893488147419103239
        @long = global x86_fp80 0xK3FFF8000000000000001
        @half = global float -0.5
        @lanes = global <2 x i32> splat (i32 7)
        @text = global [2 x i16] [i16 258, i16 3]"#,
    );
    let value = |name| module.global_variable(name).unwrap().initializer().unwrap();
    assert_eq!(
        (value("wide").constant_words(), value("wide").as_u64()),
        (Some(vec![7, 2]), None)
    );
    assert_eq!(
        value("long").constant_words(),
        Some(vec![(1 << 63) + 1, 0x3fff])
    );
    assert_eq!(
        value("half").constant_words(),
        Some(vec![(-0.5f32).to_bits().into()])
    );
    assert_eq!(
        (value("text").ty().size(), module.void_type().size()),
        (Some(4), None)
    );
    assert_eq!(value("lanes").ty().const_int(7).unwrap(), value("lanes"));
    assert_eq!(value("text").constant_data(), Some(&[2, 1, 3, 0][..]));
}

#[test]
fn inkwell_edits_the_same_module() -> Result<()> {
    let (module, other) = (parse(DIAMOND), parse(DIAMOND));
    let b = named(&module, "b");
    // SAFETY: inkwell only adds an instruction.
    unsafe {
        let negated = module.with_inkwell(|theirs| {
            let builder = theirs.get_context().create_builder();
            builder.position_before(&b.to_inkwell());
            builder.build_int_neg(
                b.operand(0).unwrap().to_inkwell().unwrap().into_int_value(),
                "negated",
            )
        })?;
        b.set_operand(0, module.value_from_inkwell(negated)?)?;
        assert_eq!(b.to_string(), "%b = mul i32 %negated, %a");
        assert_eq!(
            module.block_from_inkwell(b.block().to_inkwell())?,
            b.block()
        );
        refused(other.value_from_inkwell(negated), "not in this module");
    }
    module.verify()
}
