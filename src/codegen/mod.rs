//! Code generation: a module and flags in, an object out. Compiles and links both use it.

mod backend;
mod shared_start;

pub use backend::{Backend, Split};
pub use shared_start::SharedStart;
