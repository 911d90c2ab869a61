//! Links, and marking at link time.

mod cargo;
mod lto;
