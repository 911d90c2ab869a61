//! Link-time optimisation around the marking pass. lld resolves symbols and plans the work,
//! pimcc takes each module to an object, and the link is repeated with those.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use memchr::memmem;

use super::backend::{Backend, MODULES, Task};
use super::codegen::joined;
use super::inputs::Inputs;
use super::line::Line;
use super::native::{LIKE_GNU_LD, Native};
use super::request::LinkRequest;
use super::support;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;
use crate::toolchain::{Tool, report};

/// The one module that full LTO makes of its inputs, optimised.
const MERGED: &str = "merged.bc";
/// The names of the thin modules that the link needs, in its order.
const NEEDED: &str = "needed";

pub fn link(
    inputs: &Inputs,
    line: &Line,
    native: &Native,
    request: &LinkRequest,
    session: &Session,
) -> Result<ExitStatus> {
    let backend = Backend::new(inputs, line, request, session)?;
    let planned = plan(inputs, line, session)?;
    if !planned.success() {
        return Ok(planned);
    }
    let tasks = tasks(inputs)?;
    let mut largest_first: Vec<&Task<'_>> = tasks.iter().collect();
    largest_first.sort_by_cached_key(|task| {
        Reverse(fs::metadata(inputs.folder.join(task.name)).map_or(0, |file| file.len()))
    });
    (session.workers).for_each(&largest_first, job_limit(line), |task| backend.run(task))?;
    backend.finish();

    let objects = tasks.iter().map(|task| task.object(&inputs.folder));
    let objects = objects.filter(|object| !fs::metadata(object).is_ok_and(|file| file.len() == 0));
    let mut last = inputs.with_objects(line, objects);
    support::add(&mut last, &request.settings, session)?;
    let status = native.run(&last, session)?;
    if let Some(depfile) = line.values("dependency-file").last()
        && status.success()
    {
        correct_depfile(depfile.as_ref(), inputs)
            .with_context(|| format!("cannot update {}", depfile.display()))?;
    }
    Ok(status)
}

/// Has lld write the merged module, an index for each thin one, and the list of those.
fn plan(inputs: &Inputs, line: &Line, session: &Session) -> Result<ExitStatus> {
    let folder = &inputs.folder;
    let mut job = CommandLine::new(session.llvm.tool(Tool::Lld)?, LIKE_GNU_LD)
        .with(inputs.with_modules(line, MODULES.as_ref()))
        .with(line.folders_for_lld())
        .with([joined(
            "--thinlto-index-only=",
            folder.join(NEEDED).as_ref(),
        )])
        .with(["--no-fat-lto-objects", "--lto-emit-llvm", "-o"])
        .with([folder.join(MERGED)]);
    let output = loop {
        let output = session.run_with(&job, |command| {
            command.stdin_path(folder).stdout_null().stderr_capture()
        })?;
        // Options that lld does not know are for the last link to judge.
        let is_unknown = |arg: &OsString| {
            let complaint = [b"unknown argument '", arg.as_bytes(), b"'"].concat();
            memmem::find(&output.stderr, &complaint).is_some()
        };
        let count = job.args.len();
        job.args.retain(|arg| !is_unknown(arg));
        if job.args.len() == count {
            break output;
        }
    };
    if !output.status.success() || !output.stderr.is_empty() {
        let mut text = String::from_utf8_lossy(&output.stderr).into_owned();
        for module in &inputs.modules {
            text = text.replace(&format!("{MODULES}/{}", module.name), &module.shown);
        }
        report(text);
    }
    Ok(output.status)
}

fn tasks(inputs: &Inputs) -> Result<Vec<Task<'_>>> {
    let mut tasks = Vec::new();
    if inputs.folder.join(MERGED).exists() {
        tasks.push(Task {
            name: MERGED,
            shown: "the merged module",
            is_thin: false,
        });
    }
    let by_path: HashMap<_, _> = (inputs.modules.iter())
        .map(|module| (format!("{MODULES}/{}", module.name), module))
        .collect();
    let needed = fs::read(inputs.folder.join(NEEDED)).context("lld listed no modules")?;
    for path in String::from_utf8_lossy(&needed).lines() {
        let module = by_path.get(path).with_context(|| {
            format!("a linker script brings in the bitcode {path}: name it on the command line")
        })?;
        tasks.push(Task {
            name: &module.name,
            shown: &module.shown,
            is_thin: true,
        });
    }
    Ok(tasks)
}

fn job_limit(line: &Line) -> Option<NonZero<usize>> {
    let limit = line.lto_option("thinlto-jobs").or(line.lto_option("jobs"));
    limit?.to_str()?.parse().ok()
}

/// The linker lists temporary objects, where make must see the files that they came from.
fn correct_depfile(path: &Path, inputs: &Inputs) -> std::io::Result<()> {
    let escaped = |file: &Path| {
        let mut text = Vec::new();
        for &byte in file.as_os_str().as_bytes() {
            match byte {
                b' ' | b'#' => text.push(b'\\'),
                b'$' => text.push(b'$'),
                _ => {}
            }
            text.push(byte);
        }
        text
    };
    let old = fs::read(path)?;
    let temporary = inputs.folder.file_name().unwrap_or_default().as_bytes();
    let mut lines = old.split_inclusive(|&byte| byte == b'\n');
    let mut new = lines.next().unwrap_or_default().to_vec();
    let mut rules = Vec::new();
    for file in inputs.files().map(escaped) {
        new.extend([b" ", &*file, b" \\\n"].concat());
        rules.extend([b"\n", &*file, b":\n"].concat());
    }
    new.extend(
        lines
            .filter(|line| memmem::find(line, temporary).is_none())
            .flatten(),
    );
    fs::write(path, [new, rules].concat())
}
