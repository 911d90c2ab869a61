//! A plugin for pimcc. Build it with `cargo build`, and use it with
//! `pimcc --pim-load=target/debug/lib@LIBRARY@.so --pim-passes=@NAME@ -c file.c`.

use pimcc::prelude::*;

/// Turns each multiplication by a power of two into a shift.
fn shifts<'m>(block: Block<'m>, cx: &Context<'m>) -> Result<Changed> {
    let mut changed = Changed::No;
    for mul in block.instructions().filter(|it| it.opcode() == Opcode::Mul) {
        let (Some(left), Some(right)) = (mul.operand(0), mul.operand(1)) else {
            continue;
        };
        let Some(factor) = right.as_u64().filter(|n| n.is_power_of_two()) else {
            continue;
        };
        let amount = mul.ty().const_int(factor.ilog2().into())?;
        mul.replace_all_uses_with(Builder::before(mul).binary(Opcode::Shl, left, amount)?)?;
        mul.erase()?;
        let function = block.function().display_name();
        writeln!(cx, "{function}: times {factor} is now a shift");
        changed = Changed::Instructions;
    }
    Ok(changed)
}

fn pass() -> Pass {
    Pass::block("@NAME@", shifts).describe("Turn multiplications into shifts")
}

pimcc::export_passes![pass()];

#[test]
fn times_eight_becomes_a_shift_by_three() -> Result<()> {
    let text = "define i32 @scale(i32 %x) { %y = mul i32 %x, 8  ret i32 %y }";
    let mut module = Module::parse(text.as_bytes(), "scale.ll")?;
    let report = pass().run_alone(&mut module, "")?;
    assert_eq!(report, "scale: times 8 is now a shift\n");
    assert!(module.to_string().contains("shl i32 %x, 3"));
    Ok(())
}
