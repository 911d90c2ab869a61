//! The pass API, and passes in builds.

mod accesses;
mod analyses;
mod examples;
mod ir;
mod ir_copies;
mod ir_edits;
mod ir_misuse;
pub mod opt;
mod passes_in_builds;
mod pipeline;
