//! The pass behind `--pim-marker=memory`: it makes a function write its accesses and its path to
//! the thread's stream. It adds no block, so regions are placed afterwards as in any other build.

mod dealing;
mod recorder;
mod replica;
mod segments;
mod words;

pub use recorder::{record, record_unmarked};
