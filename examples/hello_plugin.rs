//! A plugin with two passes: one that looks, and one that edits.
//!
//!     cargo build --example hello_plugin
//!     pimcc --pim-load=target/debug/examples/libhello_plugin.so --pim-passes=hello,trace program.c

use pimcc::prelude::*;

fn hello<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    let loops = cx.loops(function).preorder().count();
    writeln!(cx, "hello, {}: {loops} loops", function.display_name());
    Ok(Changed::No)
}

fn trace<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    let module = cx.module();
    let signature = module.function_type(module.int_type(32), &[module.pointer_type()])?;
    let puts = module.declare_function("puts", signature)?;
    let text = module.add_c_string(format!("enter {}", function.display_name()))?;
    let entry = function.entry().context("no body")?;
    Builder::at_start(entry).call(puts, &[text.into()])?;
    Ok(Changed::Instructions)
}

pimcc::export_passes![
    Pass::function("hello", hello).describe("Greet each function"),
    Pass::function("trace", trace)
        .describe("Print each function's name when it is entered")
        .early(),
];
