//! The code of the program as an ordinary build would have it, read from its replicas.

mod files;
mod micro_op;
mod replica;
mod steps;

pub use files::CodeFiles;
pub use micro_op::{Detail, MicroOp, Port, REGISTERS};
pub use steps::{ProcessCode, StepWork};
