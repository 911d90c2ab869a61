//! Finding one LLVM's tools, running them, and writing outputs.

mod diagnostics;
pub mod interrupt;
mod locate;
pub mod output;
pub mod process;
pub mod response;
pub(crate) mod session;
mod standby;
pub(crate) mod usage;
pub mod workers;

pub(crate) use diagnostics::report;
pub use locate::{LLVM_MAJOR, Llvm, Tool};
