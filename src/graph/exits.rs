//! The roots of a post-dominator tree.
//!
//! An endless loop has no exit, so one of its nodes stands in. LLVM takes each node that reaches no
//! exit yet, searches forward, and picks the last node found; then it drops the picks that lead to
//! other picks. What remains is one node in each component that cannot be left.

use super::components::Components;
use super::digraph::{Graph, Search};

/// LLVM's searches can take quadratic time. Once they have taken this many steps for each node and
/// edge, the remaining searches start inside the endless loops. That picks an equally valid exit in
/// linear time.
const STEPS_PER_ELEMENT: usize = 64;

pub(super) fn exits(graph: &Graph) -> Vec<usize> {
    let nodes = 0..graph.len();
    let mut exits: Vec<_> = nodes
        .clone()
        .filter(|&node| graph.successors(node).is_empty())
        .collect();
    let mut covered = Search::new(graph.len());
    for &exit in &exits {
        covered.visit(exit, |node| graph.predecessors(node));
    }
    if covered.preorder.len() == graph.len() {
        return exits;
    }

    let components = Components::new(graph);
    let mut can_leave = vec![false; components.iter().len()];
    for (from, to) in graph.edges() {
        let component = components.component_of(from);
        can_leave[component] |= component != components.component_of(to);
    }
    let is_trapped = |node| !can_leave[components.component_of(node)];

    let mut budget = STEPS_PER_ELEMENT * (graph.len() + graph.edge_count());
    let mut last_search = vec![None; graph.len()];
    for start in nodes {
        if covered.has_seen(start) || (budget == 0 && !is_trapped(start)) {
            continue;
        }
        let mut furthest = start;
        let mut stack = vec![start];
        while let Some(node) = stack.pop() {
            budget = budget.saturating_sub(1);
            if !covered.has_seen(node) && last_search[node].replace(start) != Some(start) {
                furthest = node;
                let known = stack.len();
                stack.extend(graph.successors(node));
                stack[known..].sort_unstable();
            }
        }
        covered.visit(furthest, |node| graph.predecessors(node));
        if is_trapped(furthest) {
            exits.push(furthest);
        }
    }
    exits
}
