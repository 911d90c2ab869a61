//! The part of pimcc that passes are written against.

// The compiler and pimtool, which are not here, use the rest.
#![allow(dead_code, unused_imports)]

mod format {
    pub mod ids;
}
mod graph;
pub mod ir;
pub mod passes;
pub mod prelude;

pub use inkwell;
