//! Which code gets markers, and under which ids.

mod choices;
mod choosing;
mod events;
mod ids;
mod offloading;
mod patterns;
mod stable_ids;
