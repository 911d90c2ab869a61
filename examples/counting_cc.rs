//! A compiler whose programs report, at exit, the bytes that each file's code loaded and stored.
//!
//!     cargo build --example counting_cc
//!     target/debug/examples/counting_cc -O2 program.c

use std::process::ExitCode;

use pimcc::driver::Compiler;
use pimcc::prelude::*;

fn count_traffic<'m>(module: &'m Module, _: &Context<'m>) -> Result<Changed> {
    let word = module.int_type(64);
    let counter = |name| -> Result<Value<'m>> {
        let counter = module.add_global_variable(name, word)?;
        counter.set_initializer(word.zero()?)?;
        counter.set_linkage(Linkage::Internal);
        Ok(counter.into())
    };
    let (loaded, stored) = (counter("bytes_loaded")?, counter("bytes_stored")?);

    for access in module.functions().flat_map(Function::instructions) {
        let (counter, data) = match (access.opcode(), access.operand(0)) {
            (Opcode::Load, _) => (loaded, access.into()),
            (Opcode::Store, Some(data)) => (stored, data),
            _ => continue,
        };
        let bytes = data.ty().size().context("an access has no fixed size")?;
        Builder::before(access).atomic_add(counter, word.const_int(bytes)?)?;
    }
    report_at_exit(module, loaded, stored)?;
    Ok(Changed::Yes)
}

fn report_at_exit<'m>(module: &'m Module, loaded: Value<'m>, stored: Value<'m>) -> Result<()> {
    let (int, word) = (module.int_type(32), module.int_type(64));
    let dprintf = module.variadic_function_type(int, &[int, module.pointer_type()])?;
    let dprintf = module.declare_function("dprintf", dprintf)?;
    let report = module.add_function(
        "report_traffic",
        module.function_type(module.void_type(), &[])?,
    )?;
    report.set_linkage(Linkage::Internal);

    let builder = Builder::at_end(report.append_block("entry")?);
    let arguments = [
        int.const_int(2)?,
        module
            .add_c_string("%s: %lu bytes loaded, %lu stored\n")?
            .into(),
        module.add_c_string(module.source_file_name())?.into(),
        builder.load(word, loaded)?.into(),
        builder.load(word, stored)?.into(),
    ];
    builder.call(dprintf, &arguments)?;
    builder.ret_void()?;
    module.add_destructor(report, u16::MAX)
}

fn main() -> ExitCode {
    Compiler::new()
        .with_pass(Pass::module("count-traffic", count_traffic).always())
        .main()
}
