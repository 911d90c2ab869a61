//! Natural loops. A cycle with several entries is not one.

use super::digraph::{Adjacency, Graph, Search};
use super::dominators::DominatorTree;

/// A loop of one [`LoopForest`]. Ids rise in preorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoopId(usize);

impl LoopId {
    /// The loop's position in [`LoopForest::preorder`].
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Clone, Debug)]
struct Loop {
    header: usize,
    parent: Option<LoopId>,
    depth: usize,
    /// One past the last loop inside this one.
    end: usize,
}

/// The natural loops of a graph, and how they nest. Methods that take a graph need the same one.
#[derive(Clone, Debug)]
pub struct LoopForest {
    loops: Vec<Loop>,
    innermost: Vec<Option<LoopId>>,
    /// Each node is stored once, under its innermost loop, so a loop's nodes are one span.
    nodes: Adjacency,
}

impl LoopForest {
    /// Finds the loops of `graph`, given its dominators.
    pub fn new(graph: &Graph, dominators: &DominatorTree) -> Self {
        let len = graph.len();
        let (is_header, enclosing) = find_headers(graph, dominators);
        let order: Vec<_> = dominators
            .roots()
            .iter()
            .flat_map(|&entry| graph.reverse_postorder(entry))
            .collect();

        let nesting = (order.iter())
            .filter(|&&node| is_header[node])
            .map(|&header| (enclosing[header].unwrap_or(len), header));
        let nesting = Adjacency::new(len + 1, nesting);
        let mut walk = Search::new(len + 1);
        walk.visit(len, |header| nesting.of(header));

        let mut loops: Vec<Loop> = Vec::new();
        let mut innermost = vec![None; len];
        for (index, &header) in walk.preorder[1..].iter().enumerate() {
            innermost[header] = Some(LoopId(index));
            let parent = enclosing[header].and_then(|outer| innermost[outer]);
            let depth = parent.map_or(1, |parent| loops[parent.0].depth + 1);
            loops.push(Loop {
                header,
                parent,
                depth,
                end: index + 1,
            });
        }
        for index in (0..loops.len()).rev() {
            if let Some(LoopId(parent)) = loops[index].parent {
                loops[parent].end = loops[parent].end.max(loops[index].end);
            }
        }
        for node in (0..len).filter(|&node| !is_header[node]) {
            innermost[node] = enclosing[node].and_then(|header| innermost[header]);
        }
        let members = order
            .iter()
            .filter_map(|&node| Some((innermost[node]?.0, node)));
        Self {
            nodes: Adjacency::new(loops.len(), members),
            loops,
            innermost,
        }
    }

    /// Every loop, each before those inside it. Reversed, inner loops come first.
    pub fn preorder(&self) -> impl DoubleEndedIterator<Item = LoopId> + ExactSizeIterator + use<> {
        (0..self.loops.len()).map(LoopId)
    }

    /// Every loop, each after those inside it, and otherwise in program order.
    pub fn postorder(&self) -> Vec<LoopId> {
        let mut order: Vec<_> = self.preorder().rev().collect();
        order.sort_by_key(|id| self.loops[id.0].end);
        order
    }

