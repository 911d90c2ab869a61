//! A function's control-flow graph.

use std::collections::HashMap;
use std::rc::Rc;

use crate::graph::Graph;
use crate::ir::{Block, Function};
use crate::passes::context::{Context, FunctionAnalysis};

/// A function's control-flow graph. Blocks are numbered in printed order, so the entry is 0.
#[derive(Debug)]
pub struct Cfg<'m> {
    blocks: Vec<Block<'m>>,
    numbers: HashMap<Block<'m>, usize>,
    graph: Graph,
}

impl<'m> Context<'m> {
    /// The control-flow graph of `function`.
    pub fn cfg(&self, function: Function<'m>) -> Rc<Cfg<'m>> {
        self.analysis::<Cfg<'static>>(function)
    }
}

impl FunctionAnalysis for Cfg<'static> {
    type Output<'m> = Cfg<'m>;
    const ONLY_CONTROL_FLOW: bool = true;

    fn compute<'m>(function: Function<'m>, _: &Context<'m>) -> Cfg<'m> {
        let blocks: Vec<_> = function.blocks().collect();
        let numbers: HashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let number = |block| numbers.get(&block).copied();
        let edges = (blocks.iter().enumerate()).flat_map(|(from, block)| {
            block
                .successors()
                .filter_map(number)
                .map(move |to| (from, to))
        });
        Cfg {
            graph: Graph::from_edges(blocks.len(), edges),
            blocks,
            numbers,
        }
    }
}

impl<'m> Cfg<'m> {
    /// The graph on the blocks' numbers. Its successors are in the terminators' order.
    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The blocks, by number.
    pub fn blocks(&self) -> &[Block<'m>] {
        &self.blocks
    }

    /// The number of `block`.
    pub(crate) fn number(&self, block: Block<'m>) -> Option<usize> {
        self.numbers.get(&block).copied()
    }

    pub(super) fn blocks_of(&self, numbers: &[usize]) -> Vec<Block<'m>> {
        numbers.iter().map(|&number| self.blocks[number]).collect()
    }

    /// The blocks that `list` gives for the number of `block`.
    pub(super) fn related<'a>(
        &self,
        block: Block<'m>,
        list: impl FnOnce(usize) -> &'a [usize],
    ) -> Vec<Block<'m>> {
        self.blocks_of(self.number(block).map_or(&[], list))
    }

    /// Where `block` may go, once for each edge.
    pub fn successors(&self, block: Block<'m>) -> Vec<Block<'m>> {
        self.related(block, |number| self.graph.successors(number))
    }

    /// The blocks that may go to `block`, once for each edge, in printed order.
    pub fn predecessors(&self, block: Block<'m>) -> Vec<Block<'m>> {
        self.related(block, |number| self.graph.predecessors(number))
    }

    /// The reachable blocks, each before its successors except along back edges.
    pub fn reverse_postorder(&self) -> Vec<Block<'m>> {
        if self.blocks.is_empty() {
            return Vec::new();
        }
        self.blocks_of(&self.graph.reverse_postorder(0))
    }
}
