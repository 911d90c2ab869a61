//! Strongly connected components, by Kosaraju's two searches.

use super::digraph::{Adjacency, Graph, Search};

/// A graph's strongly connected components, numbered so that each comes after all that it reaches.
#[derive(Clone, Debug)]
pub struct Components {
    count: usize,
    component_of: Vec<usize>,
    members: Adjacency,
}

impl Components {
    /// Finds the components of `graph`.
    pub fn new(graph: &Graph) -> Self {
        let mut backward = Search::new(graph.len());
        for node in (0..graph.len()).rev() {
            backward.visit(node, |node| graph.predecessors(node));
        }
        let mut forward = Search::new(graph.len());
        let mut component_of = vec![0; graph.len()];
        let mut count = 0;
        for &node in backward.postorder.iter().rev() {
            let known = forward.preorder.len();
            forward.visit(node, |node| graph.successors(node));
            for &member in &forward.preorder[known..] {
                component_of[member] = count;
            }
            count += usize::from(forward.preorder.len() > known);
        }
        let pairs = (0..graph.len()).map(|node| (component_of[node], node));
        Self {
            members: Adjacency::new(count, pairs),
            count,
            component_of,
        }
    }

    /// The number of the component that holds `node`.
    pub fn component_of(&self, node: usize) -> usize {
        self.component_of[node]
    }

    /// Each component's nodes, in rising order. In a call graph, callees come first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[usize]> + ExactSizeIterator {
        (0..self.count).map(|component| self.members.of(component))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn components_are_the_nodes_that_reach_each_other_with_callees_first() {
        let graphs =
            (1..30usize).prop_flat_map(|len| (Just(len), vec((0..len, 0..len), 0..2 * len)));
        let outcome = TestRunner::deterministic().run(&graphs, |(len, edges)| {
            let graph = Graph::from_edges(len, edges);
            let reached = Vec::from_iter((0..len).map(|node| graph.reverse_postorder(node)));
            let components = Components::new(&graph);
            for (from, targets) in reached.iter().enumerate() {
                for &to in targets {
                    let (caller, callee) =
                        (components.component_of(from), components.component_of(to));
                    prop_assert!(callee <= caller);
                    prop_assert_eq!(caller == callee, reached[to].contains(&from));
                }
            }
            prop_assert_eq!(components.iter().map(<[_]>::len).sum::<usize>(), len);
            Ok(())
        });
        outcome.unwrap();
    }
}
