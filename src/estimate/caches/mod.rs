//! A machine's caches: least recently used, write-back, inclusive and coherent.

mod areas;
mod first_level;
mod hierarchy;
mod keys;
mod levels;
mod middle_level;
mod sets;
mod sharers;
mod skim;
#[cfg(test)]
mod tests;

pub use hierarchy::Caches;
pub use keys::crosses_lines;
pub use levels::{Traffic, User};
pub use sets::Sets;
pub use skim::StepCounter;
