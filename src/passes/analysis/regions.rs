//! A function's single-entry single-exit regions.

use std::rc::Rc;

use super::{Cfg, Dominators};
use crate::graph::{RegionIndex, RegionTree};
use crate::ir::{Block, Function};
use crate::passes::context::{Context, FunctionAnalysis};

/// The regions of a function, as in LLVM's `RegionInfo`. The outermost is the function itself.
#[derive(Clone, Debug)]
pub struct Regions<'m> {
    cfg: Rc<Cfg<'m>>,
    dominators: Rc<Dominators<'m>>,
    tree: Rc<RegionTree>,
}

impl<'m> Context<'m> {
    /// The single-entry single-exit regions of `function`.
    pub fn regions(&self, function: Function<'m>) -> Rc<Regions<'m>> {
        self.analysis::<Regions<'static>>(function)
    }
}

impl FunctionAnalysis for Regions<'static> {
    type Output<'m> = Regions<'m>;
    const ONLY_CONTROL_FLOW: bool = true;

    fn compute<'m>(function: Function<'m>, cx: &Context<'m>) -> Regions<'m> {
        let (cfg, dominators) = (cx.cfg(function), cx.dominators(function));
        let tree = RegionTree::new(
            cfg.graph(),
            dominators.tree(),
            cx.post_dominators(function).tree(),
        );
        Regions {
            cfg,
            dominators,
            tree: Rc::new(tree),
        }
    }
}

impl<'m> Regions<'m> {
    fn get(&self, id: RegionIndex) -> Region<'m> {
        Region {
            all: self.clone(),
            id,
        }
    }

    /// The region of the whole function, if that has a body.
    pub fn top_level(&self) -> Option<Region<'m>> {
        Some(self.get(self.tree.top_level()?))
    }

    /// Every region, each after those inside it.
    pub fn postorder(&self) -> impl DoubleEndedIterator<Item = Region<'m>> {
        self.tree.postorder().into_iter().map(|id| self.get(id))
    }

    /// The innermost region that holds `block`, if that is reachable.
    pub fn region_of(&self, block: Block<'m>) -> Option<Region<'m>> {
        Some(self.get(self.tree.region_of(self.cfg.number(block)?)?))
    }

    /// The region with this entry and exit. Without an exit, it is the top level.
    pub fn between(&self, entry: Block<'m>, exit: Option<Block<'m>>) -> Option<Region<'m>> {
        let Some(exit) = exit else {
            return self.top_level();
        };
        let (entry, exit) = (self.cfg.number(entry)?, self.cfg.number(exit)?);
        Some(self.get(self.tree.between(entry, exit)?))
    }
}

/// A set of blocks that control enters only at one of them, and leaves only for one block outside.
/// This is LLVM's term, and has nothing to do with the regions that markers span.
#[derive(Clone)]
pub struct Region<'m> {
    all: Regions<'m>,
    id: RegionIndex,
}

impl<'m> Region<'m> {
    /// The block through which the region is entered.
    pub fn entry(&self) -> Block<'m> {
        self.all.cfg.blocks()[self.all.tree.entry(self.id)]
    }

    /// The block after the region. The region of the whole function has none.
    pub fn exit(&self) -> Option<Block<'m>> {
        Some(self.all.cfg.blocks()[self.all.tree.exit(self.id)?])
    }

    /// The region's blocks, entry first, with those of inner regions and without the exit.
    pub fn blocks(&self) -> Vec<Block<'m>> {
        self.all.cfg.blocks_of(
            &self
                .all
                .tree
                .nodes(self.all.dominators.tree(), self.id)
                .concat(),
        )
    }

    /// Whether `block` is in this region, or in one inside it.
    pub fn contains(&self, block: Block<'m>) -> bool {
        let (tree, entry) = (&self.all.dominators, self.entry());
        let is_past = |exit| tree.dominates(entry, exit) && tree.dominates(exit, block);
        tree.contains(block) && tree.dominates(entry, block) && !self.exit().is_some_and(is_past)
    }

    /// The region directly around this one.
    pub fn parent(&self) -> Option<Self> {
        Some(self.all.get(self.all.tree.parent(self.id)?))
    }

    /// The regions directly inside this one.
    pub fn children(&self) -> Vec<Self> {
        self.all
            .tree
            .children(self.id)
            .map(|id| self.all.get(id))
            .collect()
    }
}

impl std::fmt::Debug for Region<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "region from {:?} to {:?}", self.entry(), self.exit())
    }
}
