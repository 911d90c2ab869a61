//! A machine's caches: least recently used, write-back, inclusive and coherent.

mod areas;
mod first_level;
mod hierarchy;
mod levels;
mod sets;
mod sharers;
mod skim;
#[cfg(test)]
mod tests;

pub use first_level::boxed;
pub use hierarchy::Caches;
pub use levels::{Traffic, User};
pub use sets::Sets;
pub use skim::StepCounter;
