//! Marked executables, shared libraries, objects and archives: their functions, the instructions
//! of each region, and how hot those are.
//!
//! An *image* is one ELF file, so an archive has one for each member. A *body* is one stretch of a
//! function's machine code. A *note* is an entry in a body's unwind table that says which region is
//! open from an address on.

pub mod calls;
mod code;
mod doubts;
mod dwarf;
mod file;
mod flow;
mod function;
pub mod heat;
mod instruction;
mod lines;
mod listing;
mod locator;
mod markers;
pub mod mca;
mod names;
pub mod pairing;
pub mod parallel;
pub mod prediction;
pub mod profile;
mod source;
mod source_files;
mod symbols;
mod ways;

pub use code::Code;
pub use file::{Binary, Position};
pub use function::{BinaryFunction, Scope, ScopeKind};
pub use instruction::{MachineInstruction, Role};
pub use listing::{Listing, Syntax};
pub use locator::Locator;
pub use names::readable_name;
pub use source::Source;
pub use source_files::{SourceFinder, SourceOptions, SourceText};

pub use crate::format::elf::Contents;
