//! End-to-end tests. They share one binary because each binary links LLVM.

mod support;

mod analyses;
mod cargo;
mod completions;
mod decision_file;
mod inspect;
mod ir;
mod ir_edits;
mod ir_misuse;
mod lto;
mod opt;
mod passes_in_builds;
mod pipeline;
mod solve;
mod trace;
