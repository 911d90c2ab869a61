//! Links through clang's own link line. Bitcode among the inputs is optimised, marked and turned
//! into objects first, so the last step is always a link of machine code.

mod archive;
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
mod request;
mod rust;
mod support;

use std::process::ExitStatus;

use anyhow::{Result, ensure};

use self::inputs::Inputs;
use self::line::Line;
use self::native::Native;
pub use self::request::LinkRequest;
use self::rust::Crate;
use crate::marking::Marker;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;

/// A link that can be explained or run.
pub struct Link(LinkRequest);

impl Link {
    pub fn new(request: LinkRequest) -> Self {
        Self(request)
    }

    /// The commands that would run, each with its reason.
    pub fn explain(&self, session: &Session) -> Result<Vec<(String, CommandLine)>> {
        let (line, native) = self.read(session)?;
        Ok(match unmarked(&line, &native) {
            Some((reason, job)) => vec![(reason.into(), job)],
            None => native.explain(&line),
        })
    }

    pub fn run(&self, session: &Session) -> Result<ExitStatus> {
        let (line, native) = self.read(session)?;
        if let Some((_, job)) = unmarked(&line, &native) {
            return Ok(session.run_with(&job, |command| command)?.status);
        }
        let status = self.link(&line, &native, session)?;
        if status.success() {
            checks::check(&line, &self.0.settings)?;
        }
        Ok(status)
    }

    fn read(&self, session: &Session) -> Result<(Line, Native)> {
        let native = Native::choose(&self.0, &session.llvm)?;
        let line = Line::new(self.0.job.args.clone(), native.unnamed_folders());
        Ok((line, native))
    }

    fn link(&self, line: &Line, native: &Native, session: &Session) -> Result<ExitStatus> {
        let request = &self.0;
        let inputs = Inputs::gather(line, session)?;
        if inputs.has_bitcode() {
            return lto::link(&inputs, line, native, request, session);
        }
        ensure!(
            rust::kind(line).is_none()
                || request.settings.marker == Marker::None
                || inputs::holds_marked_code(line),
            rust::NO_BITCODE
        );
        let mut last = line.clone();
        support::add(&mut last, &request.settings, session)?;
        native.run(&last, session)
    }
}

/// The reason and the command, if this link is rightly left alone.
fn unmarked(line: &Line, native: &Native) -> Option<(&'static str, CommandLine)> {
    if line.lto_option("thinlto-index-only").is_some() {
        let reason = "write indexes alone; compiles with -fthinlto-index mark the code";
        return Some((reason, native.as_clang_would(line)));
    }
    let reason = "link without markers, as the build itself runs this";
    (rust::kind(line) == Some(Crate::BuildTool)).then(|| (reason, native.build_tool(line)))
}
