//! Marks a module: chooses its functions, and adds the map and the support that they need.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context as _, Result};

use super::describe::Describer;
use super::function::{Job, Surroundings};
use super::identity::Identities;
use super::regions::Regions;
use super::roi::{self, Guard};
use super::selection::Annotations;
use super::support::Runtime;
use super::x86_64::{HOOKS, Kind};
use super::{Marking, Roi, Settings, carried, unwinding};
use crate::format::decisions::Decisions;
use crate::format::frame_notes::Protocol;
use crate::ir::{Function, Linkage, Module, ValueKind};
use crate::passes::{Changed, Context};

/// Functions that came from one source file, with that file's settings.
struct Group<'m> {
    settings: Settings,
    source: String,
    kind: Kind,
    decisions: Option<Decisions>,
    functions: Vec<Function<'m>>,
}

impl Marking {
    pub(super) fn mark<'m>(&self, module: &'m Module, cx: &Context<'m>) -> Result<Changed> {
        let groups = self.groups(module)?;
        if groups.is_empty() {
            return Ok(Changed::No);
        }
        let triple = module.triple();
        for group in &groups {
            super::check_target(&triple, &group.settings)?;
        }
        let may_unwind = |function: Function<'_>| !function.attributes().has("nounwind");
        let surroundings = Surroundings {
            has_notes: super::is_elf(&triple) && !self.lacks_unwind_tables,
            carries_support: self.for_shared_library || module.definitions().any(may_unwind),
            splits_functions: self.splits_functions,
        };

        // Every id is taken before anything changes.
        let mut runtime = Runtime::default();
        let mut chooser = Chooser::new(module);
        let mut jobs = Vec::new();
        for group in &groups {
            let mut describer = Describer::new(&group.settings);
            describer
                .unit
                .settings
                .extend(group.decisions.as_ref().map(super::decisions_setting));
            for job in group
                .functions
                .iter()
                .filter_map(|&function| chooser.job(group, function, cx))
            {
                describer.add(job.function, job.id, job.regions.as_ref());
                jobs.push(job);
            }
            if surroundings.has_notes {
                runtime.add_map(&describer.unit.encode()?);
            }
        }

        let tracks_frames = |group: &Group<'_>| {
            group.kind.protocol != Protocol::Silent
                || (group.kind.roi.is_some() && matches!(group.settings.roi, Roi::Function(_)))
        };
        if surroundings.has_notes
            && groups.iter().any(tracks_frames)
            && unwinding::intercept_jumps(module, &mut runtime)?
            && !self.is_freestanding
        {
            // A C program links no unwinder unless something asks for it outright.
            runtime.define(
                "unwinder",
                ".globl _Unwind_Backtrace\n.globl _Unwind_Find_FDE",
            );
        }
        for job in &jobs {
            (job.run(surroundings, &mut runtime))
                .with_context(|| format!("cannot mark {}", job.function.display_name()))?;
            job.function.attributes().set_string(super::MARKED, "");
            // Its notes describe a frame of its own, should this IR be optimised again.
            super::forbid_inlining(job.function)?;
        }
        module.append_asm(runtime.into_text());
        Ok(Changed::Yes)
    }

    fn groups<'m>(&self, module: &'m Module) -> Result<Vec<Group<'m>>> {
        let origin_of = carried::in_module(module);
        let mut by_origin: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for function in module
            .definitions()
            .filter(|&function| can_be_marked(function))
        {
            by_origin
                .entry(origin_of(function))
                .or_default()
                .push(function);
        }
        let mut groups = Vec::new();
        for (origin, functions) in by_origin {
            let own_source = || String::from_utf8_lossy(&module.source_file_name()).into_owned();
            let (settings, source) = match origin {
                Some(text) => carried::decode(text)?,
                None => (self.settings.clone(), own_source()),
            };
            if let Some(kind) = settings.marker.kind() {
                let decisions = settings
                    .decisions
                    .as_deref()
                    .map(Decisions::read)
                    .transpose()?;
                groups.push(Group {
                    settings,
                    source,
                    kind,
                    decisions,
                    functions,
                });
            }
        }
        Ok(groups)
    }
}

/// A naked function has no room for markers, and an `available_externally` one is not emitted.
fn can_be_marked(function: Function<'_>) -> bool {
    !super::is_marked(function)
        && !function.attributes().has("naked")
        && function.linkage() != Linkage::AvailableExternally
}

struct Chooser<'m> {
    annotations: Annotations<'m>,
    identities: Identities<'m>,
    with_manual_roi: HashSet<Function<'m>>,
}

impl<'m> Chooser<'m> {
    fn new(module: &'m Module) -> Self {
        let has_manual_roi = |function: &Function<'_>| {
            function
                .instructions()
                .any(|it| roi::manual_event(it).is_some())
        };
        Self {
            annotations: Annotations::of(module),
            identities: Identities::default(),
            with_manual_roi: module.definitions().filter(has_manual_roi).collect(),
        }
    }

    fn job<'a>(
        &mut self,
        group: &'a Group<'m>,
        function: Function<'m>,
        cx: &Context<'m>,
    ) -> Option<Job<'a, 'm>> {
        let Group {
            settings,
            source,
            kind,
            ..
        } = group;
        // A resolver runs before threads have storage and libraries are bound.
        let is_resolver = || {
            function
                .users()
                .any(|user| user.kind() == ValueKind::GlobalIFunc)
        };
        let is_hook = || HOOKS.iter().any(|hook| function.has_name(hook));
        if kind.needs_support && (is_resolver() || is_hook()) {
            return None;
        }
        let is_selected = self.annotations.selects(settings, function, source);
        let is_main = super::is_main(function);
        let is_roi = match &settings.roi {
            Roi::Main => is_main && self.with_manual_roi.is_empty(),
            Roi::None => false,
            Roi::Function(name) => roi::is_function(function, name),
        };
        let has_manual_roi = self.with_manual_roi.contains(&function);
        (is_selected || is_main || is_roi || has_manual_roi).then(|| Job {
            function,
            id: self.identities.assign(function, source, settings),
            kind,
            regions: is_selected.then(|| Regions::of(function, settings, cx)),
            decisions: group.decisions.as_ref(),
            guard: kind.roi.map(|code| Guard {
                code,
                calls: settings.roi_calls,
                is_default: is_roi && settings.roi == Roi::Main,
            }),
            is_roi,
        })
    }
}
