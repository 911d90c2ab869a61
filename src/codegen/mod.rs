//! Code generation: a module and flags in, an object out. Compiles and links both use it.
//!
//! A large module is split into parts, which several cores compile. `safety` and `assembly` list
//! what a module may hold for that, `partition` gives each definition to a part, and `join` makes
//! one object of the parts' objects. Anything unexpected on the way sends the module through whole.

mod assembly;
mod backend;
mod join;
mod partition;
mod relocatable;
mod safety;
mod shared_start;

pub use backend::{Backend, CodegenInput, Split};
pub use shared_start::SharedStart;
