//! pimtool's commands on marked binaries.

mod bad_input;
mod callees;
mod comparing;
mod graphs;
mod kinds;
mod listing;
mod profiles;
mod reading;

use std::fmt::Write;

use serde_json::Value;

use crate::support::Sandbox;

/// A function's id and a block's number.
type RegionId = (u64, u64);

/// A sandbox in which `shapes` is built with `-O2 -g` and then `flags`.
fn built(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    build(&sandbox, "shapes", flags);
    sandbox
}

fn build(sandbox: &Sandbox, output: &str, flags: &str) {
    sandbox.sh(&format!(
        "pimcc++ -O2 -g {flags} $PROGRAMS/inspect/shapes.cc -o {output}"
    ));
}

#[track_caller]
fn number(row: &Value, key: &str) -> u64 {
    (row[key].as_u64()).unwrap_or_else(|| panic!("no {key} in {row}"))
}

#[track_caller]
fn text<'a>(row: &'a Value, key: &str) -> &'a str {
    (row[key].as_str()).unwrap_or_else(|| panic!("no {key} in {row}"))
}

#[track_caller]
fn list<'a>(row: &'a Value, key: &str) -> &'a [Value] {
    (row[key].as_array()).unwrap_or_else(|| panic!("no {key} in {row}"))
}

fn id(row: &Value) -> RegionId {
    let function = u64::from_str_radix(text(row, "function_id"), 16).unwrap();
    (function, number(row, "block_id"))
}

/// The first row of the function whose name starts with `name`.
#[track_caller]
fn named<'a>(rows: &'a [Value], name: &str) -> &'a Value {
    let found = rows
        .iter()
        .find(|row| text(row, "function").starts_with(name));
    found.unwrap_or_else(|| panic!("no {name} in {rows:?}"))
}

/// A pimprofstats.out with these times. Each region's BBLID is its position.
fn sniper_stats(times: impl IntoIterator<Item = (RegionId, u64)>) -> String {
    let mut stats =
        "Thread 0\nBBLID Time(ns) Instruction Memory Access Hash(hi) Hash(lo)\n".to_owned();
    for (rank, ((function, block), time)) in times.into_iter().enumerate() {
        writeln!(stats, "{rank} {time} 100 7 {function:016x} {block:016x}").unwrap();
    }
    stats
}
