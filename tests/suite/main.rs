//! End-to-end tests. They share one binary because each binary links LLVM.

mod support;

mod completions;
mod decision_file;
mod solve;
mod trace;
