//! Estimates how a memory build would run on a machine, without a simulator.
//!
//! `run` starts the program, and `channel` reads its threads' streams. `model` takes each access
//! through `caches` and samples of the code through `timing`, which `code` finds in the program's
//! replicas. `ledger` adds it all up, and `results` turns that into the files.

mod caches;
mod channel;
mod code;
mod follower;
mod input;
mod ledger;
mod model;
mod regions;
mod results;
mod run;
mod tables;
mod tap;
mod timing;
mod unmarked;

pub use input::RepeatedInput;
pub use results::RankResults;
pub use run::{Ending, Launch, ModelRun};
pub use tap::Tap;
