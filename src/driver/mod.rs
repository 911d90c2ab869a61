//! The compiler: clang's command line in, clang's files out, with passes and markers between.

mod back_end;
mod cc1;
mod cc1_table;
mod compile;
mod dependencies;
mod explain;
mod head_start;
mod jobs;
mod mending;
mod messages;
pub(crate) mod options;
mod plan;
mod prescan;
mod reporting;
mod run;
mod scanning;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use self::head_start::HeadStart;
use self::options::Options;
use self::plan::Request;
use self::reporting::Reports;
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

    /// Compiles as this process's arguments say. Under a name that ends in `++` or `cxx` it stands
    /// in for `clang++`, and under one that holds `flang` for `flang`. A call that generates no code
    /// becomes that compiler, and does not return.
    pub fn main(self) -> ExitCode {
        let mut args = std::env::args_os();
        let program = PathBuf::from(args.next().unwrap_or_default());
        let driver = match program.file_name().unwrap_or_default().to_string_lossy() {
            name if name.ends_with("++") || name.ends_with("cxx") => Tool::ClangCxx,
            name if name.contains("flang") => Tool::Flang,
            _ => Tool::Clang,
        };
        (self.run(driver, args.collect()))
            .unwrap_or_else(|error| messages::own_error(&error).into())
    }

    fn run(&self, driver: Tool, args: Vec<OsString>) -> Result<ExitCode> {
        let has_own_quoting = prescan::find(&args, "--rsp-quoting=windows").is_some();
        let mut args = if has_own_quoting {
            args
        } else {
            response::expand(args)
        };
        let scanner_args = scanning::take_own_arguments(&mut args);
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

        if let Some(own) = scanner_args {
            let scanner = scanning::command(own, &call, &llvm)?;
            return become_tool(&scanner, "the scanner of C++ modules", &options);
        }
        if let Some(option) = prescan::option_without_code(&call.args)
            && !call.is_too_long()
            && !dependencies::need_jobs(&call.args, &options)
        {
            let reason = format!(
                "{} itself, as {} generates no code",
                driver.name(),
                option.display()
            );
            return become_tool(&call, &reason, &options);
        }

        let session = Session::start(llvm)?;
        let request = Request {
            call: &call,
            options: &options,
            registry: &self.registry,
            session: &session,
        };
        let mut reports = Reports::of(driver, &call);
        if driver != Tool::Flang
            && !reports.are_wanted()
            && let Some((step, started)) = HeadStart::attempt(&request)
        {
            return Ok(run::all(vec![step], Some(started), &request, &reports));
        }
        if let Some(tool) = prescan::first_tool(driver, &call.args).filter(|_| !options.explain) {
            session.prepare(tool);
        }
        let list = jobs::list(driver, &call, &session)?;
        if !list.status.success() {
            return Ok(messages::driver_failed(list.status).into());
        }
        reports.verbose = list.verbose;

        let steps: Vec<_> = list.jobs.into_iter().map(|job| request.plan(job)).collect();
        if options.explain {
            steps
                .iter()
                .try_for_each(|step| explain::step(step, &session))?;
            return Ok(ExitCode::SUCCESS);
        }
        Ok(run::all(steps, None, &request, &reports))
    }
}

/// Replaces this process by `tool`, or only says so under `--pim-explain`.
fn become_tool(tool: &CommandLine, reason: &str, options: &Options) -> Result<ExitCode> {
    if options.explain {
        return explain::command(reason, tool).map(|()| ExitCode::SUCCESS);
    }
    let error = Command::new(&tool.program).args(&tool.args).exec();
    Err(error).with_context(|| format!("cannot run {}", tool.program.display()))
}
