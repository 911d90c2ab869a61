//! The totals of a run, and what it would take to simulate it.

use crate::binary::Binary;
use crate::binary::prediction::predict;
use crate::binary::profile::Profile;
use crate::format::counts::RunSpan;
use crate::tool::table::{Cell, Table};

pub struct Forecast<'a> {
    pub binary: &'a Binary<'a>,
    pub profile: &'a Profile,
    /// The simulator's speed, in millions of instructions a second.
    pub mips: f64,
}

impl Forecast<'_> {
    /// A row for the region of interest, and one for the whole run where counts tell it.
    pub fn totals(&self, is_for_people: bool) -> Table<'static> {
        let profile = self.profile;
        let mut spans = Vec::from_iter(profile.spans.iter().map(|(span, part)| (*span, part)));
        match (spans.first_mut(), profile.has_times) {
            (Some(roi), true) => roi.1 = profile,
            (Some(_), false) => {}
            (None, true) => spans.push((RunSpan::Roi, profile)),
            (None, false) => spans.push((RunSpan::WholeRun, profile)),
        }
        let (has_counts, has_times) = (profile.has_counts, profile.has_times);
        let rows = spans.into_iter().map(|(span, counted)| {
            let span = if span == RunSpan::Roi {
                "region of interest"
            } else {
                "whole run"
            };
            let total = counted.total();
            let executed = counted.has_instructions().then_some(total.executed);
            let simulated = counted.has_times.then_some(total.simulated);
            let time_ns = counted.has_times.then_some(Cell::Float(total.time_ns, 0));
            let accesses = counted.has_times.then_some(total.memory_accesses);
            let instructions = simulated.map(|it| it as f64).or(executed);
            let (name, duration) = self.duration(instructions, is_for_people);
            [
                ("span", true, span.into()),
                ("starts", has_counts, total.count.into()),
                (
                    "executed",
                    has_counts,
                    executed.map(|it| it.round() as u64).into(),
                ),
                ("time_ns", has_times, time_ns.into()),
                ("instructions", has_times, simulated.into()),
                ("memory_accesses", has_times, accesses.into()),
                ("source", has_times, counted.source().into()),
                (name, true, duration),
            ]
        });
        let rows = Vec::from_iter(rows);
        let mut table = Table::new(rows[0].iter().filter(|it| it.1).map(|it| it.0));
        for row in rows {
            table.push(row.into_iter().filter(|it| it.1).map(|it| it.2));
        }
        table
    }

    /// A row for each granularity.
    pub fn markers(&self, is_for_people: bool) -> Table<'static> {
        let mut table = Table::new([
            "granularity",
            "markers",
            "marker_instructions",
            "percent",
            "classic_percent",
            self.duration(None, is_for_people).0,
        ]);
        let executed = (self.profile.has_instructions()).then(|| self.profile.total().executed);
        let percent = |value: Option<f64>| value.map(|it| Cell::Float(it, 1)).into();
        for prediction in predict(self.binary, self.profile) {
            let instructions = executed.map(|it| it + prediction.instructions);
            table.push([
                prediction.granularity.into(),
                prediction.markers.into(),
                (prediction.instructions as u64).into(),
                percent(prediction.percent),
                percent(prediction.classic_percent),
                self.duration(instructions, is_for_people).1,
            ]);
        }
        table
    }

    /// The name of the column that says how long a simulation takes, and its cell.
    fn duration(
        &self,
        instructions: Option<f64>,
        is_for_people: bool,
    ) -> (&'static str, Cell<'static>) {
        const UNITS: [(f64, &str); 4] = [
            (86_400.0, "days"),
            (3_600.0, "h"),
            (60.0, "min"),
            (1.0, "s"),
        ];
        let seconds = instructions.map(|it| it / (self.mips * 1e6));
        if !is_for_people {
            return ("simulation_s", seconds.into());
        }
        let words = seconds.map(|seconds| {
            let (size, unit) =
                (UNITS.into_iter().find(|it| seconds >= 2.0 * it.0)).unwrap_or(UNITS[3]);
            format!("{:.1} {unit}", seconds / size)
        });
        ("simulation", words.into())
    }
}
