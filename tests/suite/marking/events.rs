//! The markers that a real run executes, as `pimtool trace` reads them from the registers.

use std::collections::{BTreeSet, HashMap};

use crate::support::Sandbox;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub command: u32,
    pub rbx: u64,
    pub rcx: u64,
}

impl Sandbox {
    /// The events of a run that must be balanced. They are grouped by thread, because the order
    /// between threads differs from run to run.
    #[track_caller]
    pub fn events(&self, program: &str) -> Vec<Event> {
        let log = self.sh(&format!(
            "pimtool trace -o events {program} >/dev/null; sort -s -n -k1,1 events"
        ));
        let parse = |line: &str| {
            let fields: Vec<_> = line.split(' ').collect();
            let hex = |field| u64::from_str_radix(field, 16).unwrap();
            Event {
                command: fields[1].parse().unwrap(),
                rbx: hex(fields[2]),
                rcx: hex(fields[3]),
            }
        };
        log.lines().map(parse).collect()
    }

    /// Each marked function's id, by its name.
    #[track_caller]
    pub fn ids(&self, binary: &str) -> HashMap<String, u64> {
        let entry = |row: &serde_json::Value| {
            let id = u64::from_str_radix(row["function_id"].as_str().unwrap(), 16).unwrap();
            (row["function"].as_str().unwrap().to_owned(), id)
        };
        self.rows(&format!("blocks {binary}"))
            .iter()
            .map(entry)
            .collect()
    }

    /// The functions whose regions start among `events`.
    pub fn functions_in(&self, binary: &str, events: &[Event]) -> Vec<String> {
        let started: BTreeSet<_> = events
            .iter()
            .filter(|e| e.command == 1024)
            .map(|e| e.rbx)
            .collect();
        let names: BTreeSet<_> = self
            .ids(binary)
            .into_iter()
            .filter(|(_, id)| started.contains(id))
            .collect();
        names.into_iter().map(|(name, _)| name).collect()
    }
}
