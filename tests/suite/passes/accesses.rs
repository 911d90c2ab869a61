//! The view of memory accesses.

use pimcc::ir::UseListOrder;
use pimcc::prelude::*;

use super::ir::parse;
use super::opt::sandbox;
use crate::support::Sandbox;

#[test]
fn reported_bytes_are_those_that_the_processor_touches() {
    let sandbox = sandbox();
    for flags in ["-O0", "-O2 -g", "-O2 -fno-builtin"] {
        let verdicts = sandbox.sh(&format!(
            r#"pimcc {flags} -mavx2 --pim-load=plugins/libtracer.so --pim-passes=trace --pim-only='case_*' \
                 "$PROGRAMS/passes/accesses.c"; ./a.out"#
        ));
        assert_eq!(
            verdicts.matches(" right\n").count(),
            20,
            "{flags}\n{verdicts}"
        );
    }
}

/// The kind, offset and size of each span of `call`, which is computed but never run.
fn spans_of(call: &str, is_merged: bool) -> Result<String> {
    let module = parse(&format!("define i32 @main() {{ {call}\n ret i32 0 }}"));
    let instruction = module
        .function("main")
        .unwrap()
        .instructions()
        .next()
        .unwrap();
    let (builder, int) = (Builder::before(instruction), module.int_type(32));
    let printf = module.variadic_function_type(int, &[module.pointer_type()])?;
    let printf = module.declare_function("printf", printf)?;
    for access in instruction.memory_accesses() {
        let format = module.add_c_string(format!("{} %ld+%ld,", access.kind()))?;
        let spans = if is_merged {
            access.merged_spans()
        } else {
            access.spans()
        };
        for span in spans? {
            builder.call(printf, &[format.into(), span.address, span.size])?;
        }
    }
    instruction.erase()?;
    let sandbox = Sandbox::new();
    sandbox.write("spans.bc", module.to_bitcode(UseListOrder::Drop));
    let printed = sandbox.sh("lli spans.bc");
    let touched = printed
        .split_terminator(',')
        .filter(|span| !span.ends_with("+0"));
    Ok(Vec::from_iter(touched).join(", "))
}

/// Few processors can run these, so the answers are those of the instruction set's manual.
#[test]
fn avx512_and_amx_accesses_are_as_the_manual_says() -> Result<()> {
    for (call, expected) in [
        (
            "call <2 x i64> @llvm.x86.avx512.mask.gather3siv2.di(<2 x i64> poison, ptr null,
               <4 x i32> <i32 3, i32 -2, i32 7, i32 7>, <2 x i1> splat (i1 true), i32 4)",
            "load 12+8, load -8+8",
        ),
        (
            "call void @llvm.x86.avx512.mask.scatterdiv4.si(ptr null, <2 x i1> <i1 false, i1 true>,
               <2 x i64> <i64 1, i64 5>, <4 x i32> poison, i32 8)",
            "store 40+4",
        ),
        (
            "call void @llvm.x86.avx512.mask.pmovs.qw.mem.256(ptr null, <4 x i64> poison, i8 250)",
            "store 2+2, store 6+2",
        ),
        (
            "call x86_amx @llvm.x86.tileloadd64.internal(i16 2, i16 24, ptr null, i64 100)",
            "load 0+24, load 100+24",
        ),
        (
            "call void @llvm.x86.movdir64b(ptr null, ptr inttoptr (i64 70 to ptr))",
            "load 70+64, store 0+64",
        ),
        (
            "call void @llvm.prefetch.p0(ptr null, i32 0, i32 0, i32 1)",
            "",
        ),
    ] {
        assert_eq!(spans_of(call, false)?, expected, "{call}");
    }
    Ok(())
}

#[test]
fn a_merged_span_runs_from_the_first_lane_that_is_on_to_the_last() -> Result<()> {
    for (mask, expected) in [
        ("<i1 0, i1 1, i1 0, i1 1, i1 0>", "store 2+6"),
        ("splat (i1 true)", "store 0+10"),
        ("zeroinitializer", ""),
    ] {
        let call = format!(
            "call void @llvm.masked.store.v5i16.p0(<5 x i16> poison, ptr null, <5 x i1> {mask})"
        );
        assert_eq!(spans_of(&call, true)?, expected);
    }
    Ok(())
}
