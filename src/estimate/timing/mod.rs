//! How long the work takes.

mod pipeline;
mod predictor;
mod queues;
mod rates;

pub use pipeline::{CorePipeline, Latencies, Served};
pub use queues::{Backlog, queueing_cycles};
pub use rates::Rates;
