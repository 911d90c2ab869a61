//! A CPU run beside a PIM run, and where each region goes.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};

use super::runs::Runs;
use crate::binary::profile::Profile;
use crate::binary::{Binary, Locator, Position};
use crate::format::decisions::{Decisions, Side};
use crate::format::sniper_stats::Stats;
use crate::solver::{Costs, Model, Named};
use crate::tool::placement::{Located, OffloadEffect};
use crate::tool::solve_options::ModelOptions;

/// What the report knows beyond its main run: the PIM run, and where each region goes.
#[derive(Default)]
pub struct SideBySide {
    /// Where a decision file, or else the solver, puts each region.
    pub sides: HashMap<Position, Side>,
    pub pim: Option<Profile>,
    pub placed: Option<Placed>,
    pub warnings: Vec<String>,
}

/// What the cost model says of a placement.
pub struct Placed {
    /// By function, then by region.
    pub effects: Vec<Vec<OffloadEffect>>,
    /// The switches to and from each region: the region at their other end, and their count.
    pub switches: HashMap<Position, Vec<(Option<Position>, u64)>>,
    /// The run's time with everything on the CPU, with everything on PIM, and as placed.
    pub times_ns: [f64; 3],
    /// The side of each of the model's regions, those that are in no function included.
    pub sides: Vec<Side>,
}

impl SideBySide {
    /// `timed` is the profile that was read from [`Runs::timed`].
    pub fn read(
        binary: &Binary,
        runs: &Runs,
        timed: &Profile,
        decisions: Option<&Path>,
        options: &ModelOptions,
    ) -> Result<Self> {
        let mut comparison = Self::default();
        let decisions = (decisions.map(|file| comparison.follow(binary, file))).transpose()?;
        let (Some(cpu), Some(pim)) = (&runs.timed, &runs.pim) else {
            return Ok(comparison);
        };
        let mut profile = Profile::read(binary, std::slice::from_ref(pim))?;
        comparison.warnings.append(&mut profile.warnings);
        let profile = comparison.pim.insert(profile);
        let Some(reuse) = &runs.reuse else {
            comparison.warnings.push(format!(
                "there is no pimprofreuse.out beside {}, so switches and the speed-up are \
                 unknown: name it with --reuse",
                cpu.display()
            ));
            return Ok(comparison);
        };
        let model = options.read(stats_of(cpu, timed)?, stats_of(pim, profile)?, reuse)?;
        (comparison.warnings).extend_from_slice(&model.warnings);
        match options.obstacle(&model).or(model.false_switches.clone()) {
            Some(obstacle) => {
                (comparison.warnings).push(format!("no speed-up is shown. {obstacle}"))
            }
            None => comparison.place(
                &Located::new(binary, &model, cpu)?,
                decisions,
                &options.costs(),
            ),
        }
        Ok(comparison)
    }

    fn follow(&mut self, binary: &Binary, file: &Path) -> Result<Decisions> {
        let decisions = Decisions::read(file)?;
        let mut locator = Locator::new(binary);
        let positions = locator.locate(file, decisions.rows().iter().map(|it| it.region))?;
        let rows = positions.into_iter().zip(decisions.rows());
        self.sides = (rows.filter_map(|(at, row)| Some((at?, row.side)))).collect();
        self.warnings.append(&mut locator.warnings);
        let caveat = decisions.origin.caveat();
        (self.warnings).extend(caveat.map(|it| format!("{} comes from {it}", file.display())));
        Ok(decisions)
    }

    fn place(&mut self, located: &Located, decisions: Option<Decisions>, costs: &Costs) {
        let Located {
            model, positions, ..
        } = located;
        let sides = decisions.map_or_else(|| model.optimum(costs), |it| decided(model, &it));
        let placed = positions.iter().zip(&sides);
        (self.sides).extend(placed.filter_map(|(&at, &side)| Some((at?, side))));

        let mut switches: HashMap<_, Vec<_>> = HashMap::new();
        for switch in &model.switches {
            let [from, to] = [switch.from, switch.to].map(|index| positions[index]);
            for (own, other) in [(from, to), (to, from)] {
                if let Some(own) = own {
                    switches.entry(own).or_default().push((other, switch.count));
                }
            }
        }
        let time_ns = model.cost(&sides, costs).total_ns();
        self.placed = Some(Placed {
            effects: located.effects(&sides, costs),
            switches,
            times_ns: [model.time_on(Side::Cpu), model.time_on(Side::Pim), time_ns],
            sides,
        });
    }
}

/// The statistics in `profile`, which was read from `file`.
fn stats_of<'a>(file: &'a Path, profile: &'a Profile) -> Result<Named<'a, Stats>> {
    let complaint = || format!("{} holds counts, and not times", file.display());
    Ok((file, profile.stats.as_ref().with_context(complaint)?))
}

/// A region that the decisions do not name stays on the CPU.
fn decided(model: &Model, decisions: &Decisions) -> Vec<Side> {
    let sides = model.regions.iter().map(|it| decisions.side(it.id));
    sides.map(|side| side.unwrap_or(Side::Cpu)).collect()
}
