//! Runs a plan as clang's driver runs its jobs: all that can run, with the first failure's status.

use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;

use super::cc1::Cc1;
use super::head_start::HeadStart;
use super::plan::{Request, Step, Work};
use super::reporting::Reports;
use super::{compile, dependencies, messages};
use crate::toolchain::interrupt::Guard;
use crate::toolchain::process::CommandLine;
use crate::toolchain::usage::Usage;
use crate::toolchain::{output, report};

/// Options whose value is a file that a job writes for the user.
const OUTPUT_OPTIONS: [&str; 3] = ["-o", "-dependency-file", "-split-dwarf-output"];

/// Runs `steps`. `head_start` is the front end of the first, if that is running already.
pub fn all(
    steps: Vec<Step>,
    mut head_start: Option<HeadStart>,
    request: &Request<'_>,
    reports: &Reports,
) -> ExitCode {
    let (session, count) = (request.session, steps.len());
    let mut missing: Vec<PathBuf> = Vec::new();
    let mut first_failure = None;
    for (position, Step { job, output, work }) in steps.into_iter().enumerate() {
        let mut inputs = job.args.windows(2).filter(|pair| pair[0] != "-o");
        if inputs.any(|pair| missing.iter().any(|file| *file == pair[1])) {
            missing.extend(output);
            continue;
        }
        let is_in_process = reports.is_in_process(&job, count == 1);
        // An old output must not outlive an interrupted or failed job.
        let _guard = output
            .as_deref()
            .filter(|path| output::is_replaceable(path))
            .map(Guard::path);
        let outcome = reports.announce(&job, is_in_process).and_then(|()| {
            let before = Usage::now();
            let status = match work {
                Work::Unchanged(_) => (head_start.take())
                    .and_then(|started| started.deliver(output.as_deref()?))
                    .map_or_else(|| unchanged(&job, request), Ok),
                Work::Compile(work) => {
                    compile::run(&work, head_start.take(), position + 1 == count, session)
                }
                Work::Link(link) => link.run(session),
                Work::Refused(error) => Err(error),
            }?;
            reports.account(&job, output.as_deref(), before)?;
            Ok(status)
        });
        (job.args.windows(2))
            .filter(|pair| OUTPUT_OPTIONS.iter().any(|option| pair[0] == *option))
            .for_each(|pair| session.apply_umask(Path::new(&pair[1])));
        let code = match outcome {
            Ok(status) if status.success() => continue,
            Ok(status) => messages::failed(request.call, &job, is_in_process, status),
            Err(error) => messages::own_error(&error),
        };
        first_failure.get_or_insert(code);
        output.iter().for_each(|path| output::remove_stale(path));
        missing.extend(output);
    }
    ExitCode::from(first_failure.unwrap_or(0))
}

fn unchanged(job: &CommandLine, request: &Request<'_>) -> Result<ExitStatus> {
    let Some(cc1) = Cc1::parse(job) else {
        return Ok(request.session.run_with(job, |command| command)?.status);
    };
    let output = request.session.run(job)?;
    report(&output.stderr);
    if output.status.success() {
        dependencies::add_to_preprocessed(&cc1, request.options)?;
    }
    Ok(output.status)
}
