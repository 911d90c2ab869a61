//! Running a marked program natively, and judging its markers as the simulator would.
//!
//! Every marker becomes a trap, which a ptrace supervisor answers. Since a trap costs microseconds,
//! most markers also get a stub that writes the registers to shared memory and skips the trap.

mod address_space;
mod buffers;
mod check;
mod images;
mod mapping;
mod markers;
mod remote;
mod stub;
mod supervisor;
mod system;

pub use check::{Event, Mismatch, Report};
pub use supervisor::{Options, run};
