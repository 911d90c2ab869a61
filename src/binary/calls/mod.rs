//! Who calls whom and how often, and so what each function costs with its callees.
//!
//! Profiles hold no stacks. As in gprof, a function's cost is shared among its callers by how often
//! each called it.

mod graph;
mod inclusive;
mod pointers;
mod sites;
mod switches;

pub use graph::WeighedCalls;
pub use sites::{CallKind, is_std_thread_body};
