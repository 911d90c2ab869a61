//! Link-time optimisation around the marking pass. lld resolves symbols and optimises, pimcc
//! marks each module and has it compiled, and the link is repeated with the objects.
//!
//! ThinLTO keeps its modules apart, and these are called *thin*. Full LTO joins all of its own into
//! one *merged* module.

mod cache;
mod inputs;
mod members;
mod objects;
mod optimiser;
mod options;
mod passes;
mod producer;

use std::fs;
use std::process::ExitStatus;

use anyhow::{Result, ensure};

use self::cache::Cache;
use self::inputs::Inputs;
pub use self::inputs::holds_bitcode;
use self::objects::{ObjectMaker, ObjectOutcome};
use self::optimiser::{Optimiser, Task};
use self::passes::LinkPasses;
use super::depfile;
use super::line::Line;
use super::linkers::Linkers;
use super::native::NativeLink;
use super::request::LinkRequest;
use crate::codegen::Split;
use crate::toolchain::report;
use crate::toolchain::session::Session;

/// The optimisation level for crates that cargo's dev profile optimises. The link is at level 0
/// then, and rustc does not tell the linker the crates' own level.
const RAISED_LEVEL: &str = "3";

pub fn link(
    given: &Line,
    linkers: &Linkers,
    request: &LinkRequest,
    session: &Session,
) -> Result<ExitStatus> {
    options::check_supported(given)?;
    let passes = LinkPasses::new(given, request)?;
    let line = &members::fix(given, linkers, session)?;
    let inputs = Inputs::gather(line, session)?;
    let optimiser = Optimiser {
        inputs: &inputs,
        line,
        job_limit: options::job_limit(line),
        session,
    };
    let cache = (passes.key()).and_then(|key| Cache::open(line, &key, request.split, session));
    let (first, tasks) = match cache {
        Some(_) => optimiser.write_indexes()?,
        None => optimiser.optimise_all()?,
    };
    report(&first.stderr);
    if !first.status.success() {
        return Ok(first.status);
    }
    make_objects(
        &tasks,
        &optimiser,
        &passes,
        request.split,
        cache.as_ref(),
        &first.stderr,
    )?;

    let has_content = |object: &_| !fs::metadata(object).is_ok_and(|file| file.len() == 0);
    let last = inputs.with_objects(line, tasks.iter().map(Task::object).filter(has_content));
    let last = last.without_llds_lto_options();
    let status = NativeLink::new(&last, linkers, &request.settings, session)?.run()?;
    if status.success() {
        let files = given.inputs();
        depfile::correct(given, session.scratch(), files.iter().map(|it| &*it.path))?;
    }
    Ok(status)
}

/// Makes each task's object, or takes it from the cache. With a cache, the thin modules have yet to
/// be optimised. `reported` holds lld's messages so far, which are not shown twice.
fn make_objects(
    tasks: &[Task<'_>],
    optimiser: &Optimiser<'_>,
    passes: &LinkPasses<'_>,
    split: Split,
    cache: Option<&Cache>,
    reported: &[u8],
) -> Result<()> {
    let entry = |task: &Task<'_>| match cache.zip(task.thin) {
        Some((cache, module)) => {
            anyhow::Ok(Some(cache.entry(&module.name, &optimiser.index(module)?)))
        }
        None => Ok(None),
    };
    let mut open = Vec::new();
    for task in tasks {
        if !entry(task)?.is_some_and(|entry| entry.fetch(&task.object())) {
            open.push(task);
        }
    }
    for level in [None, Some(RAISED_LEVEL)] {
        let mut was_silent = true;
        if (cache.is_some() || level.is_some()) && open.iter().any(|task| task.thin.is_some()) {
            let output = optimiser.optimise_some(&open, level)?;
            was_silent = output.stderr == reported;
            if !was_silent {
                report(&output.stderr);
            }
            ensure!(
                output.status.success(),
                "lld's optimiser failed ({})",
                output.status
            );
        }
        let maker = ObjectMaker::new(optimiser.line, level, split, passes, optimiser.session)?;
        let outcomes = maker.make(&open, optimiser.job_limit)?;
        open.clear();
        for (task, outcome) in outcomes {
            match outcome {
                ObjectOutcome::NeedsRaisedLevel => open.push(task),
                ObjectOutcome::Repeatable if was_silent => {
                    entry(task)?.iter().for_each(|it| it.store(&task.object()))
                }
                ObjectOutcome::Repeatable | ObjectOutcome::Unrepeatable => {}
            }
        }
    }
    cache.into_iter().for_each(Cache::prune);
    Ok(())
}
