//! A drop-in replacement for clang that marks basic blocks for simulators and runs LLVM passes
//! written in Rust.
//!
//! The library is for writing passes: start with [`prelude`]. [`driver::Compiler`] makes a compiler
//! of your own that holds them.

mod binary;
mod choose;
mod codegen;
pub mod driver;
mod estimate;
mod format;
mod graph;
pub mod ir;
mod link;
mod marking;
pub mod passes;
pub mod prelude;
mod solver;
mod tool;
mod toolchain;
mod trace;

pub use inkwell;
#[doc(hidden)]
pub use tool::main as pimtool;
