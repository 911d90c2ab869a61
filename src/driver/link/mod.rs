//! Links through clang's own link line. Bitcode among the inputs is optimised, marked and turned
//! into objects first, so the last step is always a link of machine code.

mod backend;
mod cache;
mod codegen;
mod inputs;
mod line;
mod lto;
mod native;
mod producer;
mod rust;

use std::io::{self, Write};
use std::process::ExitStatus;

use anyhow::{Result, ensure};

use self::inputs::Inputs;
use self::line::Line;
use self::native::Native;
use self::rust::Crate;
use super::explain;
use super::plan::Request;
use super::session::Session;
use crate::marking::Marker;
use crate::toolchain::process::CommandLine;

pub struct Link {
    line: Line,
    native: Native,
}

impl Link {
    pub fn plan(job: CommandLine, request: &Request<'_>) -> Result<Self> {
        Ok(Self {
            native: Native::choose(&job, request.call, request.llvm)?,
            line: Line::new(job.args),
        })
    }

    pub fn explain(&self) -> Result<()> {
        if self.is_for_others() {
            let reason = "write indexes alone; compiles with -fthinlto-index mark the code";
            return explain::command(reason, &self.native.as_clang_would(&self.line));
        }
        if rust::kind(&self.line) == Some(Crate::BuildTool) {
            let reason = "link without markers, as the build itself runs this";
            return explain::command(reason, &self.native.build_tool(&self.line));
        }
        writeln!(
            io::stdout(),
            "# if inputs hold bitcode: lld plans its optimisation, and each module is optimised, \
             marked, and linked as an object"
        )?;
        self.native.explain(&self.line)
    }

    pub fn run(&self, request: &Request<'_>, session: &Session) -> Result<ExitStatus> {
        let Self { line, native } = self;
        let rust = rust::kind(line);
        if self.is_for_others() || rust == Some(Crate::BuildTool) {
            let job = match rust {
                Some(Crate::BuildTool) => native.build_tool(line),
                _ => native.as_clang_would(line),
            };
            return Ok(session.run_with(&job, |command| command)?.status);
        }
        // Most links hold no bitcode, and trying is quicker than opening every input.
        let tries_first = rust.is_none() && !line.asks_for_lto();
        if tries_first && !native.uses_lld() {
            // Without a plugin, it refuses bitcode.
            return native.conclude(line, session);
        }
        if tries_first && let Some(status) = native.attempt(line, session)? {
            return Ok(status);
        }
        let inputs = Inputs::gather(line, session)?;
        if inputs.has_bitcode() {
            return lto::link(&inputs, line, native, request, session);
        }
        ensure!(
            rust.is_none()
                || request.options.settings.marker == Marker::None
                || inputs::holds_marked_code(line),
            rust::NO_BITCODE
        );
        if tries_first {
            native.conclude(line, session)
        } else {
            native.run(line, session)
        }
    }

    /// The first half of a distributed ThinLTO build, which generates no code.
    fn is_for_others(&self) -> bool {
        self.line.lto_option("thinlto-index-only").is_some()
    }
}
