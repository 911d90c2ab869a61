//! Marks and compiles the optimised modules of a link, on all cores.

use std::cmp::Reverse;
use std::fs;
use std::num::NonZero;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use super::optimiser::Task;
use super::options;
use super::passes::LinkPasses;
use crate::codegen::{Backend, SharedStart, Split};
use crate::ir::{Module, UseListOrder};
use crate::link::line::Line;
use crate::link::rust;
use crate::marking::carried;
use crate::passes::Changed;
use crate::toolchain::report;
use crate::toolchain::session::Session;
use crate::toolchain::workers::thread_count;

/// From this many bytes of bitcode, a thin module gets a back end of its own, which may split it.
const LARGE_MODULE: u64 = 2 << 20;
/// No batch gets more bitcode than this, so that the jobserver's tokens are put to use.
const LARGEST_BATCH: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectOutcome {
    /// The object may be cached: making it again would read no other file and print nothing.
    Repeatable,
    Unrepeatable,
    /// There is no object yet: rustc optimised the module, and the link's level is 0.
    NeedsRaisedLevel,
}

pub struct ObjectMaker<'a> {
    backend: Backend,
    shared_start: Option<SharedStart>,
    passes: &'a LinkPasses<'a>,
    session: &'a Session,
    /// Whether rustc asked for the link. Only then are empty modules left out, since another link
    /// might have no input left.
    is_rust: bool,
    may_raise_level: bool,
    /// Whether the back end does not optimise.
    is_at_level_0: bool,
}

impl<'a> ObjectMaker<'a> {
    /// A maker for modules that were optimised at `level`, or else at the link's level.
    pub fn new(
        line: &Line,
        level: Option<&str>,
        split: Split,
        passes: &'a LinkPasses<'a>,
        session: &'a Session,
    ) -> Result<Self> {
        let level = level.map_or_else(|| options::level(line), AsRef::as_ref);
        let flags = options::for_llc(line, level);
        let is_rust = rust::kind(line).is_some();
        Ok(Self {
            is_at_level_0: flags.contains(&"-O0".into()),
            shared_start: SharedStart::like_llc(&session.llvm, &flags)?
                .filter(|_| split == Split::Auto),
            backend: Backend::llc(&session.llvm, flags)?.splitting(split),
            passes,
            session,
            is_rust,
            may_raise_level: is_rust && level == "0",
        })
    }

