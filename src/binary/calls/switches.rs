//! Telling from a simulation's switches which region started inside which.
//!
//! A switch is a change of a thread's innermost open region. Sniper counts one at each start and at
//! each end, and does not say which of the two it was.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::sites::{CallKind, Sites};
use crate::binary::file::{Binary, Position};
use crate::binary::profile::RegionSwitch;

/// How often `to` started while `from` was the innermost open region, for each `(from, to)`.
pub(super) fn starts(
    binary: &Binary,
    sites: &Sites,
    switches: &[RegionSwitch],
) -> Vec<(Option<Position>, Position, f64)> {
    if switches.is_empty() {
        return Vec::new();
    }
    let open_calls = || sites.marked.iter().filter(|it| it.kind != CallKind::Tail);
    // What a callee reaches by a tail call may start right inside the caller.
    let mut handed_on: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for site in sites.marked.iter().filter(|it| it.kind != CallKind::Direct) {
        handed_on
            .entry(site.from.function)
            .or_default()
            .push(site.to);
    }
    let mut calls = FxHashSet::default();
    let mut pending = Vec::from_iter(open_calls().map(|it| (it.from, it.to)));
    while let Some((from, to)) = pending.pop() {
        if calls.insert((from, to)) {
            pending.extend(
                handed_on
                    .get(&to)
                    .into_iter()
                    .flatten()
                    .map(|&next| (from, next)),
            );
        }
    }
    let has_pointer: FxHashSet<_> = sites.indirect.iter().map(|it| it.from).collect();
    let callers: FxHashSet<_> = (open_calls().chain(&sites.indirect).map(|it| it.from))
        .chain(sites.unmarked.iter().map(|it| it.from))
        .collect();
    let distances = distances(switches);

    // The signs that `own` is the outer of two regions, strongest first. The first that differs decides.
    let signs = |own: Position, other: Position| {
        let function = &binary.functions()[own.function];
        let is_nest = own.function == other.function && !function.has_blocks();
        let depth = is_nest.then(|| function.regions()[own.region].loop_depth);
        (
            std::cmp::Reverse(depth),
            calls.contains(&(own, other.function)),
            // A loop starts only inside its own function.
            !function.has_blocks() && function.region_index(0).is_some_and(|it| it != own.region),
            has_pointer.contains(&own),
            callers.contains(&own),
            std::cmp::Reverse(distances.get(&Some(own))),
        )
    };
    let started = switches.iter().filter_map(|switch| {
        let to = switch.to?;
        let share = match switch.from.map(|from| (signs(from, to), signs(to, from))) {
            // In recursion, starts and ends run both ways.
            Some((from, to)) if from.0 == to.0 && (from.1 && to.1 || from == to) => 0.5,
            Some((from, to)) if from < to => return None,
            _ => 1.0,
        };
        Some((switch.from, to, share * switch.count as f64))
    });
    started.collect()
}

/// The fewest switches that lead to each region from outside all of them.
fn distances(switches: &[RegionSwitch]) -> FxHashMap<Option<Position>, usize> {
    let mut next: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for switch in switches {
        next.entry(switch.from).or_default().push(switch.to);
    }
    let mut distances = FxHashMap::default();
    let mut pending = VecDeque::from([(None, 0)]);
    while let Some((region, distance)) = pending.pop_front() {
        distances.entry(region).or_insert(distance);
        let neighbours = next.remove(&region).into_iter().flatten();
        pending.extend(neighbours.map(|it| (it, distance + 1)));
    }
    distances
}
