//! Choosing the regions to offload.
//!
//! [`ModelFiles::read`] joins Sniper's three files, [`Model::optimum`] finds the cheapest placement, and
//! the model's other methods say where a placement's time goes. A placement is one [`Side`] for
//! each of [`Model::regions`].
//!
//! A *switch* is control passing from one region to another. A *reuse segment* is a set of regions
//! that used one cache line between two writes to it. Each has a cost only if it spans both sides.
//! A *BBLID* is the number by which one run's files name a region.
//!
//! [`Side`]: crate::format::decisions::Side

mod cost;
pub mod doubts;
mod files;
mod join;
mod model;
mod optimum;
mod rules;
mod sweep;

pub use cost::{Breakdown, CostKind, Costs, MAX_COST_NS, speedup};
pub use files::ModelFiles;
pub use join::Named;
pub use model::Model;
pub use sweep::{Interval, Sweep};
