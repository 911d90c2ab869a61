//! Builds a program from nothing, which prints the factorial of 10, and writes it as text IR.
//!
//!     cargo run --example generate > factorial.ll
//!     pimcc factorial.ll -o factorial

use std::io::Write;

use pimcc::prelude::*;

fn define_factorial(module: &Module) -> Result<Function<'_>> {
    let word = module.int_type(64);
    let one = module.const_int(64, 1);
    let function = module.add_function("factorial", module.function_type(word, &[word])?)?;
    let n = function.parameters().next().context("no parameter")?;
    let entry = function.append_block("entry")?;
    let body = function.append_block("body")?;
    let done = function.append_block("done")?;

    Builder::at_end(entry).br(body)?;

    let builder = Builder::at_end(body);
    let factor = builder.phi(word, &[(one, entry)])?;
    let product = builder.phi(word, &[(one, entry)])?;
    let next_product = builder.binary(Opcode::Mul, product, factor)?;
    factor.add_incoming(builder.binary(Opcode::Add, factor, one)?, body)?;
    product.add_incoming(next_product, body)?;
    builder.cond_br(builder.icmp(IntPredicate::Ult, factor, n)?, body, done)?;

    Builder::at_end(done).ret(next_product)?;
    Ok(function)
}

fn main() -> Result<()> {
    let module = Module::new("factorial");
    let factorial = define_factorial(&module)?;
    let int = module.int_type(32);
    let printf = module.variadic_function_type(int, &[module.pointer_type()])?;
    let printf = module.declare_function("printf", printf)?;

    let main = module.add_function("main", module.function_type(int, &[])?)?;
    let builder = Builder::at_end(main.append_block("entry")?);
    let result = builder.call(factorial, &[module.const_int(64, 10)])?;
    builder.call(
        printf,
        &[module.add_c_string("%lu\n")?.into(), result.into()],
    )?;
    builder.ret(int.zero()?)?;

    module.verify()?;
    Ok(std::io::stdout().write_all(&module.to_text())?)
}
