//! Runs a plan as clang's driver runs its jobs: all that can run, with the first failure's status.

use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;

use super::cc1::Cc1;
use super::plan::{Request, Step, Work};
use super::{dependencies, messages, output};
use crate::toolchain::interrupt::Guard;
use crate::toolchain::process::CommandLine;
use crate::toolchain::report;
use crate::toolchain::session::Session;

pub fn all(steps: Vec<Step>, request: &Request<'_>, session: &Session, verbose: bool) -> ExitCode {
    let is_only_job = steps.len() == 1;
    let mut missing: Vec<PathBuf> = Vec::new();
    let mut first_failure = None;
    for Step { job, output, work } in steps {
        let inputs = job.args.windows(2).filter(|pair| pair[0] != "-o");
        if inputs
            .into_iter()
            .any(|pair| missing.iter().any(|file| *file == pair[1]))
        {
            missing.extend(output);
            continue;
        }
        if verbose {
            if is_only_job && messages::tool_name(&job).starts_with("clang") {
                report(messages::IN_PROCESS);
            }
            report(job.printed());
        }
        // An old output must not outlive an interrupted or failed job.
        let _guard = output
            .as_deref()
            .filter(|path| output::is_replaceable(path))
            .map(Guard::path);
        let outcome = match work {
            Work::Unchanged(_) => unchanged(&job, request, session),
            Work::Compile(compile) => compile.run(session),
            Work::Link(link) => link.run(session),
            Work::Refused(error) => Err(error),
        };
        let code = match outcome {
            Ok(status) if status.success() => continue,
            Ok(status) => messages::failed(request.call, &job, is_only_job, status),
            Err(error) => messages::own_error(&error),
        };
        first_failure.get_or_insert(code);
        output.iter().for_each(|path| output::remove_stale(path));
        missing.extend(output);
    }
    ExitCode::from(first_failure.unwrap_or(0))
}

fn unchanged(job: &CommandLine, request: &Request<'_>, session: &Session) -> Result<ExitStatus> {
    let Some(cc1) = Cc1::parse(job) else {
        return Ok(session.run_with(job, |command| command)?.status);
    };
    let output = session.run(job)?;
    report(&output.stderr);
    if output.status.success() {
        dependencies::add_to_preprocessed(&cc1, request.options)?;
    }
    Ok(output.status)
}
