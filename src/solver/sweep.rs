//! How the optimum changes with one cost.
//!
//! Each placement's time is a straight line in that cost, and the optimum is the lowest of all the
//! lines. Solving where two known lines meet either proves a change of decision there, or finds a
//! lower line. So the changes come out exactly, for two solves each.

use super::cost::{CostKind, Costs};
use super::model::Model;
use crate::format::decisions::Side;

/// Smaller relative differences in time are rounding.
const TOLERANCE: f64 = 1e-12;

/// A range of the cost over which one placement is best.
#[derive(Clone, Debug)]
pub struct Interval {
    /// The cost from which it is best.
    pub from_ns: f64,
    /// The cost up to which it is best.
    pub to_ns: f64,
    /// The placement.
    pub sides: Vec<Side>,
    /// Its time if the cost were 0.
    pub base_ns: f64,
    /// How often it pays the cost.
    pub payments: f64,
}

impl Interval {
    /// The placement's time at one value of the cost.
    pub fn time_at(&self, cost_ns: f64) -> f64 {
        self.base_ns + self.payments * cost_ns
    }

    /// The number of regions on PIM.
    pub fn offloaded(&self) -> usize {
        self.sides.iter().filter(|&&side| side == Side::Pim).count()
    }
}

/// The best placements over a range of one cost.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The cost that varies.
    pub kind: CostKind,
    /// They cover the range in order, and there is at least one.
    pub intervals: Vec<Interval>,
    /// 0 if every change was found. Otherwise, the largest fraction of the time that a
    /// placement not listed could save.
    pub uncertainty: f64,
}

/// A placement known to be optimal at one cost.
struct Solved {
    at_ns: f64,
    line: Interval,
    /// Whether it is proven that no placement lies between this one and the next.
    settled: bool,
}

impl Solved {
    /// The cost at which this placement and `next` take the same time.
    fn meets(&self, next: &Self) -> f64 {
        let steeper_by = self.line.payments - next.line.payments;
        if steeper_by <= 0.0 {
            return next.at_ns;
        }
        ((next.line.base_ns - self.line.base_ns) / steeper_by).clamp(self.at_ns, next.at_ns)
    }

    /// The largest fraction of the time that an unknown placement could save between this one and
    /// `next`. The optimum is concave, so it lies between their lines and the chord under them.
    fn possible_saving(&self, next: &Self) -> f64 {
        let at = self.meets(next);
        if self.settled || at == self.at_ns || at == next.at_ns {
            return 0.0;
        }
        let (start, end) = (self.line.time_at(self.at_ns), next.line.time_at(next.at_ns));
        let chord = start + (end - start) * (at - self.at_ns) / (next.at_ns - self.at_ns);
        1.0 - chord / self.line.time_at(at)
    }
}

impl Model {
    /// Varies one cost from `from_ns` up to `to_ns`. If `max_solves` is too few to find every
    /// change, the ones that matter most are found.
    pub fn sweep(
        &self,
        costs: &Costs,
        kind: CostKind,
        [from_ns, to_ns]: [f64; 2],
        max_solves: usize,
    ) -> Sweep {
        let solve = |at_ns| {
            let sides = self.optimum(&costs.with(kind, at_ns));
            let base_ns = self.cost(&sides, &costs.with(kind, 0.0)).total_ns();
            let unit = self.cost(&sides, &Costs::FREE.with(kind, 1.0));
            let line = Interval {
                from_ns,
                to_ns,
                sides,
                base_ns,
                payments: unit.reuse_ns + unit.switch_ns,
            };
            Solved {
                at_ns,
                line,
                settled: false,
            }
        };
        let most_doubtful = |solved: &[Solved]| {
            let savings = solved
                .windows(2)
                .map(|pair| pair[0].possible_saving(&pair[1]))
                .enumerate();
            savings
                .filter(|&(_, saving)| saving > TOLERANCE)
                .max_by(|a, b| a.1.total_cmp(&b.1))
        };
        let mut solved = vec![solve(from_ns), solve(to_ns)];
        for _ in solved.len()..max_solves {
            let Some((left, _)) = most_doubtful(&solved) else {
                break;
            };
            let between = solve(solved[left].meets(&solved[left + 1]));
            if between.line.time_at(between.at_ns)
                < solved[left].line.time_at(between.at_ns) * (1.0 - TOLERANCE)
            {
                solved.insert(left + 1, between);
            } else {
                solved[left].settled = true;
            }
        }
        let uncertainty = most_doubtful(&solved).map_or(0.0, |(_, saving)| saving);

        let ends: Vec<f64> = solved
            .windows(2)
            .map(|pair| pair[0].meets(&pair[1]))
            .chain([to_ns])
            .collect();
        let mut intervals: Vec<Interval> = Vec::new();
        for (solved, end) in solved.into_iter().zip(ends) {
            let start = intervals.last().map_or(from_ns, |last| last.to_ns);
            if end > start || intervals.is_empty() && end == to_ns {
                intervals.push(Interval {
                    from_ns: start,
                    to_ns: end,
                    ..solved.line
                });
            }
        }
        Sweep {
            kind,
            intervals,
            uncertainty,
        }
    }
}
