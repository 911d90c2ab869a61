//! The part of pimcc that passes are written against.

// Some of this code is used only by the compiler and pimtool, which are not in this copy.
#![allow(dead_code, unused_imports)]

mod format {
    pub mod ids;
}
mod graph;
pub mod ir;
pub mod passes;
pub mod prelude;

pub use inkwell;
