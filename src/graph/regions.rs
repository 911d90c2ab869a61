//! Single-entry single-exit regions, as LLVM defines them.
//!
//! A region is entered only at its entry node and left only for its exit node, which is outside it
//! and post-dominates the entry. A region that is only a sequence of smaller ones is left out.

use std::ops::Range;

use super::digraph::{Adjacency, Graph, Search};
use super::dominators::DominatorTree;

/// A region of one [`RegionTree`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionIndex(usize);

#[derive(Clone, Debug)]
struct Region {
    entry: usize,
    exit: Option<usize>,
    parent: Option<usize>,
}

/// The regions of a graph, and how they nest. The outermost is the whole reachable graph.
#[derive(Clone, Debug)]
pub struct RegionTree {
    regions: Vec<Region>,
    children: Adjacency,
    innermost: Vec<Option<usize>>,
    /// The regions that start at each node, smallest first.
    starting_at: Vec<Range<usize>>,
}

impl RegionTree {
    /// Finds the regions of `graph`, given both of its dominator trees.
    pub fn new(graph: &Graph, dominators: &DominatorTree, post_dominators: &DominatorTree) -> Self {
        let whole = dominators.roots().iter().map(|&entry| Region {
            entry,
            exit: None,
            parent: None,
        });
        let mut regions: Vec<_> = whole.collect();
        let mut starting_at = vec![0..0; graph.len()];
        let borders = Borders::new(graph, dominators);
        // From each node, the exit of the longest sequence of regions that starts there.
        let mut shortcut: Vec<Option<usize>> = vec![None; graph.len()];
        for &entry in dominators.preorder().iter().rev() {
            let first = regions.len();
            let mut node = entry;
            while let Some(exit) = post_dominators
                .immediate_dominator(shortcut[node].filter(|_| node != entry).unwrap_or(node))
            {
                if borders.is_region(entry, exit) {
                    shortcut[entry] = shortcut[exit]
                        .filter(|_| dominators.dominates(entry, exit))
                        .or(Some(exit));
                    if graph.successors(entry) != [exit] {
                        regions.push(Region {
                            entry,
                            exit: Some(exit),
                            parent: Some(regions.len() + 1),
                        });
                    }
                }
                if !dominators.dominates(entry, exit) || borders.escapes_before(entry, exit) {
                    break;
                }
                node = exit;
            }
            starting_at[entry] = first..regions.len();
        }

        let mut innermost = vec![None; graph.len()];
        for &node in dominators.preorder() {
            let mut around = dominators
                .immediate_dominator(node)
                .map_or(Some(0), |above| innermost[above]);
            while let Some(left) = around.filter(|&region| regions[region].exit == Some(node)) {
                around = regions[left].parent;
            }
            let mut own = starting_at[node].clone();
            innermost[node] = own.clone().next().or(around);
            if let Some(largest) = own.next_back() {
                regions[largest].parent = around;
            }
        }
        let links = (dominators.preorder().iter())
            .flat_map(|&node| starting_at[node].clone())
            .filter_map(|region| Some((regions[region].parent?, region)));
        Self {
            children: Adjacency::new(regions.len(), links),
            regions,
            innermost,
            starting_at,
        }
    }

    /// The region of the whole graph, unless that is empty.
    pub fn top_level(&self) -> Option<RegionIndex> {
        (!self.regions.is_empty()).then_some(RegionIndex(0))
    }

    /// Every region, each after those inside it.
    pub fn postorder(&self) -> Vec<RegionIndex> {
        let mut walk = Search::new(self.regions.len());
        if let Some(RegionIndex(top)) = self.top_level() {
            walk.visit(top, |region| self.children.of(region));
        }
        walk.postorder.into_iter().map(RegionIndex).collect()
    }

    /// The region with this entry and exit.
    pub fn between(&self, entry: usize, exit: usize) -> Option<RegionIndex> {
        let mut candidates = self.starting_at[entry].clone().map(RegionIndex);
        candidates.find(|&id| self.exit(id) == Some(exit))
    }

    /// The innermost region that holds `node`, if that is reachable.
    pub fn region_of(&self, node: usize) -> Option<RegionIndex> {
        self.innermost[node].map(RegionIndex)
    }

    /// The node through which the region is entered.
    pub fn entry(&self, id: RegionIndex) -> usize {
        self.regions[id.0].entry
    }

    /// The node after the region. The top level has none.
    pub fn exit(&self, id: RegionIndex) -> Option<usize> {
        self.regions[id.0].exit
    }

