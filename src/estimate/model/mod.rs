//! The model of one machine. It reads the threads' streams, and takes each word to the caches, the
//! pipeline and the ledger.

mod accesses;
mod dealing;
mod reading;
mod state;

pub use state::{MachineModel, ModelledThread, Process, Running};
