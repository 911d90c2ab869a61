//! Marks a module: surveys its functions, marks each, and adds the map and the support code.

use anyhow::{Context as _, Result, ensure};

use super::describe::Describer;
use super::function::{Job, Surroundings};
use super::settings::{Marker, Roi, Settings};
use super::support::{Runtime, resolvers};
use super::survey::Surveyor;
use super::x86_64::guard::{self, RoiGuard};
use super::{for_passes, group, roi, roles, selection, unwinding};
use crate::format::frame_notes::Protocol;
use crate::ir::Module;
use crate::passes::{Changed, Context, ModulePass, Pass};

/// The pass that marks a module, after everything else.
#[derive(Clone, Debug)]
pub struct Marking {
    /// For functions that carry no settings of their own.
    pub settings: Settings,
    /// Whether the code may end up in a shared library.
    pub for_shared_library: bool,
    /// Whether the back end turns thread-local variables into calls of a library.
    pub emulates_tls: bool,
    /// Whether the result stays IR, which a linker may be given as bitcode.
    pub stays_ir: bool,
    /// Whether the result is IR or assembly, in which people may read the markers.
    pub is_for_reading: bool,
    /// Whether the back end is known to run as it does at `-O0`.
    pub is_unoptimised: bool,
    /// Whether the back end may spread a function over several sections.
    pub splits_functions: bool,
    /// Whether exceptions use `setjmp`, in which case there are no unwind tables to hold notes.
    pub lacks_unwind_tables: bool,
}

impl Marking {
    /// The passes that these settings need, each of which runs without being asked for.
    pub fn passes(self) -> Vec<Pass> {
        let mut passes = Vec::new();
        let settings = &self.settings;
        if matches!(settings.roi, Roi::Function(_)) || selection::may_name_functions(settings) {
            passes.push(Pass::module("keep-named-functions", KeepNamed(settings.clone())).early());
        }
        let survey = for_passes::survey_pass(settings.clone());
        passes.push(Pass::module("markers", self));
        let passes = passes.into_iter().map(|pass| pass.always().built_in());
        passes.chain([survey]).collect()
    }
}

impl ModulePass for Marking {
    fn run<'m>(&mut self, module: &'m Module, cx: &Context<'m>) -> Result<Changed> {
        let changed = super::carried::remove_guard(module);
        let groups: Vec<_> = (group::all(module, &self.settings)?.into_iter())
            .filter_map(|group| Some((group.settings.kind()?, group)))
            .collect();
        if groups.is_empty() {
            return Ok(changed);
        }
        let triple = module.triple();
        for (_, group) in &groups {
            check_target(&triple, &group.settings)?;
        }
        let surroundings = Surroundings {
            has_notes: is_elf(&triple) && !self.lacks_unwind_tables,
            splits_functions: self.splits_functions,
            is_for_reading: self.is_for_reading,
            is_unoptimised: self.is_unoptimised,
        };

        // Every id is taken before anything changes.
        let mut runtime = Runtime::new(self.for_shared_library, self.emulates_tls, self.stays_ir);
        let mut surveyor = Surveyor::new(module);
        let mut jobs = Vec::new();
        for (kind, group) in &groups {
            let findings = surveyor.survey(group, kind, cx)?;
            if surroundings.has_notes {
                runtime.add_map(&Describer::describe(group, &findings).encode()?);
            }
            let guard = || {
                kind.roi.map(|code| RoiGuard {
                    code,
                    calls: group.settings.roi_calls,
                    skipped: group.settings.roi_skip,
                    is_default: surveyor.has_default_roi(group),
                })
            };
            jobs.extend(findings.functions.into_iter().map(|found| Job {
                found,
                kind,
                decisions: group.decisions.as_ref(),
                // Counts are of the whole run, unless the build names a region.
                guard:
                    guard().filter(|it| !it.is_default || group.settings.marker != Marker::Count),
            }));
        }

        let names_roi = (groups.iter()).any(|(kind, group)| {
            kind.roi.is_some() && matches!(group.settings.roi, Roi::Function(_))
        });
        // A child must not end the region of interest, even where no frame has a region.
        let forks = triple.contains("-linux") && unwinding::forks(module);
        let tracks_frames = (groups.iter())
            .any(|(kind, _)| kind.protocol != Protocol::Silent || (forks && kind.roi.is_some()));
        if surroundings.has_notes && (tracks_frames || names_roi) {
            unwinding::intercept_jumps(module, &mut runtime)?;
        }
        if groups.iter().any(|(kind, _)| kind.needs_support) {
            resolvers::announce(module, &mut runtime)?;
        }
        if surroundings.has_notes && names_roi && module.definitions().any(roles::is_main) {
            guard::define_named_state(&mut runtime);
        }
        for job in &jobs {
            (job.run(surroundings, &mut runtime))
                .with_context(|| format!("cannot mark {}", job.found.function.display_name()))?;
            roles::set_marked(job.found.function)?;
        }
        let recorded = groups.iter().filter(|it| it.0.protocol == Protocol::Memory);
        for &function in recorded.flat_map(|(_, group)| &group.functions) {
            super::memory::record_unmarked(function, &mut runtime)?;
        }
        if self.stays_ir {
            let mut marked = module.definitions().filter(|&it| roles::is_marked(it));
            marked.try_for_each(roles::pin_calls)?;
        }
        module.append_asm(runtime.into_text());
        Ok(Changed::Yes)
    }
}

/// The early pass that keeps the functions that flags name from being inlined.
#[derive(Clone)]
struct KeepNamed(Settings);

impl ModulePass for KeepNamed {
    fn run<'m>(&mut self, module: &'m Module, _: &Context<'m>) -> Result<Changed> {
        selection::protect(module, &self.0, &group::source_of(module))?;
        if let Roi::Function(names) = &self.0.roi {
            roi::protect(module, names)?;
        }
        Ok(Changed::Yes)
    }
}

/// Fails, and says how to go on, unless code for `triple` can have these markers.
pub fn check_target(triple: &str, settings: &Settings) -> Result<()> {
    let Some(kind) = settings.kind() else {
        return Ok(());
    };
    ensure!(
        triple.starts_with("x86_64-") && !triple.ends_with("x32"),
        "markers are x86-64 instructions, and the target is {triple}: build for x86-64, or add \
         --pim-marker=none to compile without them (passes still run)"
    );
    ensure!(
        !kind.needs_support || triple.contains("-linux"),
        "this kind of marker needs Linux, and the target is {triple}: choose another --pim-marker"
    );
    Ok(())
}

fn is_elf(triple: &str) -> bool {
    !["windows", "apple", "cygwin", "mingw", "uefi"]
        .iter()
        .any(|system| triple.contains(system))
}
