//! Dominance among blocks and instructions.

use std::rc::Rc;

use super::Cfg;
use crate::graph::DominatorTree;
use crate::ir::{Block, Function, Instruction};
use crate::passes::context::{Context, FunctionAnalysis};

/// A function's dominator tree, or its post-dominator tree, in which "dominates" reads
/// "post-dominates".
#[derive(Debug)]
pub struct Dominators<'m> {
    cfg: Rc<Cfg<'m>>,
    tree: DominatorTree,
    is_post: bool,
}

impl<'m> Context<'m> {
    /// The dominator tree of `function`.
    pub fn dominators(&self, function: Function<'m>) -> Rc<Dominators<'m>> {
        self.analysis::<Dominators<'static>>(function)
    }

    /// The post-dominator tree of `function`.
    pub fn post_dominators(&self, function: Function<'m>) -> Rc<Dominators<'m>> {
        self.analysis::<PostDominators>(function)
    }
}

impl FunctionAnalysis for Dominators<'static> {
    type Output<'m> = Dominators<'m>;
    const ONLY_CONTROL_FLOW: bool = true;

    fn compute<'m>(function: Function<'m>, cx: &Context<'m>) -> Dominators<'m> {
        let cfg = cx.cfg(function);
        Dominators {
            tree: DominatorTree::dominators(cfg.graph(), 0),
            cfg,
            is_post: false,
        }
    }
}

pub(in crate::passes) struct PostDominators;

impl FunctionAnalysis for PostDominators {
    type Output<'m> = Dominators<'m>;
    const ONLY_CONTROL_FLOW: bool = true;

    fn compute<'m>(function: Function<'m>, cx: &Context<'m>) -> Dominators<'m> {
        let cfg = cx.cfg(function);
        Dominators {
            tree: DominatorTree::post_dominators(cfg.graph()),
            cfg,
            is_post: true,
        }
    }
}

impl<'m> Dominators<'m> {
    /// The tree on the numbers of the [`Cfg`].
    pub(crate) fn tree(&self) -> &DominatorTree {
        &self.tree
    }

    /// The entry; or, for post-dominators, each exit and one block of each endless loop.
    pub fn roots(&self) -> Vec<Block<'m>> {
        self.cfg.blocks_of(self.tree.roots())
    }

    /// The root, if there is exactly one.
    pub fn root(&self) -> Option<Block<'m>> {
        match *self.tree.roots() {
            [root] => Some(self.cfg.blocks()[root]),
            _ => None,
        }
    }

    /// Whether `block` is in the tree. For dominators, that is whether it is reachable.
    pub fn contains(&self, block: Block<'m>) -> bool {
        self.cfg
            .number(block)
            .is_some_and(|number| self.tree.contains(number))
    }

    /// The closest other block that dominates `block`.
    pub fn immediate_dominator(&self, block: Block<'m>) -> Option<Block<'m>> {
        Some(self.cfg.blocks()[self.tree.immediate_dominator(self.cfg.number(block)?)?])
    }

    /// The blocks that `block` immediately dominates.
    pub fn children(&self, block: Block<'m>) -> Vec<Block<'m>> {
        self.cfg.related(block, |number| self.tree.children(number))
    }

    /// The blocks that `block` dominates, in preorder, starting with itself.
    pub fn descendants(&self, block: Block<'m>) -> Vec<Block<'m>> {
        self.cfg
            .related(block, |number| self.tree.descendants(number))
    }

    /// Whether every path to `block` passes `dominator`. As in LLVM, a block dominates itself, and
    /// everything dominates an unreachable block.
    pub fn dominates(&self, dominator: Block<'m>, block: Block<'m>) -> bool {
        match (self.cfg.number(dominator), self.cfg.number(block)) {
            (Some(dominator), Some(block)) => self.tree.dominates(dominator, block),
            _ => !self.contains(block),
        }
    }

    /// Whether every path to `instruction` passes `dominator` first; for post-dominators, whether
    /// every path from it does. No instruction dominates itself. If both are in one block, this
    /// walks that block.
    ///
    /// This tells the order alone, not whether a result can be used. An `invoke` dominates its
    /// unwind edge, and has no result there.
    pub fn instruction_dominates(
        &self,
        dominator: Instruction<'m>,
        instruction: Instruction<'m>,
    ) -> bool {
        if dominator.block() != instruction.block() {
            return self.dominates(dominator.block(), instruction.block());
        }
        let (first, second) = if self.is_post {
            (instruction, dominator)
        } else {
            (dominator, instruction)
        };
        std::iter::successors(first.next(), |later| later.next()).any(|later| later == second)
    }

    /// The closest block that dominates both.
    pub fn nearest_common_dominator(
        &self,
        first: Block<'m>,
        second: Block<'m>,
    ) -> Option<Block<'m>> {
        let (first, second) = (self.cfg.number(first)?, self.cfg.number(second)?);
        Some(self.cfg.blocks()[self.tree.nearest_common_dominator(first, second)?])
    }
}
