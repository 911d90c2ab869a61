//! Dominator and post-dominator trees, by Lengauer and Tarjan's algorithm.

use std::ops::Range;

use super::digraph::{Adjacency, Graph, Search};
use super::exits::exits;

/// A dominator tree, or a post-dominator tree, in which "dominates" reads "post-dominates".
///
/// Nodes that the entry does not reach are not in a dominator tree. Every node is in a
/// post-dominator tree, which is a forest: its top nodes hang from an implied common exit.
#[derive(Clone, Debug)]
pub struct DominatorTree {
    roots: Vec<usize>,
    /// Each node's immediate dominator. In `children`, the key `parent.len()` stands for an implied
    /// node above all roots.
    parent: Vec<Option<usize>>,
    children: Adjacency,
    preorder: Vec<usize>,
    /// Each node's subtree, as a range of `preorder`.
    subtree: Vec<Range<usize>>,
    depth: Vec<usize>,
}

impl DominatorTree {
    /// The dominators of the nodes that `entry` reaches. An empty graph has an empty tree.
    pub fn dominators(graph: &Graph, entry: usize) -> Self {
        let roots = Vec::from_iter((!graph.is_empty()).then_some(entry));
        Self::new(
            graph.len(),
            roots,
            |node| graph.successors(node),
            |node| graph.predecessors(node),
        )
    }

    /// The post-dominators. The exits are the nodes without successors and, in each endless loop,
    /// the node that LLVM would choose.
    pub fn post_dominators(graph: &Graph) -> Self {
        Self::new(
            graph.len(),
            exits(graph),
            |node| graph.predecessors(node),
            |node| graph.successors(node),
        )
    }

    fn new<'g>(
        len: usize,
        roots: Vec<usize>,
        next: impl Fn(usize) -> &'g [usize],
        previous: impl Fn(usize) -> &'g [usize],
    ) -> Self {
        let mut search = Search::new(len + 1);
        search.visit(len, |node| if node == len { &roots } else { next(node) });
        let parent = immediate_dominators(&search, &roots, previous);

        let links: Vec<_> = (search.postorder.iter().rev().skip(1))
            .map(|&node| (parent[node].unwrap_or(len), node))
            .collect();
        let children = Adjacency::new(len + 1, links.iter().copied());
        let mut walk = Search::new(len + 1);
        walk.visit(len, |node| children.of(node));
        let preorder = walk.preorder.split_off(1);

        let mut subtree = vec![0..0; len];
        let mut depth = vec![0; len];
        for (position, &node) in preorder.iter().enumerate() {
            subtree[node] = position..position + 1;
            depth[node] = parent[node].map_or(0, |parent| depth[parent] + 1);
        }
        for &node in preorder.iter().rev() {
            if let Some(parent) = parent[node] {
                subtree[parent].end = subtree[parent].end.max(subtree[node].end);
            }
        }
        Self {
            roots,
            parent,
            children,
            preorder,
            subtree,
            depth,
        }
    }

    /// The entry of a dominator tree, or the exits of a post-dominator tree.
    pub fn roots(&self) -> &[usize] {
        &self.roots
    }

    /// Whether `node` is in the tree.
    pub fn contains(&self, node: usize) -> bool {
        !self.subtree[node].is_empty()
    }

    /// The closest other node that dominates `node`.
    pub fn immediate_dominator(&self, node: usize) -> Option<usize> {
        self.parent[node]
    }

    /// The nodes that `node` immediately dominates.
    pub fn children(&self, node: usize) -> &[usize] {
        self.children.of(node)
    }

    /// The nodes that `node` dominates, in preorder, starting with itself.
    pub fn descendants(&self, node: usize) -> &[usize] {
        &self.preorder[self.span(node)]
    }

    /// Where the descendants of `node` are in the preorder.
    pub(super) fn span(&self, node: usize) -> Range<usize> {
        self.subtree[node].clone()
    }

    /// Every node of the tree, each before those it dominates.
    pub fn preorder(&self) -> &[usize] {
        &self.preorder
    }

    /// How many other nodes dominate `node`.
    pub fn depth(&self, node: usize) -> usize {
        self.depth[node]
    }

    /// Whether every path to `node` passes `dominator`, in constant time. As in LLVM, a node
    /// dominates itself, and everything dominates an unreachable node.
    pub fn dominates(&self, dominator: usize, node: usize) -> bool {
        !self.contains(node) || self.subtree[dominator].contains(&self.subtree[node].start)
    }

    /// The closest node that dominates both, if both are in one tree.
    pub fn nearest_common_dominator(&self, first: usize, second: usize) -> Option<usize> {
        if !self.contains(first) || !self.contains(second) {
            return None;
        }
        std::iter::successors(Some(first), |&node| self.parent[node])
            .find(|&node| self.dominates(node, second))
    }
}

