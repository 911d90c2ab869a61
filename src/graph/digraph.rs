//! A directed graph on numbered nodes, and depth-first search.

/// A directed graph on the nodes `0..len`. Parallel edges and the order of edges are kept.
#[derive(Clone, Debug)]
pub struct Graph {
    successors: Adjacency,
    predecessors: Adjacency,
}

impl Graph {
    /// A graph of `len` nodes with the given `(from, to)` edges.
    ///
    /// # Panics
    /// If an edge names a node that is not below `len`.
    pub fn from_edges(len: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let edges: Vec<_> = edges.into_iter().collect();
        Self {
            successors: Adjacency::new(len, edges.iter().copied()),
            predecessors: Adjacency::new(len, edges.iter().map(|&(from, to)| (to, from))),
        }
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.successors.starts.len() - 1
    }

    /// Whether there are no nodes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of edges.
    pub fn edge_count(&self) -> usize {
        self.successors.items.len()
    }

    /// Where the edges from `node` lead.
    pub fn successors(&self, node: usize) -> &[usize] {
        self.successors.of(node)
    }

    /// Where the edges to `node` come from.
    pub fn predecessors(&self, node: usize) -> &[usize] {
        self.predecessors.of(node)
    }

    /// Every edge, as `(from, to)`.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        (0..self.len()).flat_map(|from| self.successors(from).iter().map(move |&to| (from, to)))
    }

    /// The nodes that `entry` reaches, each before its successors except along back edges.
    pub fn reverse_postorder(&self, entry: usize) -> Vec<usize> {
        let mut search = Search::new(self.len());
        search.visit(entry, |node| self.successors(node));
        search.postorder.reverse();
        search.postorder
    }
}

/// A list for each of the keys `0..len`, all in one allocation.
#[derive(Clone, Debug)]
pub(super) struct Adjacency {
    starts: Vec<usize>,
    items: Vec<usize>,
}

impl Adjacency {
    pub(super) fn new(
        len: usize,
        pairs: impl DoubleEndedIterator<Item = (usize, usize)> + Clone,
    ) -> Self {
        let mut starts = vec![0; len + 1];
        for (key, _) in pairs.clone() {
            starts[..len][key] += 1;
        }
        for key in 0..len {
            starts[key + 1] += starts[key];
        }
        let mut items = vec![0; starts[len]];
        for (key, item) in pairs.rev() {
            starts[key] -= 1;
            items[starts[key]] = item;
        }
        Self { starts, items }
    }

    pub(super) fn of(&self, key: usize) -> &[usize] {
        self.span(key, key + 1)
    }

    /// The lists of the keys `first..end`, joined.
    pub(super) fn span(&self, first: usize, end: usize) -> &[usize] {
        &self.items[self.starts[first]..self.starts[end]]
    }
}

/// Depth-first searches that share what they have seen.
pub(super) struct Search {
    /// The node from which each visited node was reached. A start is its own parent.
    pub(super) parent: Vec<Option<usize>>,
    pub(super) preorder: Vec<usize>,
    pub(super) postorder: Vec<usize>,
}

impl Search {
    pub(super) fn new(len: usize) -> Self {
        Self {
            parent: vec![None; len],
            preorder: Vec::with_capacity(len),
            postorder: Vec::with_capacity(len),
        }
    }

    pub(super) fn has_seen(&self, node: usize) -> bool {
        self.parent[node].is_some()
    }

    pub(super) fn visit<'g>(&mut self, start: usize, next: impl Fn(usize) -> &'g [usize]) {
        if self.has_seen(start) {
            return;
        }
        self.parent[start] = Some(start);
        self.preorder.push(start);
        let mut stack = vec![(start, next(start).iter())];
        while let Some((node, rest)) = stack.last_mut() {
            if let Some(&child) = rest.find(|&&child| !self.has_seen(child)) {
                self.parent[child] = Some(*node);
                self.preorder.push(child);
                stack.push((child, next(child).iter()));
            } else {
                self.postorder.push(*node);
                stack.pop();
            }
        }
    }
}