    pub fn make<'t>(
        &self,
        tasks: &[&'t Task<'t>],
        job_limit: Option<NonZero<usize>>,
    ) -> Result<Vec<(&'t Task<'t>, ObjectOutcome)>> {
        let batches = batches(tasks, thread_count(job_limit) as u64);
        let outcomes = Mutex::new(Vec::new());
        self.session
            .workers
            .for_each(&batches, job_limit, |batch| {
                let found = self.make_batch(batch)?;
                (outcomes.lock().unwrap_or_else(PoisonError::into_inner))
                    .extend(batch.iter().copied().zip(found));
                Ok(())
            })?;
        Ok(outcomes
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner))
    }

    fn make_batch(&self, batch: &[&Task<'_>]) -> Result<Vec<ObjectOutcome>> {
        let cannot_compile =
            |task: &Task<'_>| format!("cannot compile {} at link time", task.shown());
        let (mut outcomes, mut waiting) = (Vec::new(), Vec::new());
        for (position, task) in batch.iter().enumerate() {
            let (outcome, waits) = self.start(task).with_context(|| cannot_compile(task))?;
            outcomes.push(outcome);
            waiting.extend(waits.then_some(position));
        }
        let files: Vec<_> = waiting.iter().map(|&it| &*batch[it].optimised).collect();
        if let Some(shared_start) = self.shared_start.as_ref().filter(|_| !files.is_empty())
            && !shared_start.generate(&files, self.session)?
        {
            for position in waiting {
                let task = batch[position];
                let was_silent =
                    read(task).and_then(|module| self.generate(module, Changed::No, task));
                if !was_silent.with_context(|| cannot_compile(task))? {
                    outcomes[position] = ObjectOutcome::Unrepeatable;
                }
            }
        }
        batch
            .iter()
            .for_each(|task| _ = fs::remove_file(&task.optimised));
        Ok(outcomes)
    }

    /// Marks the module, and compiles it unless it can wait for the [`SharedStart`], which compiles
    /// a whole batch in one process. The `bool` says whether it waits.
    fn start(&self, task: &Task<'_>) -> Result<(ObjectOutcome, bool)> {
        let mut module = read(task)?;
        if self.may_raise_level && task.thin.is_some() && rust::was_optimised(&module) {
            return Ok((ObjectOutcome::NeedsRaisedLevel, false));
        }
        let mut is_repeatable = !carried::names_files(&module) && !includes_file(&module);
        let (changed, only_marked) = self.passes.run(&mut module, self.is_at_level_0)?;
        is_repeatable &= only_marked;
        let is_small = task.thin.is_some() && size(task) < LARGE_MODULE;
        let mut waits = false;
        if self.is_rust && is_empty(&module) {
            fs::write(task.object(), "")?;
        } else if is_small && self.shared_start.is_some() && SharedStart::accepts(&module) {
            waits = true;
            if changed != Changed::No {
                fs::write(&task.optimised, module.to_bitcode(UseListOrder::Drop))?;
            }
        } else {
            is_repeatable &= self.generate(module, changed, task)?;
        }
        let outcome = if is_repeatable {
            ObjectOutcome::Repeatable
        } else {
            ObjectOutcome::Unrepeatable
        };
        Ok((outcome, waits))
    }

    /// Compiles the module and shows the back end's messages. Returns whether there were none.
    fn generate(&self, module: Module, changed: Changed, task: &Task<'_>) -> Result<bool> {
        let unchanged = (changed == Changed::No).then_some(&*task.optimised);
        let output = (self.backend).generate(module, unchanged, &task.object(), self.session)?;
        report(&output.stderr);
        ensure!(output.status.success(), "llc failed ({})", output.status);
        Ok(output.stderr.is_empty())
    }
}

fn read(task: &Task<'_>) -> Result<Module> {
    Module::parse(&fs::read(&task.optimised)?, task.shown())
}

fn size(task: &Task<'_>) -> u64 {
    fs::metadata(&task.optimised).map_or(0, |file| file.len())
}

/// Groups the tasks, largest first. Each batch costs a start of the back end, so the first ones
/// are large, and the later ones are smaller so that all threads end together.
fn batches<'t>(tasks: &[&'t Task<'t>], threads: u64) -> Vec<Vec<&'t Task<'t>>> {
    let mut sized: Vec<_> = tasks.iter().map(|&task| (size(task), task)).collect();
    sized.sort_by_key(|&(size, _)| Reverse(size));
    let total: u64 = sized.iter().map(|(size, _)| size).sum();
    let (mut batches, mut left, mut room) = (Vec::new(), total, 0);
    for (size, task) in sized {
        if room == 0 {
            batches.push(Vec::new());
            room = (2 * left / (3 * threads))
                .max(total / (8 * threads))
                .clamp(1, LARGEST_BATCH);
        }
        batches
            .last_mut()
            .into_iter()
            .for_each(|batch| batch.push(task));
        (left, room) = (left - size, room.saturating_sub(size));
    }
    batches
}

/// Many of a Rust program's modules are all dead code.
fn is_empty(module: &Module) -> bool {
    module.definitions().next().is_none()
        && module.global_variables().all(|it| it.is_declaration())
        && module.asm().is_empty()
}

/// Whether the module's assembly may hold `.incbin` or `.include`.
fn includes_file(module: &Module) -> bool {
    let names_file = |text: &[u8]| memmem::find(text, b".inc").is_some();
    names_file(&module.asm())
        || (module.definitions().flat_map(|it| it.instructions()))
            .filter_map(|instruction| instruction.as_call()?.inline_asm())
            .any(|asm| names_file(asm.text))
}
