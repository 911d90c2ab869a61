//! Finds out which functions are marked, under which ids and with which regions. It adds no code.

use std::collections::HashSet;

use anyhow::Result;

use super::group::FileGroup;
use super::identity::{Identities, Identity};
use super::regions::FunctionRegions;
use super::selection::{Annotations, Filter};
use super::settings::{Granularity, Roi};
use super::x86_64::{HOOKS, Kind};
use super::{offload, roi, roles};
use crate::format::chosen::{Choice, RegionKind};
use crate::ir::{Function, Instruction, Module};
use crate::passes::Context;

/// A function that gets markers.
pub struct FunctionFinding<'m> {
    pub function: Function<'m>,
    pub identity: Identity,
    /// Its regions, if it is selected.
    pub regions: Option<FunctionRegions<'m>>,
    /// Whether `--pim-offload` names it.
    pub is_offloaded: bool,
    /// gem5's id for its first region.
    pub first_work_id: u32,
    /// Whether a call of it is the region of interest.
    pub is_roi: bool,
    /// The calls in it that end the program, before which the region of interest ends.
    pub program_ends: Vec<Instruction<'m>>,
}

/// What was found in one group.
pub struct Findings<'m> {
    pub functions: Vec<FunctionFinding<'m>>,
    /// The globs of `--pim-only` and `--pim-skip` that match nothing in it.
    pub unmatched: Vec<String>,
}

/// Surveys the groups of one module.
pub struct Surveyor<'m> {
    annotations: Annotations<'m>,
    identities: Identities<'m>,
    with_manual_roi: HashSet<Function<'m>>,
    program_ends: Vec<Instruction<'m>>,
}

impl<'m> Surveyor<'m> {
    pub fn new(module: &'m Module) -> Self {
        let has_manual_roi = |function: &Function<'_>| {
            (function.instructions()).any(|it| roi::manual_event(it).is_some())
        };
        Self {
            annotations: Annotations::of(module),
            identities: Identities::default(),
            with_manual_roi: module.definitions().filter(has_manual_roi).collect(),
            program_ends: roi::fortran_ends(module).collect(),
        }
    }

    /// Whether the region of interest of `group` is `main`, as far as this module can tell.
    pub fn has_default_roi(&self, group: &FileGroup<'m>) -> bool {
        group.settings.roi == Roi::Main && self.with_manual_roi.is_empty()
    }

    pub fn survey(
        &mut self,
        group: &FileGroup<'m>,
        kind: &Kind,
        cx: &Context<'m>,
    ) -> Result<Findings<'m>> {
        let mut filter = Filter::new(&group.settings, &group.source);
        let mut functions = Vec::new();
        for &function in &group.functions {
            let is_selected = filter.selects(function, &self.annotations);
            // A decision file may name any function, and must find it in the program.
            let is_spared = kind.needs_support && group.decisions.is_none();
            if !(is_spared && is_called_by_support(function)) {
                let offload = filter.offload_position(function).filter(|_| is_selected);
                functions.extend(self.finding(group, function, is_selected, offload, cx)?);
            }
        }
        Ok(Findings {
            functions,
            unmatched: filter.unmatched(),
        })
    }

    fn finding(
        &mut self,
        group: &FileGroup<'m>,
        function: Function<'m>,
        is_selected: bool,
        offload_position: Option<usize>,
        cx: &Context<'m>,
    ) -> Result<Option<FunctionFinding<'m>>> {
        let settings = &group.settings;
        let is_main = roles::is_main(function);
        let is_roi = match &settings.roi {
            Roi::Main => is_main && self.has_default_roi(group),
            Roi::None => false,
            Roi::Function(names) => roi::is_named(function, names),
        };
        let program_ends: Vec<_> = (self.program_ends.iter().copied())
            .filter(|end| end.function() == function && settings.roi != Roi::None)
            .collect();
        let has_other_markers = is_main
            || is_roi
            || !program_ends.is_empty()
            || self.with_manual_roi.contains(&function);
        if !is_selected && !has_other_markers {
            return Ok(None);
        }

        let mut is_listed = has_other_markers;
        let mut first_work_id = offload_position.unwrap_or(0) as u32;
        let is_offloaded = offload_position.is_some();
        let (identity, regions) = match &group.chosen {
            None if is_offloaded => (
                (self.identities).assign(function, &group.source, (Granularity::Function, 0))?,
                Some(FunctionRegions::offloaded(function, cx)),
            ),
            None => {
                let shape = (settings.granularity, settings.loop_depth());
                let identity = self.identities.assign(function, &group.source, shape)?;
                (
                    identity,
                    is_selected.then(|| FunctionRegions::of(function, settings, cx)),
                )
            }
            // The file names a function by the id that it had in the counting build.
            Some(chosen) => {
                let shape = (Granularity::Block, 0);
                let counted = self.identities.assign(function, &group.source, shape)?;
                let choice = (counted.all().find_map(|id| chosen.of(id))).filter(|_| is_selected);
                // A function that has changed goes into the map, so that the link can name it.
                is_listed |= chosen.has_namesake(counted.id);
                let id =
                    choice.map_or_else(|| Choice::none(counted.id).marked_id(), Choice::marked_id);
                let regions = choice.map(|choice| FunctionRegions::chosen(function, choice, cx));
                let mut regions = regions.transpose().map_err(|error| chosen.blame(error))?;
                if is_offloaded {
                    let regions =
                        regions.get_or_insert_with(|| FunctionRegions::offloaded(function, cx));
                    regions.whole = Some(RegionKind::Thread);
                }
                first_work_id = choice.map_or(0, |it| offload::first_work_id(settings, chosen, it));
                let identity = Identity { id, former: None };
                (identity, regions)
            }
        };
        Ok((regions.is_some() || is_listed).then_some(FunctionFinding {
            function,
            identity,
            regions,
            is_offloaded,
            first_work_id,
            is_roi,
            program_ends,
        }))
    }
}

/// A hook would call itself. A resolver runs before threads have storage and libraries are bound.
fn is_called_by_support(function: Function<'_>) -> bool {
    HOOKS.iter().any(|hook| function.has_name(hook)) || function.is_ifunc_resolver()
}
