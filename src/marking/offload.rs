//! What `--pim-offload` and `--pim-decisions` mean for each kind of marker, and gem5's work ids.

use anyhow::{Result, ensure};

use super::settings::{Marker, Settings};
use crate::format::chosen::{Choice, ChosenRegions};

fn is_gem5(marker: Marker) -> bool {
    matches!(marker, Marker::Gem5 | Marker::Gem5Kvm | Marker::Gem5KvmSe)
}

/// Fails unless the kind of marker can say what the settings put on PIM.
pub fn check(settings: &Settings) -> Result<()> {
    let is_pimprof = matches!(settings.marker, Marker::Pimprof | Marker::PimprofClassic);
    let has_sides = is_pimprof || settings.marker == Marker::Zsim;
    if let Some(file) = &settings.decisions {
        ensure!(
            has_sides,
            "the decisions in {} need --pim-marker=pimprof or pimprof-classic, or zsim",
            file.display()
        );
        ensure!(
            settings.offload.is_empty(),
            "both --pim-offload and the decisions in {} say what runs on PIM: leave one out",
            file.display()
        );
    }
    if !settings.offload.is_empty() {
        ensure!(
            has_sides || is_gem5(settings.marker),
            "--pim-offload needs --pim-marker=pimprof, pimprof-classic, zsim or one of gem5's"
        );
        ensure!(
            is_pimprof || settings.regions.is_none(),
            "with this --pim-marker, both --pim-offload and --pim-regions say what is marked: leave \
             one out"
        );
    }
    Ok(())
}

/// Whether only the functions that `--pim-offload` names have regions.
pub fn marks_nothing_else(settings: &Settings) -> bool {
    match settings.marker {
        Marker::Gem5 | Marker::Zsim => !settings.offload.is_empty(),
        marker => is_gem5(marker) && settings.regions.is_none(),
    }
}

/// The work id of the first region of `choice`. Regions are numbered in the order of their ids, so
/// every file of a program finds the same numbers, however the rows are sorted.
pub fn first_work_id(settings: &Settings, chosen: &ChosenRegions, choice: &Choice) -> u32 {
    let earlier = (chosen.choices())
        .take_while(|other| is_gem5(settings.marker) && other.function != choice.function);
    let regions = earlier.map(|other| other.loops.len() + usize::from(other.whole.is_some()));
    regions.sum::<usize>() as u32
}