    /// The region directly around `id`.
    pub fn parent(&self, id: RegionIndex) -> Option<RegionIndex> {
        self.regions[id.0].parent.map(RegionIndex)
    }

    /// The regions directly inside `id`.
    pub fn children(&self, id: RegionIndex) -> impl Iterator<Item = RegionIndex> + '_ {
        self.children.of(id.0).iter().copied().map(RegionIndex)
    }

    /// The region's nodes, entry first, as two runs of the dominator tree's preorder.
    pub fn nodes<'d>(&self, dominators: &'d DominatorTree, id: RegionIndex) -> [&'d [usize]; 2] {
        spans(dominators, self.entry(id), self.exit(id)).map(|span| &dominators.preorder()[span])
    }
}

type Spans = [Range<usize>; 2];

/// The nodes that `entry` dominates and `exit` does not, as positions in preorder.
fn spans(dominators: &DominatorTree, entry: usize, exit: Option<usize>) -> Spans {
    let all = dominators.span(entry);
    match exit
        .filter(|&exit| dominators.dominates(entry, exit))
        .map(|exit| dominators.span(exit))
    {
        Some(after) => [all.start..after.start, after.end..all.end],
        None => [all, 0..0],
    }
}

/// Counts the edges that cross the border of a possible region, without walking it. Each node scores
/// its outgoing edges minus its incoming ones. An edge inside a set of nodes cancels, so the set's
/// total score is the number of edges that leave it minus the number that enter it.
struct Borders<'a> {
    dominators: &'a DominatorTree,
    /// For each node, the preorder positions of its reachable predecessors, sorted.
    sources: Adjacency,
    /// Running sums, in preorder, of the nodes' scores.
    surplus: Vec<isize>,
    /// The same sums, with each edge weighted by the depth of its target in the dominator tree.
    weighted_surplus: Vec<isize>,
}

impl<'a> Borders<'a> {
    fn new(graph: &Graph, dominators: &'a DominatorTree) -> Self {
        let edges = (dominators.preorder().iter().enumerate()).flat_map(|(position, &from)| {
            graph.successors(from).iter().map(move |&to| (to, position))
        });
        let sources = Adjacency::new(graph.len(), edges);
        let running_sums = |weight: &dyn Fn(usize) -> usize| {
            let mut sums = vec![0];
            for (position, &node) in dominators.preorder().iter().enumerate() {
                let out: usize = graph.successors(node).iter().map(|&to| weight(to)).sum();
                sums.push(
                    sums[position] + out as isize
                        - (sources.of(node).len() * weight(node)) as isize,
                );
            }
            sums
        };
        let surplus = running_sums(&|_| 1);
        let weighted_surplus = running_sums(&|node| dominators.depth(node));
        Self {
            dominators,
            sources,
            surplus,
            weighted_surplus,
        }
    }

    fn edges_from(&self, spans: &Spans, to: usize) -> isize {
        let before = |position| {
            self.sources
                .of(to)
                .partition_point(|&source| source < position) as isize
        };
        spans
            .iter()
            .map(|span| before(span.end) - before(span.start))
            .sum()
    }

    fn edges_entering(&self, spans: &Spans, entry: usize) -> isize {
        self.sources.of(entry).len() as isize - self.edges_from(spans, entry)
    }

    /// Whether edges enter only at `entry`, and leave only for `exit`.
    ///
    /// Any other edges in and out could cancel in `surplus`. They cannot also cancel in
    /// `weighted_surplus`, because those going in end deeper than `entry`, and those going out do
    /// not.
    fn is_region(&self, entry: usize, exit: usize) -> bool {
        let spans = spans(self.dominators, entry, Some(exit));
        let (entering, leaving) = (
            self.edges_entering(&spans, entry),
            self.edges_from(&spans, exit),
        );
        let depth = |node| self.dominators.depth(node) as isize;
        sum(&self.surplus, &spans) == leaving - entering
            && sum(&self.weighted_surplus, &spans)
                == leaving * depth(exit) - entering * depth(entry)
    }

    /// Whether some edge surely leaves what `entry` dominates without passing `exit`, which rules
    /// out all later exits too.
    fn escapes_before(&self, entry: usize, exit: usize) -> bool {
        let [all, after] = [entry, exit].map(|top| spans(self.dominators, top, None));
        let leaving = |spans, top| sum(&self.surplus, spans) + self.edges_entering(spans, top);
        leaving(&after, exit) - self.edges_from(&after, entry) < leaving(&all, entry)
    }
}

fn sum(running_sums: &[isize], spans: &Spans) -> isize {
    spans
        .iter()
        .map(|span| running_sums[span.end] - running_sums[span.start])
        .sum()
}
