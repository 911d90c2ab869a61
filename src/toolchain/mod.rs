//! Finding one LLVM's tools, and running them.

mod locate;

pub use locate::{LLVM_MAJOR, Llvm, Tool};
