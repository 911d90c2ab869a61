//! A machine's caches: least recently used, write-back, inclusive and coherent.

mod areas;
mod first_level;
mod hierarchy;
mod sets;
mod sharers;
#[cfg(test)]
mod tests;

pub use first_level::boxed;
pub use hierarchy::{Caches, Traffic, User};
pub use sets::Sets;
