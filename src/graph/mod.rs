//! Algorithms on plain graphs.

pub mod min_cut;