    /// The loops that are inside no other.
    pub fn top_level(&self) -> impl Iterator<Item = LoopId> + '_ {
        self.siblings(0, self.loops.len())
    }

    /// The loops directly inside `id`.
    pub fn children(&self, id: LoopId) -> impl Iterator<Item = LoopId> + '_ {
        self.siblings(id.0 + 1, self.loops[id.0].end)
    }

    fn siblings(&self, first: usize, end: usize) -> impl Iterator<Item = LoopId> + '_ {
        let below_end = move |index| (index < end).then_some(LoopId(index));
        std::iter::successors(below_end(first), move |id| below_end(self.loops[id.0].end))
    }

    /// The loop directly around `id`.
    pub fn parent(&self, id: LoopId) -> Option<LoopId> {
        self.loops[id.0].parent
    }

    /// The innermost loop that holds `node`.
    pub fn loop_of(&self, node: usize) -> Option<LoopId> {
        self.innermost[node]
    }

    /// How deep `id` is nested: 1 for an outermost loop.
    pub fn depth(&self, id: LoopId) -> usize {
        self.loops[id.0].depth
    }

    /// How many loops hold `node`.
    pub fn depth_of(&self, node: usize) -> usize {
        self.loop_of(node).map_or(0, |id| self.depth(id))
    }

    /// The only node through which the loop is entered.
    pub fn header(&self, id: LoopId) -> usize {
        self.loops[id.0].header
    }

    /// The loop's nodes: the header, its other own nodes, then those of inner loops.
    pub fn nodes(&self, id: LoopId) -> &[usize] {
        self.nodes.span(id.0, self.loops[id.0].end)
    }

    /// Whether `node` is in the loop or in one inside it, in constant time.
    pub fn contains(&self, id: LoopId, node: usize) -> bool {
        self.loop_of(node)
            .is_some_and(|inner| (id.0..self.loops[id.0].end).contains(&inner.0))
    }

    /// The header's only predecessor outside the loop, if it has no other edge.
    pub fn preheader(&self, graph: &Graph, id: LoopId) -> Option<usize> {
        let predecessors = graph.predecessors(self.header(id)).iter();
        let mut outside = predecessors.filter(|&&node| !self.contains(id, node));
        let first = *outside.next()?;
        (outside.next().is_none() && graph.successors(first).len() == 1).then_some(first)
    }

    /// The nodes of the loop with an edge to its header, in rising order.
    pub fn latches(&self, graph: &Graph, id: LoopId) -> Vec<usize> {
        let predecessors = graph.predecessors(self.header(id)).iter().copied();
        distinct(predecessors.filter(|&node| self.contains(id, node)))
    }

    /// The nodes of the loop with an edge out of it, in rising order.
    pub fn exiting(&self, graph: &Graph, id: LoopId) -> Vec<usize> {
        distinct(self.exit_edges(graph, id).map(|(from, _)| from))
    }

    /// The nodes outside the loop with an edge from it, in rising order.
    pub fn exits(&self, graph: &Graph, id: LoopId) -> Vec<usize> {
        distinct(self.exit_edges(graph, id).map(|(_, to)| to))
    }

    /// The edges that leave the loop, as `(from, to)`.
    pub fn exit_edges(&self, graph: &Graph, id: LoopId) -> impl Iterator<Item = (usize, usize)> {
        (self.nodes(id).iter())
            .flat_map(|&from| graph.successors(from).iter().map(move |&to| (from, to)))
            .filter(move |&(_, to)| !self.contains(id, to))
    }
}

fn distinct(nodes: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut nodes: Vec<_> = nodes.collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

/// For each node: whether it is a header, and the closest other header whose loop holds it.
fn find_headers(graph: &Graph, dominators: &DominatorTree) -> (Vec<bool>, Vec<Option<usize>>) {
    let mut is_header = vec![false; graph.len()];
    let mut enclosing = vec![None; graph.len()];
    // A union-find forest, in which a finished loop has shrunk to its header.
    let mut outermost: Vec<_> = (0..graph.len()).collect();
    let reachable_predecessors = |node| {
        let predecessors = graph.predecessors(node).iter().copied();
        predecessors.filter(|&from| dominators.contains(from))
    };
    let mut pending = Vec::new();
    for &header in dominators.preorder().iter().rev() {
        pending.extend(
            reachable_predecessors(header).filter(|&from| dominators.dominates(header, from)),
        );
        is_header[header] = !pending.is_empty();
        while let Some(mut node) = pending.pop() {
            while outermost[node] != node {
                outermost[node] = outermost[outermost[node]];
                node = outermost[node];
            }
            if node != header {
                outermost[node] = header;
                enclosing[node] = Some(header);
                pending.extend(reachable_predecessors(node));
            }
        }
    }
    (is_header, enclosing)
}
