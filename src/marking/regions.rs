//! How a function's blocks fall into regions. A region has the number of its first block.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::settings::{Granularity, Settings};
use crate::format::chosen::{Choice, RegionKind};
use crate::graph::{LoopForest, LoopId};
use crate::ir::{Block, Function, Opcode};
use crate::passes::Context;
use crate::passes::analysis::{Cfg, Loops};

/// The number of the region that is a whole function. No loop has the entry block as its header.
pub const FUNCTION: usize = 0;

pub struct FunctionRegions<'m> {
    /// The function's graph before marking changed it.
    pub cfg: Rc<Cfg<'m>>,
    loops: Rc<Loops<'m>>,
    /// Unless every block is a region: for each loop, the innermost marked loop that holds it.
    marked_around: Option<Vec<Option<LoopId>>>,
    /// The kind of the region that is the whole function, if there is one.
    pub whole: Option<RegionKind>,
    /// Whether a region file chose them.
    pub are_chosen: bool,
}

impl<'m> FunctionRegions<'m> {
    /// The regions that the granularity gives `function`.
    pub fn of(function: Function<'m>, settings: &Settings, cx: &Context<'m>) -> Self {
        let mut regions = Self::blocks(function, cx);
        if settings.granularity != Granularity::Block {
            regions.whole = Some(RegionKind::Function);
            regions.mark_loops(|forest, id| forest.depth(id) <= settings.loop_depth() as usize);
        }
        regions
    }

    /// One region that is all of `function`, and lasts through its tail calls.
    pub fn offloaded(function: Function<'m>, cx: &Context<'m>) -> Self {
        let mut regions = Self::blocks(function, cx);
        regions.whole = Some(RegionKind::Thread);
        regions.mark_loops(|_, _| false);
        regions
    }

    /// The regions that a region file gives `function`. It is an error if one cannot be marked.
    pub fn chosen(function: Function<'m>, choice: &Choice, cx: &Context<'m>) -> Result<Self> {
        let mut regions = Self::blocks(function, cx);
        (regions.whole, regions.are_chosen) = (choice.whole, true);
        regions.mark_loops(|forest, id| choice.loops.contains(&(forest.header(id) as u64)));
        let marked: HashSet<_> = regions.numbers().map(|number| number as u64).collect();
        if let Some(&number) = choice.loops.iter().find(|it| !marked.contains(it)) {
            let forest = regions.forest();
            let problem = match forest
                .preorder()
                .any(|id| forest.header(id) as u64 == number)
            {
                true => {
                    "a computed goto enters or leaves that loop, which leaves no room for markers"
                }
                false => {
                    "no loop has that number (`pimtool profile --show loops` lists those that do)"
                }
            };
            bail!(
                "cannot mark loop {number} of {}: {problem}",
                function.display_name()
            );
        }
        Ok(regions)
    }

    fn blocks(function: Function<'m>, cx: &Context<'m>) -> Self {
        Self {
            cfg: cx.cfg(function),
            loops: cx.loops(function),
            marked_around: None,
            whole: None,
            are_chosen: false,
        }
    }

    fn mark_loops(&mut self, is_wanted: impl Fn(&LoopForest, LoopId) -> bool) {
        let forest = self.forest();
        let mut around = vec![None; forest.preorder().len()];
        for id in forest.preorder() {
            let is_marked = is_wanted(forest, id) && self.has_room_for_markers(id);
            let outer = forest.parent(id).and_then(|parent| around[parent.index()]);
            around[id.index()] = if is_marked { Some(id) } else { outer };
        }
        self.marked_around = Some(around);
    }

    /// Whether the loop can be a region.
    pub fn has_room_for_markers(&self, id: LoopId) -> bool {
        has_room_on_every_edge(&self.cfg, self.forest(), id)
    }

    pub fn forest(&self) -> &LoopForest {
        self.loops.forest()
    }

    /// Whether every block is a region of its own.
    pub fn are_blocks(&self) -> bool {
        self.marked_around.is_none()
    }

    /// The innermost region that holds block `number`. Without one, it is left to the caller's.
    pub fn owner(&self, number: usize) -> Option<usize> {
        if self.are_blocks() {
            return Some(number);
        }
        (self.marked_loops(number).next()).or(self.whole.map(|_| FUNCTION))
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
        (0..self.cfg.blocks().len()).filter(|&number| self.owner(number) == Some(number))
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
