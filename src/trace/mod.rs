//! Running a marked program natively, and judging its markers as its simulator would.
//!
//! This process is the *supervisor*, and follows the program with ptrace. It *plants* each marker:
//! in the program's memory, it overwrites the marker with a jump to a *stub*, or else with a trap.
//! The stub is a little code that writes the registers to shared memory, or stops the thread for the
//! supervisor. A *site* is the number of a marker, and an *event* is one run of one.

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
pub(crate) use mapping::Mapping;
pub use marker::{Event, Simulator};
pub use ranks::{own_rank, rank_of};
pub use rules::{Fault, Finding};
pub use supervisor::{TraceOptions, run};
pub(crate) use system::Tid;
