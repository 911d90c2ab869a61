//! LLVM's own passes. They run in the `opt` program, so that pimcc need not link them.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};

use super::changed::Changed;
use super::pass::{Body, Origin, Pass};
use crate::ir::{Module, UseListOrder};
use crate::toolchain::{Llvm, Tool};

impl Pass {
    /// Whatever `opt -passes=` accepts, such as `mem2reg` or `function(sroa,dce)`, as one pass.
    pub fn llvm(pipeline: &str) -> Self {
        let argument = format!("-passes={pipeline}");
        let body = Body::OnModule(Arc::new(move |module, _, report| {
            *module = run(&argument, module, report)?;
            Ok(Changed::Yes)
        }));
        Self {
            origin: Origin::Llvm,
            ..Self::new(pipeline, body)
        }
    }
}

fn opt(arguments: &[&str], input: Vec<u8>) -> Result<std::process::Output> {
    let program = Llvm::find()?.tool(Tool::Opt)?;
    let command = duct::cmd(&program, arguments).stdin_bytes(input);
    let output = command.stdout_capture().stderr_capture().unchecked().run();
    output.with_context(|| format!("cannot run {}", program.display()))
}

fn run(argument: &str, module: &Module, report: &mut Vec<u8>) -> Result<Module> {
    // Some passes print to stdout, so the module comes back through a file.
    let result = tempfile::NamedTempFile::new().context("cannot create a temporary file")?;
    let destination = format!("-o={}", result.path().display());
    let output = opt(
        &[argument, &destination],
        module.to_bitcode(UseListOrder::Keep),
    )?;
    if !output.status.success() {
        bail!(
            "opt failed ({}): {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim_end()
        );
    }
    report.extend(output.stdout);
    report.extend(output.stderr);
    Module::parse(
        &std::fs::read(result.path())?,
        &String::from_utf8_lossy(&module.name()),
    )
}

/// The names of LLVM's passes, without their parameters.
pub(crate) fn pass_names() -> Result<Vec<String>> {
    let listing = opt(&["--print-passes"], Vec::new())?.stdout;
    let mut names = Vec::new();
    let mut in_passes = false;
    for line in String::from_utf8_lossy(&listing).lines() {
        match line.strip_prefix("  ") {
            Some(name) if in_passes => names.extend(name.split('<').next().map(str::to_owned)),
            Some(_) => {}
            None => in_passes = line.contains("passes"),
        }
    }
    Ok(names)
}
