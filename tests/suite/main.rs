//! End-to-end tests. They share one binary because each binary links LLVM.

mod support;

mod analyses;
mod cargo;
mod balance;
mod build_systems;
mod choices;
mod completions;
mod counting;
mod decision_file;
mod events;
mod failures;
mod identical_objects;
mod ids;
mod inspect;
mod ir;
mod ir_edits;
mod ir_misuse;
mod lto;
mod like_clang;
mod offloading;
mod opt;
mod passes_in_builds;
mod pipeline;
mod solve;
mod trace;
