//! Reading ELF files: their symbols, their block map and their frame notes.

mod bodies;
mod contents;
mod image;
mod marked;
mod symbols;
mod unwind_entries;

pub use bodies::{Mark, MarkedBody};
pub use contents::Contents;
pub use image::ElfImage;
pub use marked::{MarkedCode, MarkedFunction, map_units};
pub use symbols::defined_symbols;
pub use unwind_entries::function_lengths;
