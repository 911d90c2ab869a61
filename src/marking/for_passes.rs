//! Tells users' passes the selection and the ids that the ordinary build has.

use anyhow::Result;

use super::settings::{Roi, RoiCalls, Settings};
use super::site::MarkerEvent;
use super::survey::{FunctionFinding, Surveyor};
use super::{group, roi};
use crate::format::ids::RegionId;
use crate::passes::{Context, Pass, RoiSource, Surveyed};

/// The pass that the pipeline runs before a user's. Code without markers counts as having the
/// default ones.
pub fn survey_pass(settings: Settings) -> Pass {
    Pass::survey(move |cx| survey(&settings, cx))
}

fn survey<'m>(defaults: &Settings, cx: &Context<'m>) -> Result<Vec<Surveyed<'m>>> {
    let mut surveyor = Surveyor::new(cx.module());
    let mut all = Vec::new();
    for group in group::all(cx.module(), defaults)? {
        if let Some(kind) = group.settings.kind().or(Settings::default().kind()) {
            let found = surveyor.survey(&group, &kind, cx)?.functions;
            all.extend(found.iter().map(|it| surveyed(it, &group.settings)));
        }
    }
    Ok(all)
}

fn surveyed<'m>(found: &FunctionFinding<'m>, settings: &Settings) -> Surveyed<'m> {
    let id = found.identity.id;
    let regions = found.regions.iter().flat_map(|regions| {
        (regions.cfg.blocks().iter().enumerate()).filter_map(move |(number, &block)| {
            Some((block, RegionId::new(id.0, regions.owner(number)? as u64)))
        })
    });
    let roi_macros = (found.function.instructions())
        .filter_map(|it| Some((it, matches!(roi::manual_event(it)?, MarkerEvent::Start(_)))));
    let roi = match settings.roi {
        Roi::Function(_) => RoiSource::Function {
            skipped: settings.roi_skip,
            calls: match settings.roi_calls {
                RoiCalls::First(calls) => Some(calls.get()),
                RoiCalls::All => None,
            },
        },
        Roi::Main | Roi::None => RoiSource::Main,
    };
    Surveyed {
        function: found.function,
        id,
        is_selected: found.regions.is_some(),
        regions: regions.collect(),
        roi: found.is_roi.then_some(roi),
        roi_macros: roi_macros.collect(),
    }
}
