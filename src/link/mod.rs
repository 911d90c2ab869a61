//! Links through clang's own link line. Bitcode among the inputs is optimised, marked and turned
//! into objects first, so the last step is always a link of machine code.

mod backend;
mod cache;
mod checks;
mod codegen;
mod fit;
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
use crate::driver::explain;
use crate::driver::plan::Request;
use crate::marking::Marker;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;

pub struct Link {
    line: Line,
    native: Native,
}

impl Link {
    pub fn plan(job: CommandLine, request: &Request<'_>) -> Result<Self> {
        let native = Native::choose(&job, request.call, request.llvm)?;
        let line = Line::new(job.args, native.unnamed_folders());
        Ok(Self { line, native })
    }

    pub fn explain(&self) -> Result<()> {
        if let Some((reason, job)) = self.unmarked() {
            return explain::command(reason, &job);
        }
        writeln!(
            io::stdout(),
            "# if inputs hold bitcode: lld plans its optimisation, and each module is optimised, \
             marked, and linked as an object"
        )?;
        self.native.explain(&self.line)
    }

    pub fn run(&self, request: &Request<'_>, session: &Session) -> Result<ExitStatus> {
        let status = self.link(request, session)?;
        if status.success() && self.is_marked() {
            checks::check(&self.line, &request.options.settings)?;
        }
        Ok(status)
    }

    fn link(&self, request: &Request<'_>, session: &Session) -> Result<ExitStatus> {
        let Self { line, native } = self;
        if let Some((_, job)) = self.unmarked() {
            return Ok(session.run_with(&job, |command| command)?.status);
        }
        let rust = rust::kind(line);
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

    /// Whether the output is code that the settings apply to.
    fn is_marked(&self) -> bool {
        self.unmarked().is_none()
    }

    /// The reason and the command, if this link is rightly left alone.
    fn unmarked(&self) -> Option<(&'static str, CommandLine)> {
        let Self { line, native } = self;
        if line.lto_option("thinlto-index-only").is_some() {
            let reason = "write indexes alone; compiles with -fthinlto-index mark the code";
            return Some((reason, native.as_clang_would(line)));
        }
        let reason = "link without markers, as the build itself runs this";
        (rust::kind(line) == Some(Crate::BuildTool)).then(|| (reason, native.build_tool(line)))
    }
}
