//! How a function's blocks fall into regions. A region has the number of its first block.

use std::rc::Rc;

use super::{Granularity, Settings};
use crate::graph::{LoopForest, LoopId};
use crate::ir::{Block, Function, Opcode};
use crate::passes::Context;
use crate::passes::analysis::{Cfg, Loops};

/// The number of the region that is a whole function. No loop has the entry block as its header.
pub const FUNCTION: usize = 0;

pub struct Regions<'m> {
    /// The function's graph before marking changed it.
    pub cfg: Rc<Cfg<'m>>,
    loops: Rc<Loops<'m>>,
    /// Unless every block is a region: for each loop, the innermost marked loop that holds it.
    marked_around: Option<Vec<Option<LoopId>>>,
}

impl<'m> Regions<'m> {
    pub fn of(function: Function<'m>, settings: &Settings, cx: &Context<'m>) -> Self {
        let (cfg, loops) = (cx.cfg(function), cx.loops(function));
        let marked_around = (settings.granularity() != Granularity::Block).then(|| {
            let forest = loops.forest();
            let mut around = vec![None; forest.preorder().len()];
            for id in forest.preorder() {
                let is_marked = forest.depth(id) <= settings.loop_depth() as usize
                    && has_room_on_every_edge(&cfg, forest, id);
                let outer = forest.parent(id).and_then(|parent| around[parent.index()]);
                around[id.index()] = if is_marked { Some(id) } else { outer };
            }
            around
        });
        Self {
            cfg,
            loops,
            marked_around,
        }
    }

    pub fn forest(&self) -> &LoopForest {
        self.loops.forest()
    }

    /// Whether every block is a region of its own.
    pub fn are_blocks(&self) -> bool {
        self.marked_around.is_none()
    }

    /// The innermost region that holds block `number`.
    pub fn owner(&self, number: usize) -> usize {
        if self.are_blocks() {
            return number;
        }
        self.marked_loops(number).next().unwrap_or(FUNCTION)
    }

    /// The regions that hold block `number`, outermost first, without the function itself.
    pub fn nest(&self, number: usize) -> Vec<usize> {
        if self.are_blocks() {
            return vec![number];
        }
        let mut nest: Vec<usize> = self.marked_loops(number).collect();
        nest.reverse();
        nest
    }

    /// Every region's number, in rising order.
    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        (0..self.cfg.blocks().len()).filter(|&number| self.owner(number) == number)
    }

    fn marked_loops(&self, number: usize) -> impl Iterator<Item = usize> {
        let forest = self.forest();
        let marked = |id: Option<LoopId>| self.marked_around.as_ref()?[id?.index()];
        std::iter::successors(marked(forest.loop_of(number)), move |&id| {
            marked(forest.parent(id))
        })
        .map(|id| forest.header(id))
    }
}

/// An edge of a computed or asm goto cannot be split. A loop that needs markers on one is left to
/// the region around it.
fn has_room_on_every_edge(cfg: &Cfg<'_>, forest: &LoopForest, id: LoopId) -> bool {
    let (graph, header) = (cfg.graph(), forest.header(id));
    let entries = (graph.predecessors(header).iter())
        .filter(|&&from| !forest.contains(id, from))
        .map(|&from| (from, header));
    entries
        .chain(forest.exit_edges(graph, id))
        .all(|(from, to)| {
            can_split_edges(cfg.blocks()[from])
                || cfg.blocks()[to].is_exception_pad()
                || graph.predecessors(to).iter().all(|&other| other == from)
        })
}

fn can_split_edges(block: Block<'_>) -> bool {
    (block.terminator())
        .is_some_and(|last| matches!(last.opcode(), Opcode::Br | Opcode::Switch | Opcode::Invoke))
}
