//! End-to-end tests. They share one binary because each binary links LLVM.

mod support;

mod compile;
mod estimate;
mod inspect;
mod installation;
mod link;
mod marking;
mod passes;
mod report;
mod runtime;
mod simulators;
mod solve;
mod trace;
