//! Code generation: a module and flags in, an object out. Compiles and links both use it.

mod backend;

pub use backend::{Backend, Split};
