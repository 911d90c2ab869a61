//! Finding one LLVM's tools, and running them.

pub mod interrupt;
mod locate;
pub mod process;
pub mod response;
pub(crate) mod session;
pub mod workers;

use std::io::Write;

pub use locate::{LLVM_MAJOR, Llvm, Tool};

/// Writes diagnostics. A closed stderr does not fail a build.
pub(crate) fn report(text: impl AsRef<[u8]>) {
    _ = std::io::stderr().write_all(text.as_ref());
}
