//! The tool that turns IR into machine code, and one run of it.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Output;

use anyhow::{Context, Result};

use crate::ir::{Module, UseListOrder};
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;
use crate::toolchain::{Llvm, Tool};

/// Like clang's own back end, llc need not verify the IR. It would do so twice with debug information.
const LLC_TRUSTS_INPUT: [&str; 2] = ["-disable-verify", "-disable-auto-upgrade-debug-info"];

/// When a module's code is generated in parts, which can use several cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Split {
    /// When the module is large
    #[default]
    Auto,
    /// At any size, if that is known to be safe
    Always,
    /// Never
    Never,
}

/// A code generator with its flags.
#[derive(Clone, Debug)]
pub struct Backend {
    /// The command, which still lacks its input and output.
    command: CommandLine,
    split: Split,
    /// Why modules must stay whole, if they must.
    whole_because: Option<String>,
}

impl Backend {
    /// llc, which writes an object.
    pub fn llc(llvm: &Llvm, flags: Vec<OsString>) -> Result<Self> {
        let command = CommandLine::new(llvm.tool(Tool::Llc)?, flags);
        Ok(Self {
            command: command.with(LLC_TRUSTS_INPUT).with(["-filetype=obj"]),
            split: Split::default(),
            whole_because: None,
        })
    }

    /// Chooses when modules are split.
    pub fn splitting(self, split: Split) -> Self {
        Self { split, ..self }
    }

    /// Keeps every module whole, for a reason that the flags do not show.
    pub fn whole_because(mut self, reason: impl Into<String>) -> Self {
        self.whole_because.get_or_insert(reason.into());
        self
    }

    /// Writes the code of `module` to `output`, and returns the tool's status and messages.
    /// `unchanged` is a file that already holds the module.
    pub fn generate(
        &self,
        module: Module,
        unchanged: Option<&Path>,
        output: &Path,
        session: &Session,
    ) -> Result<Output> {
        let folder = tempfile::tempdir_in(session.scratch())?;
        let written = folder.path().join("whole.bc");
        if unchanged.is_none() {
            fs::write(&written, module.to_bitcode(UseListOrder::Drop))
                .with_context(|| format!("cannot write {}", written.display()))?;
        }
        drop(module);
        let ir = unchanged.unwrap_or(&written);
        session.run(&self.command.clone().with(["-o"]).with([output, ir]))
    }
}
