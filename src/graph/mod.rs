//! Algorithms on plain directed graphs. None recurses, so depth is no limit.

mod components;
mod digraph;
mod dominators;
mod exits;
mod loops;
pub mod min_cut;
mod regions;

pub use components::Components;
pub use digraph::Graph;
pub use dominators::DominatorTree;
pub use loops::{LoopForest, LoopId};
pub use regions::{RegionIndex, RegionTree};
