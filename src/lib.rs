//! A drop-in replacement for clang that marks basic blocks for simulators and runs LLVM passes
//! written in Rust.

pub mod binary;
mod choose;
pub mod codegen;
pub mod driver;
pub mod estimate;
pub mod format;
pub mod graph;
pub mod ir;
mod link;
pub mod marking;
pub mod passes;
pub mod prelude;
pub mod solver;
pub mod tool;
pub mod toolchain;
pub mod trace;

pub use inkwell;
