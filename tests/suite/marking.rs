//! Which code gets markers, and under which ids.

mod choices;
mod events;
mod ids;
mod offloading;
