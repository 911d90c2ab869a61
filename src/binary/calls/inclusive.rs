//! Passing costs up a call graph, through recursion too.
//!
//! Think of a unit of cost as walking from callee to caller, and choosing each caller by its share
//! of the calls. A function's cost with callees is the cost that visits it at least once.

use crate::graph::{Components, Graph};

/// The time to solve a cycle of calls grows with the cube of its size. So in a cycle of more
/// functions than this, each simply gets the cost of them all.
const MAX_CYCLE: usize = 1500;
/// Each call within a cycle loses a trace of the cost. Otherwise the cost of a cycle that nothing
/// calls would go round for ever, and its equations would have no solution.
const KEPT_SHARE: f64 = 1.0 - 1e-13;

/// A caller, a callee, and the share of the callee's calls.
pub(super) type Edge = (usize, usize, f64);

/// Each function's cost with its callees, and the part of that which each edge carries.
pub(super) fn pass_up(own: &[f64], edges: &[Edge]) -> (Vec<f64>, Vec<f64>) {
    let taken = || edges.iter().filter(|edge| edge.2 > 0.0);
    let graph = Graph::from_edges(own.len(), taken().map(|edge| (edge.0, edge.1)));
    let components = Components::new(&graph);
    let mut calls = vec![Vec::new(); own.len()];
    taken().for_each(|&(from, to, share)| calls[from].push((to, share)));
    let mut entered = vec![0.0; own.len()];
    for &(from, to, share) in taken() {
        if components.component_of(from) != components.component_of(to) {
            entered[to] += share;
        }
    }

    // Cost that visits a function twice counts twice in `visits`.
    let (mut visits, mut inclusive) = (vec![0.0; own.len()], vec![0.0; own.len()]);
    for members in components.iter() {
        let arriving = members.iter().map(|&member| {
            let callees = calls[member].iter().map(|&(to, share)| share * visits[to]);
            own[member] + callees.sum::<f64>()
        });
        let arriving: Vec<f64> = arriving.collect();
        let (size, total) = (members.len(), arriving.iter().sum::<f64>());
        if size > MAX_CYCLE {
            let all_entries: f64 = members.iter().map(|&it| entered[it]).sum();
            for &member in members {
                inclusive[member] = total;
                visits[member] = total / all_entries.max(f64::MIN_POSITIVE);
            }
            continue;
        }
        let mut matrix = vec![vec![0.0; size]; size];
        for (index, row) in matrix.iter_mut().enumerate() {
            row[index] = 1.0;
            for &(to, share) in &calls[members[index]] {
                if let Ok(column) = members.binary_search(&to) {
                    row[column] -= share * KEPT_SHARE;
                }
            }
        }
        invert(&mut matrix);
        for (index, row) in matrix.iter().enumerate() {
            let member = members[index];
            visits[member] = row.iter().zip(&arriving).map(|(a, b)| a * b).sum();
            // The diagonal says how many visits follow from the first.
            inclusive[member] = (visits[member] / row[index]).max(0.0).min(total);
        }
    }
    let carried = |&(_, to, share): &Edge| (share * visits[to]).min(inclusive[to]);
    let carried = edges.iter().map(carried).collect();
    (inclusive, carried)
}

/// Gauss-Jordan elimination. It needs no pivoting, as each column's diagonal outweighs the rest.
fn invert(matrix: &mut [Vec<f64>]) {
    for pivot in 0..matrix.len() {
        let mut row = std::mem::take(&mut matrix[pivot]);
        let scale = std::mem::replace(&mut row[pivot], 1.0).recip();
        row.iter_mut().for_each(|it| *it *= scale);
        for other in matrix.iter_mut() {
            if other.get(pivot).is_some_and(|&factor| factor != 0.0) {
                let factor = std::mem::take(&mut other[pivot]);
                (other.iter_mut().zip(&row)).for_each(|(it, from)| *it -= factor * from);
            }
        }
        matrix[pivot] = row;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Function 0 leads to every other, whatever cycles the further calls make.
        #[test]
        fn the_root_gets_everything_and_nothing_counts_twice(
            own in prop::collection::vec(0.0..100.0, 8),
            more in prop::collection::vec((0..8usize, 1..8usize, 1.0..1000.0), 0..20),
        ) {
            let counts = Vec::from_iter((1..8).map(|to| (to / 2, to, 1.0)).chain(more));
            let calls = |to| counts.iter().filter(|it| it.1 == to).map(|it| it.2).sum::<f64>();
            let edges = Vec::from_iter(counts.iter().map(|&(from, to, n)| (from, to, n / calls(to))));
            let (inclusive, _) = pass_up(&own, &edges);
            let total: f64 = own.iter().sum();
            prop_assert!((inclusive[0] - total).abs() < 1e-3 * total);
            for (own, inclusive) in own.iter().zip(inclusive) {
                prop_assert!((own - 1e-6..total + 1e-6).contains(&inclusive));
            }
        }
    }
}
