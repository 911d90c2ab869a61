//! The compiler: clang's command line in, clang's files out, with passes and markers between.

pub(crate) mod cc1;
mod cc1_table;
mod compile;
mod dependencies;
pub(crate) mod explain;
mod halves;
mod head_start;
mod jobs;
mod messages;
pub(crate) mod options;
mod output;
pub(crate) mod plan;
pub(crate) mod prescan;
mod run;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use self::head_start::HeadStart;
use self::options::Options;
use self::plan::Request;
use crate::passes::{Pass, Registry};
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;
use crate::toolchain::{Llvm, Tool, response};

/// A compiler that stands in for clang. `pimcc` is this with no passes added.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     pimcc::driver::Compiler::new().main()
/// }
/// ```
#[derive(Debug, Default)]
pub struct Compiler {
    registry: Registry,
}

impl Compiler {
    /// A compiler with the built-in passes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a pass. It runs when `--pim-passes` names it, or [always](Pass::always).
    #[must_use]
    pub fn with_pass(mut self, pass: Pass) -> Self {
        self.registry.add(pass);
        self
    }

    /// Compiles as this process's arguments say. Under a name that ends in `++` it stands in for
    /// `clang++`. A call that generates no code becomes clang, and does not return.
    pub fn main(self) -> ExitCode {
        let mut args = std::env::args_os();
        let is_cxx = args.next().is_some_and(|name| {
            name.as_bytes().ends_with(b"++") || name.as_bytes().ends_with(b"cxx")
        });
        let driver = if is_cxx { Tool::ClangCxx } else { Tool::Clang };
        (self.run(driver, args.collect()))
            .unwrap_or_else(|error| messages::own_error(&error).into())
    }

    fn run(&self, driver: Tool, args: Vec<OsString>) -> Result<ExitCode> {
        let has_own_quoting = prescan::find(&args, "--rsp-quoting=windows").is_some();
        let args = if has_own_quoting {
            args
        } else {
            response::expand(args)
        };
        let (mut options, args) = match Options::split(args) {
            Ok(split) => split,
            Err(answer) => {
                _ = answer.print();
                return Ok(u8::from(answer.use_stderr()).into());
            }
        };
        options.settings = options.marking.settings()?;
        let llvm = Llvm::find()?;
        let call = CommandLine::new(llvm.tool(driver)?, args);

        if let Some(option) = prescan::option_without_code(&call.args)
            && !call.is_too_long()
            && !dependencies::need_jobs(&call.args, &options)
        {
            if options.explain {
                explain::command(
                    &format!("clang itself, as {} generates no code", option.display()),
                    &call,
                )?;
                return Ok(ExitCode::SUCCESS);
            }
            let error = Command::new(&call.program).args(&call.args).exec();
            return Err(error).with_context(|| format!("cannot run {}", call.program.display()));
        }

        let session = Session::start(llvm)?;
        let request = Request {
            call: &call,
            options: &options,
            registry: &self.registry,
            scratch: session.scratch(),
        };
        if let Some(step) = HeadStart::attempt(&request, &session) {
            return Ok(run::all(vec![step], &request, &session, false));
        }
        if prescan::names_source(&call.args) && !options.explain {
            session.prepare(Tool::Clang);
        } else if prescan::seems_only_to_link(&call.args) && !options.explain {
            session.prepare(Tool::Lld);
        }
        let listing = jobs::list(&call, session.scratch())?;
        if !listing.status.success() {
            return Ok(messages::driver_failed(listing.status).into());
        }

        let steps: Vec<_> = listing
            .jobs
            .into_iter()
            .map(|job| request.plan(job))
            .collect();
        if options.explain {
            steps
                .iter()
                .try_for_each(|step| explain::step(step, &session))?;
            return Ok(ExitCode::SUCCESS);
        }
        Ok(run::all(steps, &request, &session, listing.verbose))
    }
}
