//! `--pim-explain`: the plan, in words and command lines.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;

use super::cc1::Product;
use super::plan::{Compile, Step, Work};
use crate::passes::ExtensionPoint;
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
        Work::Unchanged(reason) => {
            command(&format!("the driver's own job, as {reason}"), &step.job)
        }
        Work::Compile(work) => compile(work),
        Work::Link(link) => {
            (link.explain(session)?.iter()).try_for_each(|(reason, line)| command(reason, line))
        }
        Work::Refused(error) => command(&format!("refused: {error:#}"), &step.job),
    }
}

fn compile(compile: &Compile) -> Result<()> {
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
        &compile.front_end(&compile.cc1, Product::Bitcode, ir),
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
    let Some((backend, obstacle)) = &compile.backend else {
        let output = compile.output.display();
        return Ok(writeln!(io::stdout(), "# write the IR to {output}")?);
    };
    let tool = match obstacle {
        None => "llc".to_owned(),
        Some(option) => format!(
            "{}'s back end, as only it honours {option}",
            compile.cc1.tool().name()
        ),
    };
    let pieces = match backend.reason_to_stay_whole() {
        None => "in parts if the module is large and safe to split".to_owned(),
        Some(reason) => format!("in one piece, as {reason}"),
    };
    command(
        &format!("generate code with {tool}; {pieces}"),
        &backend.command(ir, &compile.output),
    )
}
