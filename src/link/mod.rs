//! Links through clang's own link line. Bitcode among the inputs is optimised, marked and turned
//! into objects first, so the last step is always a link of machine code.

mod archive;
mod checks;
mod choice;
mod depfile;
mod fit;
mod line;
mod linkers;
mod lto;
mod native;
mod opened;
mod request;
mod rust;
mod support;

use std::path::Path;
use std::process::ExitStatus;

use anyhow::Result;

use self::line::Line;
use self::linkers::Linkers;
use self::native::NativeLink;
pub use self::request::{LinkRequest, pipeline_with};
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
        let (line, linkers) = self.read(session);
        if let Some((reason, job)) = unmarked(&line, &linkers) {
            return Ok(vec![(reason.into(), job)]);
        }
        let is_complete = line.files().all(|file| is_made(file.as_ref(), session));
        let has_bitcode = lto::holds_bitcode(&line) || (!is_complete && line.asks_for_lto());
        let native = NativeLink::new(&line, &linkers, &self.0.settings, session)?;
        let mut steps = native.explain(is_complete && !has_bitcode);
        if has_bitcode && let Some((reason, _)) = steps.first_mut() {
            reason.insert_str(
                0,
                "optimise the bitcode with lld, mark it and compile it; then ",
            );
        }
        Ok(steps)
    }

    pub fn run(&self, session: &Session) -> Result<ExitStatus> {
        let (line, linkers) = self.read(session);
        if let Some((_, job)) = unmarked(&line, &linkers) {
            return Ok(session.run_with(&job, |command| command)?.status);
        }
        let status = self.link(&line, &linkers, session)?;
        if status.success() {
            checks::check(&line, &self.0.settings)?;
            support::warnings::check(&line);
        }
        Ok(status)
    }

    fn read(&self, session: &Session) -> (Line, Linkers) {
        let linkers = Linkers::of(&self.0, &session.llvm);
        let line = Line::new(self.0.job.args.clone(), linkers.unnamed_folders());
        (line, linkers)
    }

    fn link(&self, line: &Line, linkers: &Linkers, session: &Session) -> Result<ExitStatus> {
        let request = &self.0;
        let is_rust = rust::kind(line).is_some();
        if is_rust && request.settings.marker != Marker::None {
            rust::check_is_bitcode(line)?;
        }
        let native = || NativeLink::new(line, linkers, &request.settings, session);
        let with_lto = || lto::link(line, linkers, request, session);
        if is_rust || line.asks_for_lto() {
            return if lto::holds_bitcode(line) {
                with_lto()
            } else {
                native()?.run()
            };
        }
        // Most links hold no bitcode, and trying is quicker than searching every archive for it.
        let native = native()?;
        // A linker that the user chose refuses bitcode without its plugin, as it does under clang.
        // Only lld needs no plugin.
        let takes_bitcode = linkers.own_is_lld || !linkers.is_chosen;
        match native.try_lld()? {
            Some(status) => Ok(status),
            None if takes_bitcode && lto::holds_bitcode(line) => with_lto(),
            None => native.run_own_linker(),
        }
    }
}

/// The reason and the command, if this link is to get no markers.
fn unmarked(line: &Line, linkers: &Linkers) -> Option<(&'static str, CommandLine)> {
    if line.lto_option("thinlto-index-only").is_some() {
        let reason =
            "write only the indexes; the later compiles with -fthinlto-index mark the code";
        return Some((reason, linkers.as_clang_would(line)));
    }
    let reason = "link without markers, as this is a build script or a macro";
    (rust::kind(line) == Some(Crate::BuildTool)).then(|| (reason, linkers.for_build_tool(line)))
}

/// Whether `file` is ready, and is not an object that an earlier job of this call has yet to write.
fn is_made(file: &Path, session: &Session) -> bool {
    file.exists() && !file.starts_with(session.scratch())
}
