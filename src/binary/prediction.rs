//! What markers would cost in a simulation, from the counts of a native run.

use super::file::Binary;
use super::function::BinaryFunction;
use super::profile::{Measured, Profile};
use crate::graph::Graph;

/// The instructions of one start marker and one end marker. A block's take fewer, since rbx and rcx
/// often keep their values between markers.
const BLOCK_COST: f64 = 5.0;
const NESTED_COST: f64 = 6.0;
const CLASSIC_COST: f64 = 8.0;

/// A simulation at one granularity.
pub struct Prediction {
    /// The value of `--pim-granularity`.
    pub granularity: String,
    /// Start and end markers executed.
    pub markers: u64,
    /// Their instructions.
    pub instructions: f64,
    /// Their percentage of all instructions in marked code, if blocks were counted.
    pub percent: Option<f64>,
    /// The same for markers in the classic form.
    pub classic_percent: Option<f64>,
}

/// One prediction for each granularity that the counts allow. `profile` must have been
/// [loaded](Profile::load_span) with its instructions.
pub fn predict(binary: &Binary, profile: &Profile) -> Vec<Prediction> {
    let total = profile.total();
    let predict = |granularity: &str, starts: u64| {
        let cost = if granularity == "block" {
            BLOCK_COST
        } else {
            NESTED_COST
        };
        let percent = |cost: f64| {
            let added = starts as f64 * cost;
            (profile.has_instructions()).then(|| 100.0 * added / (added + total.executed).max(1.0))
        };
        Prediction {
            granularity: granularity.into(),
            markers: starts.saturating_mul(2),
            instructions: starts as f64 * cost,
            percent: percent(cost),
            classic_percent: percent(CLASSIC_COST),
        }
    };
    let (mut calls, mut loops) = (0u64, 0u64);
    let mut granularities = Vec::new();
    for (index, function) in binary.functions().iter().enumerate() {
        if !profile.was_counted(index) {
            continue;
        }
        let samples = &profile.samples[index];
        calls = calls.saturating_add(samples[0].count);
        let entries = loop_entries(function, samples)
            .into_iter()
            .zip(function.regions());
        let outermost = entries.filter(|(_, region)| region.loop_depth == 1);
        loops = outermost.fold(loops, |sum, (entries, _)| sum.saturating_add(entries));
        granularities.push(function.granularity());
    }
    let mut predictions = Vec::new();
    if granularities.is_empty() {
        return predictions;
    }
    if granularities.contains(&"chosen") {
        return vec![predict("chosen", total.count)];
    }
    if granularities.iter().all(|&it| it == "block") {
        predictions.push(predict("block", total.count));
    }
    if !granularities.contains(&"function") {
        predictions.push(predict("loop", calls.saturating_add(loops)));
    }
    predictions.push(predict("function", calls));
    predictions
}

/// For each region that heads a loop, how often the loop was entered; 0 for the others. Where the
/// counts of blocks do not settle it, the result is the most that they allow.
pub fn loop_entries(function: &BinaryFunction, samples: &[Measured]) -> Vec<u64> {
    let regions = function.regions();
    let is_header = |region: usize| regions[region].in_loop == Some(regions[region].number);
    let counts: Vec<u64> = samples.iter().map(|sample| sample.count).collect();
    if !function.has_blocks() {
        let entries = |region| if is_header(region) { counts[region] } else { 0 };
        return (0..counts.len()).map(entries).collect();
    }
    let graph = function.graph();
    let mut entries = vec![0u64; counts.len()];
    for ((from, to), taken) in graph.edges().zip(edge_counts(&graph, &counts)) {
        if is_header(to) && !function.loops_around(from).any(|header| header == to) {
            entries[to] = entries[to].saturating_add(taken).min(counts[to]);
        }
    }
    entries
}

/// How often each edge of `graph` was taken, or at most taken, given how often each node ran.
fn edge_counts(graph: &Graph, counts: &[u64]) -> Vec<u64> {
    /// The edges that leave a node, or those that enter it. Together they make up its count.
    #[derive(Clone)]
    struct Bundle {
        unexplained: u64,
        open: usize,
        edges: Vec<usize>,
    }

    let bundle = |&count: &u64| Bundle {
        unexplained: count,
        open: 0,
        edges: Vec::new(),
    };
    let mut bundles: Vec<Bundle> = counts.iter().chain(counts).map(bundle).collect();
    let ends: Vec<[usize; 2]> = (graph.edges())
        .map(|(from, to)| [from, counts.len() + to])
        .collect();
    for (edge, end) in (0..)
        .zip(&ends)
        .flat_map(|(edge, ends)| ends.map(|end| (edge, end)))
    {
        bundles[end].edges.push(edge);
        bundles[end].open += 1;
    }
    let most = |bundles: &[Bundle], edge: usize| {
        let [leaving, entering] = ends[edge].map(|end| bundles[end].unexplained);
        leaving.min(entering)
    };
    let mut taken = vec![None; ends.len()];
    let mut pending: Vec<usize> = (0..bundles.len()).collect();
    while let Some(next) = pending.pop() {
        if bundles[next].open > 1 && bundles[next].unexplained > 0 {
            continue;
        }
        for edge in std::mem::take(&mut bundles[next].edges) {
            if taken[edge].is_none() {
                let count = *taken[edge].insert(most(&bundles, edge));
                for end in ends[edge] {
                    bundles[end].unexplained -= count;
                    bundles[end].open -= 1;
                    pending.push(end);
                }
            }
        }
    }
    (0..ends.len())
        .map(|edge| taken[edge].unwrap_or_else(|| most(&bundles, edge)))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_guarded_loop_without_a_preheader_is_solved() {
        let graph = Graph::from_edges(5, [(0, 1), (0, 4), (1, 2), (2, 1), (2, 3), (3, 4)]);
        assert_eq!(
            edge_counts(&graph, &[10, 70, 70, 7, 10]),
            [7, 3, 70, 63, 7, 7]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_edge_of_a_real_walk_is_underestimated(steps in prop::collection::vec(1..7usize, 0..30)) {
            let walk = [&[0], &steps[..], &[7]].concat();
            let walked: Vec<_> = walk.windows(2).map(|pair| (pair[0], pair[1])).collect();
            let distinct: std::collections::BTreeSet<_> = walked.iter().copied().collect();
            let graph = Graph::from_edges(8, distinct);
            let counts: Vec<_> = (0..8).map(|node| walk.iter().filter(|&&it| it == node).count() as u64).collect();
            for (edge, bound) in graph.edges().zip(edge_counts(&graph, &counts)) {
                let real = walked.iter().filter(|&&it| it == edge).count() as u64;
                prop_assert!(real <= bound && bound <= counts[edge.0].min(counts[edge.1]));
            }
        }
    }
}
