//! The link of machine code, with which every link ends.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};

use anyhow::{Result, ensure};

use super::choice::{self, ResolvedLink};
use super::line::Line;
use super::linkers::{Linkers, stopped_at_bitcode};
use super::{depfile, support};
use crate::marking::Settings;
use crate::toolchain::process::CommandLine;
use crate::toolchain::report;
use crate::toolchain::session::Session;

pub struct NativeLink<'a> {
    plain: Line,
    /// The line with the run-time support's additions, if there are any. They must never fail a
    /// link, so the plain line is tried if this one fails.
    supported: Option<Line>,
    linkers: &'a Linkers,
    session: &'a Session,
}

impl<'a> NativeLink<'a> {
    pub fn new(
        line: &Line,
        linkers: &'a Linkers,
        settings: &Settings,
        session: &'a Session,
    ) -> Result<Self> {
        let plain = line.with_args(line.without_plugin().cloned().collect());
        let files = Vec::from_iter(plain.files().map(Path::new));
        plain.opened.read_ahead(&files, &session.workers);
        let mut supported = plain.clone();
        support::add(&mut supported, settings, session)?;
        Ok(Self {
            supported: (supported.args != plain.args).then_some(supported),
            plain,
            linkers,
            session,
        })
    }

    fn line(&self) -> &Line {
        self.supported.as_ref().unwrap_or(&self.plain)
    }

    /// The commands, each with its reason. If some objects are yet to be made, only the options
    /// can be judged.
    pub fn explain(&self, has_all_objects: bool) -> Vec<(String, CommandLine)> {
        let (line, linkers) = (self.line(), self.linkers);
        let lld = match has_all_objects {
            true => self
                .resolve()
                .map(|(link, _)| ("as the options and the inputs are", link.args)),
            false => (linkers
                .check_replaceable()
                .and_then(|()| choice::check_options(line)))
            .map(|()| {
                (
                    "as the options are, and provided that the compiled inputs are,",
                    line.args.clone(),
                )
            }),
        };
        let own = linkers.for_machine_code(line);
        match lld {
            Ok((subject, args)) => vec![
                (
                    format!("link with lld, {subject} of kinds that it treats like GNU ld"),
                    linkers.stand_in(&args),
                ),
                (
                    "only if that fails or warns, link as clang would".into(),
                    own,
                ),
            ],
            Err(reason) => vec![(format!("link with clang's own linker: {reason:#}"), own)],
        }
    }

    pub fn run(&self) -> Result<ExitStatus> {
        match self.try_lld()? {
            Some(status) => Ok(status),
            None => self.run_own_linker(),
        }
    }

    /// Links with lld, if it may be used. The result is `None` if the link is still to be done: lld
    /// may not be used, GNU ld must repeat its work, or the link holds bitcode.
    pub fn try_lld(&self) -> Result<Option<ExitStatus>> {
        if self.linkers.own_is_lld {
            let mut output = self
                .session
                .run(&self.linkers.for_machine_code(self.line()))?;
            if self.supported.is_some()
                && !output.status.success()
                && !stopped_at_bitcode(&output.stderr)
            {
                output = self
                    .session
                    .run(&self.linkers.for_machine_code(&self.plain))?;
            }
            return Ok((!stopped_at_bitcode(&output.stderr)).then(|| pass_on(output)));
        }
        let Ok((link, folder)) = self.resolve() else {
            return Ok(None);
        };
        let output = self.session.run(&self.linkers.stand_in(&link.args))?;
        // If lld has anything to say, GNU ld repeats the link, so the diagnostics are clang's.
        let has_crashed = output.status.code().is_none();
        let is_clean = output.status.success() && output.stderr.is_empty();
        if is_clean {
            depfile::correct(&self.plain, &folder, link.consulted.iter().map(|it| &**it))?;
        }
        Ok((is_clean || has_crashed).then(|| pass_on(output)))
    }

    /// Links with the linker that clang would run, after [`try_lld`](Self::try_lld).
    pub fn run_own_linker(&self) -> Result<ExitStatus> {
        ensure!(
            !self.linkers.own_is_lld,
            "a linker script brings in bitcode, which cannot be marked there: name the file on \
             the command line"
        );
        if let Some(line) = &self.supported {
            let command = self.linkers.for_machine_code(line);
            let output = self.session.capture(&command, true, |it| it)?;
            if output.status.success() {
                return Ok(pass_on(output));
            }
        }
        let command = self.linkers.for_machine_code(&self.plain);
        Ok(self.session.run_with(&command, |it| it)?.status)
    }

    /// The link for lld and the folder of its temporary files, or the reason why there is none.
    fn resolve(&self) -> Result<(ResolvedLink, PathBuf)> {
        self.linkers.check_replaceable()?;
        let folder = tempfile::tempdir_in(self.session.scratch())?.keep();
        Ok((choice::resolve(self.line(), &folder)?, folder))
    }
}

fn pass_on(output: Output) -> ExitStatus {
    report(&output.stderr);
    _ = io::stdout().write_all(&output.stdout);
    output.status
}
