//! The pass API, and passes in builds.

mod analyses;
mod ir;
mod ir_edits;
mod ir_misuse;
pub mod opt;
mod passes_in_builds;
mod pipeline;
