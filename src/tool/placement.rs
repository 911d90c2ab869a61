//! A placement in source terms, for `pimtool solve --binary`.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;

use super::region_table::{RegionTable, Subject};
use super::table::{Cell, Format};
use crate::binary::{Binary, Locator, Position, ScopeKind};
use crate::format::decisions::Side;
use crate::solver::{Costs, Model};

/// The rows of each table when all are printed together.
const SUMMARY_ROWS: usize = 10;

/// One table of a placement.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Show {
    /// The functions with regions on PIM
    Functions,
    /// The loops with regions on PIM
    Loops,
    /// The switches between the sides
    Switches,
}

/// The regions of a model, found in a binary.
pub struct Located<'a> {
    binary: &'a Binary<'a>,
    pub model: &'a Model,
    /// For each region of the model.
    pub positions: Vec<Option<Position>>,
    /// What to say if the model fits the binary only in part.
    pub warnings: Vec<String>,
}

/// What offloading does for one region of the binary.
#[derive(Clone, Copy, Default)]
pub struct OffloadEffect {
    ran: bool,
    pub is_on_pim: bool,
    pub gain_ns: f64,
    /// The cost of its switches between the sides. Each is charged to its region on PIM.
    pub switch_ns: f64,
}

impl<'a> Located<'a> {
    /// It is an error if `model`, which was read from `profile`, is another binary's.
    pub fn new(binary: &'a Binary<'a>, model: &'a Model, profile: &Path) -> Result<Self> {
        let mut locator = Locator::new(binary);
        let positions = locator.locate(profile, model.regions.iter().map(|it| it.id))?;
        Ok(Self {
            binary,
            model,
            positions,
            warnings: locator.warnings,
        })
    }

    /// Prints the top of every table, as text.
    pub fn print_summary(&self, sides: &[Side], costs: &Costs) -> io::Result<()> {
        let sections = [
            (Show::Functions, "Functions on PIM that gain most"),
            (Show::Loops, "Loops on PIM that gain most"),
            (Show::Switches, "Switches that cost most"),
        ];
        for (show, title) in sections {
            writeln!(io::stdout(), "\n{title}")?;
            (self.table(show, sides, costs, Format::Text, SUMMARY_ROWS)).print()?;
        }
        Ok(())
    }

    /// The first `limit` rows of one table.
    pub fn table(
        &self,
        show: Show,
        sides: &[Side],
        costs: &Costs,
        format: Format,
        limit: usize,
    ) -> RegionTable<'a> {
        let kind = match show {
            Show::Functions => ScopeKind::Function,
            Show::Loops => ScopeKind::Loop,
            Show::Switches => return self.switches(sides, costs, format, limit),
        };
        self.offloaded(kind, &self.effects(sides, costs), format, limit)
    }

    /// By function, then by region.
    pub fn effects(&self, sides: &[Side], costs: &Costs) -> Vec<Vec<OffloadEffect>> {
        let mut effects: Vec<_> = (self.binary.functions().iter())
            .map(|function| vec![OffloadEffect::default(); function.regions().len()])
            .collect();
        let mut switch_ns = vec![0.0; sides.len()];
        for crossing in self.model.crossings(sides, costs) {
            let leaves_pim = sides[crossing.from] == Side::Pim;
            switch_ns[if leaves_pim {
                crossing.from
            } else {
                crossing.to
            }] += crossing.cost_ns;
        }
        for (index, position) in self.positions.iter().enumerate() {
            if let Some(position) = position {
                effects[position.function][position.region] = OffloadEffect {
                    ran: true,
                    is_on_pim: sides[index] == Side::Pim,
                    gain_ns: self.model.regions[index].gain_ns(),
                    switch_ns: switch_ns[index],
                };
            }
        }
        effects
    }

    fn offloaded(
        &self,
        kind: ScopeKind,
        effects: &[Vec<OffloadEffect>],
        format: Format,
        limit: usize,
    ) -> RegionTable<'a> {
        let mut rows = Vec::new();
        for (function, effects) in self.binary.functions().iter().zip(effects) {
            for scope in function.scopes(kind) {
                let members = scope.regions.iter().map(|&region| effects[region]);
                let moved = members.clone().filter(|it| it.is_on_pim);
                if moved.clone().next().is_none() {
                    continue;
                }
                let gain_ns: f64 = moved.clone().map(|it| it.gain_ns).sum();
                let cells = [
                    members.filter(|it| it.ran).count().into(),
                    moved.clone().count().into(),
                    Cell::Float(gain_ns, 0),
                    Cell::Float(moved.map(|it| it.switch_ns).sum(), 0),
                ];
                rows.push((gain_ns, Subject::scope(function, kind, &scope), cells));
            }
        }
        rows.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut table = RegionTable::new(format, ["regions", "on_pim", "gain_ns", "switch_ns"]);
        for (_, subject, cells) in rows.into_iter().take(limit) {
            table.push(subject, cells);
        }
        table
    }

    fn switches(
        &self,
        sides: &[Side],
        costs: &Costs,
        format: Format,
        limit: usize,
    ) -> RegionTable<'a> {
        let mut crossings: Vec<_> = self.model.crossings(sides, costs).collect();
        crossings.sort_by_key(|crossing| std::cmp::Reverse(crossing.count));
        let columns = [
            "count",
            "cost_ns",
            "to_side",
            "to_region",
            "to_source",
            "to_function",
        ];
        let mut table = RegionTable::new(format, columns);
        for crossing in crossings.into_iter().take(limit) {
            let to = self.subject(crossing.to);
            let cells = [
                crossing.count.into(),
                Cell::Float(crossing.cost_ns, 0),
                Cell::text(sides[crossing.to]),
                Cell::text(self.model.regions[crossing.to].id),
                to.source.map(Cell::text).into(),
                to.label(!format.is_for_people()).into(),
            ];
            table.push(self.subject(crossing.from), cells);
        }
        table
    }

    fn subject(&self, index: usize) -> Subject<'a> {
        match self.positions[index] {
            Some(at) => Subject::at(self.binary, at),
            None => Subject::unplaced(self.model.regions[index].id),
        }
    }
}
