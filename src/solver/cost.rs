//! PIMProf's cost model: what a placement costs, and why.

use std::fmt;

use super::model::{Candidate, Model, SharedLine};
use crate::format::decisions::Side;

/// One second: the most that any of the [`Costs`] may be.
pub const MAX_COST_NS: f64 = 1e9;

/// The price of moving control and data between the sides, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    /// Control passing to the other side.
    pub switch: f64,
    /// The CPU writing back a cache line.
    pub cpu_flush: f64,
    /// PIM writing back a cache line.
    pub pim_flush: f64,
    /// The CPU loading a cache line.
    pub cpu_fetch: f64,
    /// PIM loading a cache line.
    pub pim_fetch: f64,
}

impl Costs {
    /// PIMProf's values.
    pub const DEFAULT: Self = Self {
        switch: 2000.0,
        cpu_flush: 60.0,
        pim_flush: 30.0,
        cpu_fetch: 60.0,
        pim_fetch: 30.0,
    };
    pub(super) const FREE: Self = Self {
        switch: 0.0,
        cpu_flush: 0.0,
        pim_flush: 0.0,
        cpu_fetch: 0.0,
        pim_fetch: 0.0,
    };

    /// One of the costs.
    pub fn get(mut self, kind: CostKind) -> f64 {
        *self.field(kind)
    }

    /// These costs, with one of them changed.
    pub fn with(mut self, kind: CostKind, ns: f64) -> Self {
        *self.field(kind) = ns;
        self
    }

    /// Handing a cache line from `owner` to the other side.
    pub fn transfer(&self, owner: Side) -> f64 {
        match owner {
            Side::Cpu => self.cpu_flush + self.pim_fetch,
            Side::Pim => self.pim_flush + self.cpu_fetch,
        }
    }

    fn field(&mut self, kind: CostKind) -> &mut f64 {
        match kind {
            CostKind::Switch => &mut self.switch,
            CostKind::CpuFlush => &mut self.cpu_flush,
            CostKind::PimFlush => &mut self.pim_flush,
            CostKind::CpuFetch => &mut self.cpu_fetch,
            CostKind::PimFetch => &mut self.pim_fetch,
        }
    }
}

/// Names one of the [`Costs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum CostKind {
    /// Control passing to the other side
    Switch,
    /// The CPU writing back a cache line
    CpuFlush,
    /// PIM writing back a cache line
    PimFlush,
    /// The CPU loading a cache line
    CpuFetch,
    /// PIM loading a cache line
    PimFetch,
}

impl fmt::Display for CostKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Switch => "switch",
            Self::CpuFlush => "CPU flush",
            Self::PimFlush => "PIM flush",
            Self::CpuFetch => "CPU fetch",
            Self::PimFetch => "PIM fetch",
        })
    }
}

/// Where a placement's time goes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Breakdown {
    /// Regions on the CPU.
    pub cpu_ns: f64,
    /// Regions on PIM.
    pub pim_ns: f64,
    /// Cache lines that change sides.
    pub reuse_ns: f64,
    /// Control that changes sides.
    pub switch_ns: f64,
}

impl Breakdown {
    /// The estimated run time.
    pub fn total_ns(&self) -> f64 {
        self.cpu_ns + self.pim_ns + self.reuse_ns + self.switch_ns
    }
}

/// How many times faster `time` is than `baseline`.
pub fn speedup(baseline: f64, time: f64) -> f64 {
    if baseline == time {
        1.0
    } else {
        baseline / time
    }
}

/// A switch between regions on different sides. Both are indices into [`Model::regions`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crossing {
    /// The region left.
    pub from: usize,
    /// The region entered or resumed.
    pub to: usize,
    /// How often.
    pub count: u64,
    /// What all of them cost.
    pub cost_ns: f64,
}

impl Candidate {
    /// The time that the region itself saves on PIM, before switches and reuse. It may be negative.
    pub fn gain_ns(&self) -> f64 {
        self.cpu_ns - self.pim_ns
    }
}

impl SharedLine {
    /// What the segment costs in a placement: nothing, unless it has regions on both sides.
    pub fn cost_ns(&self, sides: &[Side], costs: &Costs) -> f64 {
        let owner = sides[self.head];
        let split = self.others.iter().any(|&other| sides[other] != owner);
        if split {
            self.count as f64 * costs.transfer(owner)
        } else {
            0.0
        }
    }
}

impl Model {
    /// What a placement costs.
    pub fn cost(&self, sides: &[Side], costs: &Costs) -> Breakdown {
        let mut cost = Breakdown::default();
        for (region, side) in self.regions.iter().zip(sides) {
            match side {
                Side::Cpu => cost.cpu_ns += region.cpu_ns,
                Side::Pim => cost.pim_ns += region.pim_ns,
            }
        }
        cost.reuse_ns += self
            .segments
            .iter()
            .map(|segment| segment.cost_ns(sides, costs))
            .sum::<f64>();
        cost.switch_ns += self
            .crossings(sides, costs)
            .map(|crossing| crossing.cost_ns)
            .sum::<f64>();
        cost
    }

    /// The time with every region on one side.
    pub fn time_on(&self, side: Side) -> f64 {
        self.cost(&self.all_on(side), &Costs::FREE).total_ns()
    }

    /// The switches that a placement pays for.
    pub fn crossings(&self, sides: &[Side], costs: &Costs) -> impl Iterator<Item = Crossing> {
        let paid = self
            .switches
            .iter()
            .filter(|switch| sides[switch.from] != sides[switch.to]);
        paid.map(|switch| Crossing {
            from: switch.from,
            to: switch.to,
            count: switch.count,
            cost_ns: switch.count as f64 * costs.switch,
        })
    }
}
