//! Compiles, beside clang's.

mod build_systems;
mod failures;
mod fortran;
mod identical_objects;
mod like_clang;
mod split;
