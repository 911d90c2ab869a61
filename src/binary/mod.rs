//! Marked executables, shared libraries, objects and archives: their functions, the instructions
//! of each region, and how hot those are.

mod code;
mod file;
mod flow;
mod function;
mod instruction;
mod lines;
mod listing;
mod markers;
pub mod mca;
pub mod prediction;
pub mod profile;
mod source;
mod symbols;

pub use code::Code;
pub use file::{Binary, Position};
pub use function::{BinaryFunction, Scope, ScopeKind};
pub use instruction::{MachineInstruction, Role};
pub use listing::{Listing, Syntax};
pub use source::Source;

pub use crate::format::elf::Contents;
