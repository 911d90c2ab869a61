//! Compiles, beside clang's.

mod build_systems;
mod failures;
mod halves;
mod identical_objects;
mod like_clang;
