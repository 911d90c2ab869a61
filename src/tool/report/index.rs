//! What the page reads at once: its head, and the tables.

use serde::Serialize;

use super::columns::{self, Column};
use super::comparison::{Placed, SideBySide};
use super::memory::{EstimatedRun, Roof};
use super::rows::Tables;
use crate::binary::Binary;
use crate::binary::prediction::predict;
use crate::binary::profile::{Measure, Profile};
use crate::format::decisions::Side;
use crate::solver::speedup;
use crate::tool::region_table::Subject;

/// Code that takes less of the run than this gets no headline and no warning.
const NOTABLE_SHARE: f64 = 0.05;

/// All that was read for a report.
pub struct ReportData<'a> {
    pub binary: &'a Binary<'a>,
    /// Each file, with what it is taken for.
    pub inputs: Vec<(&'static str, String)>,
    pub warnings: Vec<String>,
    pub profile: Profile,
    pub comparison: SideBySide,
    /// The memory traffic of the main run and then of the PIM run. Only an estimate has any.
    pub traffic: Vec<Option<EstimatedRun>>,
}

#[derive(Serialize)]
pub struct Index<'a> {
    title: String,
    settings: &'a [String],
    inputs: &'a [(&'static str, String)],
    warnings: Vec<String>,
    headlines: Vec<(String, String)>,
    unit: Option<&'static str>,
    heading: &'static str,
    total: f64,
    counted: bool,
    decided: bool,
    columns: Vec<Column<'a>>,
    roofs: Vec<Roof<'a>>,
    names: Vec<(String, &'a str, &'a str, &'a str)>,
    #[serde(flatten)]
    pub tables: Tables<'a>,
}

impl ReportData<'_> {
    pub fn index(&self) -> Index<'_> {
        let Self {
            binary,
            profile,
            comparison,
            ..
        } = self;
        let columns = columns::all(profile, comparison, self.own_traffic());
        let tables = Tables::new(binary, profile, &comparison.sides, &columns);
        let (unit, heading) = match profile.measure() {
            Measure::Time if comparison.pim.is_some() => ("CPU time", "CPU (ns)"),
            Measure::Time => ("time", "Time (ns)"),
            Measure::Instructions => ("instructions", "Executed"),
            Measure::Starts => ("region starts", "Starts"),
        };
        let names = (binary.functions().iter())
            .map(|it| (it.id.to_string(), &*it.short_name, &*it.name, it.symbol()));
        let title = binary.path().file_name().unwrap_or_default();
        Index {
            title: title.to_string_lossy().into_owned(),
            settings: binary.functions()[0].settings(),
            inputs: &self.inputs,
            warnings: self.gaps().chain(self.warnings.iter().cloned()).collect(),
            headlines: self.headlines(unit, tables.blocks.len()),
            unit: self.has_profile().then_some(unit),
            heading,
            total: profile.total_heat(),
            counted: profile.has_counts,
            decided: !comparison.sides.is_empty(),
            roofs: (self
                .traffic
                .iter()
                .flatten()
                .map(|it| it.roof(binary, profile)))
            .collect(),
            names: names.collect(),
            columns,
            tables,
        }
    }

    fn has_profile(&self) -> bool {
        self.profile.has_counts || self.profile.has_times
    }

    fn own_traffic(&self) -> Option<&EstimatedRun> {
        self.traffic.first()?.as_ref()
    }

    /// Warnings about what the page cannot show.
    fn gaps(&self) -> impl Iterator<Item = String> {
        let no_profile = (!self.has_profile()).then(|| {
            "No profile was given, so nothing is shaded. Add the counts of a --pim-marker=count \
             build, an estimate, or Sniper's pimprofstats.out."
                .into()
        });
        let no_lines = (!self.binary.has_lines()).then(|| {
            "The program has no debug information. Build it with -g to see its source.".into()
        });
        let unseen = (self.own_traffic().filter(|it| it.unmarked_share >= NOTABLE_SHARE)).map(|it| {
            let percent = 100.0 * it.unmarked_share;
            format!("At least {percent:.0}% of the native run was in unmarked code, which an estimate cannot see.")
        });
        [no_profile, no_lines, unseen].into_iter().flatten()
    }

    /// The figures at the top of the page, each as a label and a value.
    fn headlines(&self, unit: &str, regions: usize) -> Vec<(String, String)> {
        let Self {
            profile,
            comparison,
            ..
        } = self;
        let (measure, mut facts) = (profile.measure(), Vec::new());
        let total = profile.total_heat();
        let mut add = |label: &str, value: String| facts.push((label.to_owned(), value));
        // With a model, this counts the same regions as `pimtool solve`.
        let (sides, regions) = match &comparison.placed {
            Some(placed) => (placed.sides.clone(), placed.sides.len()),
            None => (comparison.sides.values().copied().collect(), regions),
        };
        let on_pim = sides.iter().filter(|&&it| it == Side::Pim).count();
        match sides.is_empty() {
            true => add("regions", regions.to_string()),
            false => add("regions on PIM", format!("{on_pim} of {regions}")),
        }
        match (&comparison.placed, &comparison.pim) {
            (
                Some(Placed {
                    times_ns: [cpu, pim, placed],
                    ..
                }),
                _,
            ) => {
                for (label, ns) in [("CPU only", cpu), ("PIM only", pim), ("offloaded", placed)] {
                    add(label, duration(*ns));
                }
                let label = profile
                    .origin
                    .caveat()
                    .map_or("speed-up", |_| "estimated speed-up");
                add(label, format!("{:.2}x", speedup(*cpu, *placed)));
            }
            (None, Some(pim)) => {
                add("CPU only", duration(total));
                add("PIM only", duration(pim.total().time_ns));
            }
            _ if profile.has_times => add(unit, duration(total)),
            _ if profile.has_counts => add(unit, scaled(total, ["", "K", "M", "G"])),
            _ => {}
        }
        for (id, sample) in &profile.unplaced {
            let share = measure.of(sample) / total;
            if share >= NOTABLE_SHARE {
                add(
                    Subject::unplaced(*id).name.trim_matches(['(', ')']),
                    format!("{:.1}%", 100.0 * share),
                );
            }
        }
        for it in predict(self.binary, profile) {
            let cost = (it.percent).map_or(String::new(), |percent| format!(" · {percent:.1}%"));
            let markers = scaled(it.markers as f64, ["", "K", "M", "G"]);
            add(&format!("markers by {}", it.granularity), markers + &cost);
        }
        facts
    }
}

fn duration(ns: f64) -> String {
    scaled(ns, [" ns", " µs", " ms", " s"])
}

/// About three digits of `value`, with the unit for its power of 1000.
fn scaled(value: f64, units: [&str; 4]) -> String {
    let power = ((value.max(1.0).log10() / 3.0) as usize).min(units.len() - 1);
    let value = value / 1000f64.powi(power as i32);
    let decimals = if power == 0 {
        0
    } else {
        usize::from(value < 100.0) + usize::from(value < 10.0)
    };
    format!("{value:.decimals$}{}", units[power])
}
