//! Chooses, from the counts of a native run, the functions and loops that a simulator can time.

mod candidates;
mod cold;
mod nesting;
mod overhead;
mod pick;
mod program;

pub use candidates::RegionCandidate;
pub use overhead::unavoidable_instructions;
pub use pick::{Limits, Picked, pick};
pub use program::candidates;
