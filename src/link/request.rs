//! What a link is asked to do.

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;

use crate::codegen::Split;
use crate::marking::Settings;
use crate::passes::{Pass, Pipeline, PipelineOptions, Registry};
use crate::toolchain::process::CommandLine;

/// One link job, with what the `--pim-*` flags ask of it.
pub struct LinkRequest {
    /// The linker and its arguments, as the compiler's driver would run them.
    pub job: CommandLine,
    /// The command line of that driver.
    pub call: CommandLine,
    /// The settings for bitcode that carries none of its own.
    pub settings: Settings,
    pub split: Split,
    pub registry: Registry,
    pub passes: PipelineOptions,
}

impl LinkRequest {
    /// Whether an argument of the driver starts with one of `prefixes`.
    pub(super) fn call_mentions(&self, prefixes: &[&str]) -> bool {
        let starts = |arg: &[u8]| prefixes.iter().any(|it| arg.starts_with(it.as_bytes()));
        self.call.args.iter().any(|arg| starts(arg.as_bytes()))
    }
}

/// The passes that `options` name, and then `built_in`. Compiles and links both build theirs here.
pub fn pipeline_with(
    registry: &Registry,
    options: &PipelineOptions,
    built_in: Vec<Pass>,
) -> Result<Pipeline> {
    let mut registry = registry.clone();
    for pass in built_in {
        registry.add(pass);
    }
    Pipeline::new(registry, options)
}
