//! Every memory access as one view, whatever instruction or intrinsic makes it.

mod recognize;
mod shape;
mod spans;

pub use shape::{AccessKind, MemoryAccess};
pub use spans::Span;
