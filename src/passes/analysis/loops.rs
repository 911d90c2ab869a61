//! A function's natural loops.

use std::rc::Rc;

use super::Cfg;
use crate::graph::{LoopForest, LoopId};
use crate::ir::{Block, Function, Opcode};
use crate::passes::context::{Context, FunctionAnalysis};

/// The loops of a function. A cycle with several entries is not a loop.
#[derive(Clone, Debug)]
pub struct Loops<'m> {
    cfg: Rc<Cfg<'m>>,
    forest: Rc<LoopForest>,
}

impl<'m> Context<'m> {
    /// The loops of `function`.
    pub fn loops(&self, function: Function<'m>) -> Rc<Loops<'m>> {
        self.analysis::<Loops<'static>>(function)
    }
}

impl FunctionAnalysis for Loops<'static> {
    type Output<'m> = Loops<'m>;
    const ONLY_CONTROL_FLOW: bool = true;

    fn compute<'m>(function: Function<'m>, cx: &Context<'m>) -> Loops<'m> {
        let cfg = cx.cfg(function);
        Loops {
            forest: Rc::new(LoopForest::new(cfg.graph(), cx.dominators(function).tree())),
            cfg,
        }
    }
}

impl<'m> Loops<'m> {
    fn get(&self, id: LoopId) -> Loop<'m> {
        Loop {
            all: self.clone(),
            id,
        }
    }

    /// The loops on the numbers of the [`Cfg`].
    pub(crate) fn forest(&self) -> &LoopForest {
        &self.forest
    }

    /// Every loop, each before those inside it.
    pub fn preorder(&self) -> impl DoubleEndedIterator<Item = Loop<'m>> {
        self.forest.preorder().map(|id| self.get(id))
    }

    /// Every loop, each after those inside it.
    pub fn postorder(&self) -> impl DoubleEndedIterator<Item = Loop<'m>> {
        self.forest.postorder().into_iter().map(|id| self.get(id))
    }

    /// The loops that are inside no other.
    pub fn top_level(&self) -> Vec<Loop<'m>> {
        self.forest.top_level().map(|id| self.get(id)).collect()
    }

    /// The innermost loop that holds `block`.
    pub fn loop_of(&self, block: Block<'m>) -> Option<Loop<'m>> {
        Some(self.get(self.forest.loop_of(self.cfg.number(block)?)?))
    }

    /// How many loops hold `block`.
    pub fn depth_of(&self, block: Block<'m>) -> usize {
        self.cfg
            .number(block)
            .map_or(0, |number| self.forest.depth_of(number))
    }
}

/// One loop. Loops are equal if their headers are.
#[derive(Clone)]
pub struct Loop<'m> {
    all: Loops<'m>,
    id: LoopId,
}

impl<'m> Loop<'m> {
    /// The only block through which the loop is entered.
    pub fn header(&self) -> Block<'m> {
        self.all.cfg.blocks()[self.all.forest.header(self.id)]
    }

    /// The function that holds the loop.
    pub fn function(&self) -> Function<'m> {
        self.header().function()
    }

    /// How deep the loop is nested: 1 for an outermost loop.
    pub fn depth(&self) -> usize {
        self.all.forest.depth(self.id)
    }

    /// The loop's blocks: the header, its other own blocks, then those of inner loops.
    pub fn blocks(&self) -> Vec<Block<'m>> {
        self.all.cfg.blocks_of(self.all.forest.nodes(self.id))
    }

    /// Whether `block` is in this loop, or in one inside it.
    pub fn contains(&self, block: Block<'m>) -> bool {
        self.all
            .cfg
            .number(block)
            .is_some_and(|number| self.all.forest.contains(self.id, number))
    }

    /// The header's only predecessor outside the loop, if it just jumps there.
    pub fn preheader(&self) -> Option<Block<'m>> {
        let block =
            self.all.cfg.blocks()[self.all.forest.preheader(self.all.cfg.graph(), self.id)?];
        matches!(
            block.terminator()?.opcode(),
            Opcode::Br | Opcode::Switch | Opcode::IndirectBr
        )
        .then_some(block)
    }

    /// The loop's blocks that jump to the header.
    pub fn latches(&self) -> Vec<Block<'m>> {
        self.all
            .cfg
            .blocks_of(&self.all.forest.latches(self.all.cfg.graph(), self.id))
    }

    /// The loop's blocks that have an edge out of it.
    pub fn exiting_blocks(&self) -> Vec<Block<'m>> {
        self.all
            .cfg
            .blocks_of(&self.all.forest.exiting(self.all.cfg.graph(), self.id))
    }

    /// The blocks outside that the loop may go to, each once.
    pub fn exit_blocks(&self) -> Vec<Block<'m>> {
        self.all
            .cfg
            .blocks_of(&self.all.forest.exits(self.all.cfg.graph(), self.id))
    }

    /// The loop directly around this one.
    pub fn parent(&self) -> Option<Self> {
        Some(self.all.get(self.all.forest.parent(self.id)?))
    }

    /// The loops directly inside this one.
    pub fn children(&self) -> Vec<Self> {
        self.all
            .forest
            .children(self.id)
            .map(|id| self.all.get(id))
            .collect()
    }
}

impl PartialEq for Loop<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.header() == other.header()
    }
}

impl Eq for Loop<'_> {}

impl std::fmt::Debug for Loop<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "loop at {:?}", self.header().as_value())
    }
}
