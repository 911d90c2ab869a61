//! End-to-end tests. They share one binary because each binary links LLVM.

mod support;

mod analyses;
mod balance;
mod build_systems;
mod cargo;
mod choices;
mod completions;
mod counting;
mod decision_file;
mod events;
mod failures;
mod halves;
mod identical_objects;
mod ids;
mod inspect;
mod ir;
mod ir_edits;
mod ir_misuse;
mod like_clang;
mod lto;
mod offloading;
mod opt;
mod passes_in_builds;
mod pipeline;
mod solve;
mod trace;