/// The immediate dominator of each node. The algorithm knows a node by its place in the preorder of
/// `search`, where 0 is the implied node above the roots.
fn immediate_dominators<'g>(
    search: &Search,
    roots: &[usize],
    previous: impl Fn(usize) -> &'g [usize],
) -> Vec<Option<usize>> {
    let nodes = &search.preorder;
    let mut number = vec![None; search.parent.len()];
    for (position, &node) in nodes.iter().enumerate() {
        number[node] = Some(position);
    }
    let parent_of = |node: usize| search.parent[node].and_then(|parent| number[parent]);
    let parents: Vec<_> = nodes
        .iter()
        .map(|&node| parent_of(node).unwrap_or(0))
        .collect();
    let mut forest = Forest {
        ancestor: parents.clone(),
        best: (0..nodes.len()).collect(),
        semi: (0..nodes.len()).collect(),
        path: Vec::new(),
    };
    let mut is_root = vec![false; number.len()];
    for &root in roots {
        is_root[root] = true;
    }

    // The nodes that wait on one semidominator form a linked list.
    let mut first_waiting = vec![None; nodes.len()];
    let mut next_waiting = vec![None; nodes.len()];
    let mut dominator = vec![0; nodes.len()];
    for current in (1..nodes.len()).rev() {
        if is_root[nodes[current]] {
            forest.semi[current] = 0;
        }
        for from in previous(nodes[current])
            .iter()
            .filter_map(|&node| number[node])
        {
            let best = forest.lowest_on_path(from, current + 1);
            forest.semi[current] = forest.semi[current].min(forest.semi[best]);
        }
        next_waiting[current] = first_waiting[forest.semi[current]].replace(current);
        let parent = parents[current];
        let mut waiting = first_waiting[parent].take();
        while let Some(node) = waiting {
            let best = forest.lowest_on_path(node, current);
            dominator[node] = if forest.semi[best] < parent {
                best
            } else {
                parent
            };
            waiting = next_waiting[node];
        }
    }

    let mut result = vec![None; number.len() - 1];
    for current in 1..nodes.len() {
        if dominator[current] != forest.semi[current] {
            dominator[current] = dominator[dominator[current]];
        }
        result[nodes[current]] = (dominator[current] != 0).then(|| nodes[dominator[current]]);
    }
    result
}

/// The finished part of the search tree, with compressed paths.
struct Forest {
    ancestor: Vec<usize>,
    best: Vec<usize>,
    semi: Vec<usize>,
    path: Vec<usize>,
}

impl Forest {
    /// The node with the lowest semidominator among `node` and its ancestors from `finished` on.
    fn lowest_on_path(&mut self, node: usize, finished: usize) -> usize {
        let mut top = node;
        while self.ancestor[top] >= finished {
            self.path.push(top);
            top = self.ancestor[top];
        }
        while let Some(below) = self.path.pop() {
            if self.semi[self.best[top]] < self.semi[self.best[below]] {
                self.best[below] = self.best[top];
            }
            self.ancestor[below] = self.ancestor[top];
            top = below;
        }
        self.best[node]
    }
}
