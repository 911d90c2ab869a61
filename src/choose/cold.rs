//! Regions for code that never ran, so that another input is still covered.
//!
//! They are coarse: each is a function or loop at which the code that never ran begins. They are
//! cheap: the run came near each so seldom that entering it every time would have cost little.

use super::candidates::Candidates;
use crate::graph::{Components, Graph};

/// How often a loop that never ran is taken to go round.
const ROUNDS: f64 = 1000.0;

/// The candidates that never ran and could do real work, each with the most entries that it could
/// have had. Those with the fewest come first.
pub fn beginnings(candidates: &Candidates) -> Vec<(usize, f64)> {
    let list = &candidates.list;
    let is_cold = |index: usize| !list[index].has_run;
    let calls = candidates.calls.iter().filter(|it| is_cold(it.to));

    // A function that nothing calls by name may be the target of any call through a pointer.
    let mut chances: Vec<f64> = list.iter().map(|it| it.chances).collect();
    let mut is_beginning: Vec<bool> = (list.iter())
        .map(|it| it.parent.is_some_and(|parent| !is_cold(parent)))
        .collect();
    let mut is_called = vec![false; list.len()];
    let mut has_address_taken = vec![false; list.len()];
    let mut edges: Vec<_> = candidates.loop_edges().filter(|it| is_cold(it.0)).collect();
    for call in calls {
        if call.is_by_pointer {
            has_address_taken[call.to] = true;
            continue;
        }
        is_called[call.to] = true;
        if is_cold(call.from) {
            edges.push((call.from, call.to));
        } else {
            chances[call.to] += call.chances;
            is_beginning[call.to] = true;
        }
    }
    for index in (0..list.len()).filter(|&it| list[it].parent.is_none()) {
        if has_address_taken[index] || !is_called[index] {
            chances[index] += candidates.indirect_calls.max(1.0);
            is_beginning[index] |= candidates.indirect_calls > 0.0 || has_address_taken[index];
        }
    }

    let graph = Graph::from_edges(list.len(), edges);
    let components = Components::new(&graph);
    let is_loop = |index: usize| list[index].parent.is_some();
    for component in components.iter().rev() {
        for &from in component {
            if component.len() > 1 || graph.successors(from).contains(&from) {
                chances[from] = f64::INFINITY;
            }
            let each = chances[from] * if is_loop(from) { ROUNDS } else { 1.0 };
            (graph.successors(from).iter()).for_each(|&to| chances[to] += each);
        }
    }
    // Whether it leads to a loop or to recursion, not counting a loop itself.
    let mut repeats = vec![false; list.len()];
    for component in components.iter() {
        for &from in component {
            let leads_on = |&to: &usize| is_loop(to) || repeats[to] || to == from;
            repeats[from] = component.len() > 1 || graph.successors(from).iter().any(leads_on);
        }
    }
    // Beside a loop that ran, a plain one that did not is most often its remainder or fallback.
    let mut has_warm_loop = vec![false; list.len()];
    for (outer, _) in candidates.loop_edges().filter(|it| !is_cold(it.1)) {
        has_warm_loop[outer] = true;
    }
    let could_work = |index: usize| match list[index].parent {
        Some(outer) => !is_loop(outer) && (repeats[index] || !has_warm_loop[outer]),
        None => repeats[index],
    };

    let mut found: Vec<_> = (0..list.len())
        .filter(|&it| is_cold(it) && is_beginning[it] && list[it].has_room && could_work(it))
        .map(|index| (index, chances[index]))
        .collect();
    found.sort_by(|a, b| a.1.total_cmp(&b.1));
    found
}
