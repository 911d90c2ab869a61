//! `--pim-explain`: the plan, in words and command lines.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;

use super::cc1::Product;
use super::plan::{Compile, Step, Work};
use crate::passes::ExtensionPoint;
use crate::toolchain::Llvm;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;

/// Prints a reason, and the command that follows from it.
pub fn command(reason: &str, line: &CommandLine) -> Result<()> {
    let mut out = io::stdout();
    writeln!(out, "# {reason}")?;
    Ok(out.write_all(&line.printed())?)
}

pub fn step(step: &Step, session: &Session) -> Result<()> {
    match &step.work {
        Work::Unchanged(reason) => command(&format!("clang's own job, as {reason}"), &step.job),
        Work::Compile(work) => compile(work, &session.llvm),
        Work::Link(link) => {
            (link.explain(session)?.iter()).try_for_each(|(reason, line)| command(reason, line))
        }
        Work::Refused(error) => command(&format!("refused: {error:#}"), &step.job),
    }
}

fn compile(compile: &Compile, llvm: &Llvm) -> Result<()> {
    let ir = Path::new("TEMPORARY.bc");
    let passes = |point| {
        let passes = compile.pipeline.passes().iter();
        let names: Vec<_> = passes
            .filter(|pass| pass.extension_point() == point)
            .map(|pass| pass.name())
            .collect();
        writeln!(io::stdout(), "# passes, in-process: {}", names.join(", "))
    };
    command(
        "compile to LLVM IR",
        &compile.front_end(Product::Bitcode, ir),
    )?;
    if compile.has_early_passes() {
        passes(ExtensionPoint::Early)?;
        command(
            "optimise after the early passes",
            &compile.optimiser(ir, Product::Bitcode, ir),
        )?;
    }
    if !compile.is_finished_by_link {
        passes(ExtensionPoint::Late)?;
    }
    if compile.product.is_ir() {
        return Ok(writeln!(
            io::stdout(),
            "# write the IR to {}",
            compile.output.display()
        )?);
    }
    let reason = match &compile.llc_flags {
        Ok(_) if compile.may_halve() => {
            "generate code with llc, in two halves if the module is large".to_owned()
        }
        Ok(_) => "generate code with llc".to_owned(),
        Err(option) => format!("generate code with clang's back end, as only it honours {option}"),
    };
    command(&reason, &compile.back_end(llvm, ir, &compile.output)?)
}
