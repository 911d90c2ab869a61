//! The built-in analyses, which a pass gets from its [`Context`](super::Context).
//!
//! Each is a snapshot. A block that it has not seen counts as unreachable, and is in no loop.

mod call_graph;
mod cfg;
mod dominators;
mod loops;
mod regions;

pub use call_graph::CallGraph;
pub use cfg::Cfg;
pub use dominators::Dominators;
pub use loops::{Loop, Loops};
pub use regions::{Region, Regions};
