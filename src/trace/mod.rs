//! Running a marked program natively, and judging its markers as its simulator would.
//!
//! Every marker becomes a jump to a stub. The stub writes the registers to shared memory, or stops
//! the thread for a ptrace supervisor.

mod address_space;
mod buffers;
mod check;
mod images;
mod mapping;
mod marker;
mod planted;
mod ranks;
mod remote;
mod rules;
mod scan;
mod stub;
mod supervisor;
mod system;
mod thread;

pub use check::{Log, Report, TracedRun};
pub use marker::{Event, Simulator};
pub use ranks::{own_rank, rank_of};
pub use rules::{Fault, Finding};
pub use supervisor::{TraceOptions, run};
