//! Guessing which calls through pointers reached which functions, from their counts alone.

use std::collections::BTreeSet;

use super::sites::CallSite;
use crate::graph::Graph;

/// Shares the `unexplained` calls of each function among the `indirect` sites.
///
/// A site is *open*, and can be chosen, once `known` calls or earlier guesses lead to its function.
/// That keeps a function from being called only by itself. The functions that are called least
/// choose first, since they lead to the rest, and each takes the site whose count fits it best.
pub(super) fn guess(known: &Graph, indirect: &[CallSite], unexplained: &[f64]) -> Vec<CallSite> {
    let mut pending: Vec<_> = (unexplained.iter().zip(0..))
        .map(|(&calls, function)| (calls.round() as u64, function))
        .filter(|&(calls, _)| calls > 0)
        .collect();
    pending.sort_unstable();
    let mut is_reached = vec![false; known.len()];
    // The calls that each open site has left, and its index.
    let mut open: BTreeSet<(u64, usize)> = BTreeSet::new();
    let mut reach = |function: usize, open: &mut BTreeSet<_>| {
        let mut stack = vec![function];
        while let Some(next) = stack.pop() {
            if !std::mem::replace(&mut is_reached[next], true) {
                stack.extend(known.successors(next));
                let first = indirect.partition_point(|it| it.from.function < next);
                let own =
                    (first..indirect.len()).take_while(|&it| indirect[it].from.function == next);
                open.extend(
                    own.map(|it| (indirect[it].count.round() as u64, it))
                        .filter(|it| it.0 > 0),
                );
            }
        }
    };
    let is_root = |&it: &usize| unexplained[it] == 0.0 && known.predecessors(it).is_empty();
    (0..known.len())
        .filter(is_root)
        .for_each(|it| reach(it, &mut open));

    // If unmarked code made some of the calls, a site's being the only one proves nothing.
    let are_all_ours = unexplained.iter().sum::<f64>() <= indirect.iter().map(|it| it.count).sum();
    let mut guessed = Vec::new();
    for (mut calls, function) in pending {
        while calls > 0
            && let Some(&(left, site)) = open.range((calls, 0)..).next().or(open.last())
        {
            let taken = left.min(calls);
            open.remove(&(left, site));
            let is_only_match =
                left == calls && calls > 1 && open.range((left, 0)..(left + 1, 0)).next().is_none();
            let is_certain = is_only_match || (are_all_ours && open.is_empty() && left >= calls);
            open.extend((left > taken).then_some((left - taken, site)));
            calls -= taken;
            guessed.push(CallSite {
                to: function,
                count: taken as f64,
                is_guessed: !is_certain,
                ..indirect[site]
            });
        }
        reach(function, &mut open);
    }
    guessed
}
