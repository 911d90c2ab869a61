//! Links, and marking at link time.

mod cargo;
mod choice;
mod lto;
mod random_lines;
