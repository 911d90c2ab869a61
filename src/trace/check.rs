//! The simulator's view of the events: one stack of open regions a thread.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitStatus;

pub const ROI_START: u64 = 1;
pub const ROI_END: u64 = 2;
const REGION_START: u64 = 1024;
const REGION_END: u64 = 1025;
const OFFLOAD_START: u64 = 1026;
const OFFLOAD_END: u64 = 1027;

/// The registers at one run of one marker.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// rax.
    pub command: u64,
    /// The first argument.
    pub rbx: u64,
    /// The second argument.
    pub rcx: u64,
    /// Which marker it was: see [`Report::places`].
    pub site: u32,
}

impl Event {
    /// Whether it starts or ends the region of interest.
    pub fn is_roi(&self) -> bool {
        matches!(self.command, ROI_START | ROI_END)
    }
}

/// An end that would abort the simulation.
#[derive(Clone, Copy, Debug)]
pub struct Mismatch {
    /// The event's number, from 1.
    pub number: u64,
    /// The thread's number, from 0.
    pub thread: usize,
    /// The end.
    pub end: Event,
    /// The start on top of the stack, unless that was empty.
    pub top: Option<Event>,
}

/// What a run showed.
#[derive(Debug, Default)]
pub struct Report {
    /// Markers run.
    pub events: u64,
    /// Threads of all processes.
    pub threads: usize,
    /// The most regions that one thread had open.
    pub max_depth: usize,
    /// Starts of the region of interest.
    pub roi_starts: u64,
    /// Ends of the region of interest.
    pub roi_ends: u64,
    /// Ends that did not match the top of their stack.
    pub mismatches: u64,
    /// The first of those.
    pub first_mismatch: Option<Mismatch>,
    /// Events whose command is none of PIMProf's.
    pub unknown: u64,
    /// The first of those.
    pub first_unknown: Option<Event>,
    /// The function, address and file of the site of each event in this report.
    pub places: HashMap<u32, String>,
    /// Files whose code was mapped, but could not be searched for markers.
    pub unreadable: Vec<PathBuf>,
    /// How the first process ended. `None` if it was stopped at the limit of events.
    pub status: Option<ExitStatus>,
}

/// One thread, as the simulator sees it.
pub struct ThreadStack {
    pub number: usize,
    pub open: Vec<Event>,
}

/// Judges events, and logs them.
pub struct Check<'a> {
    pub report: Report,
    pub log: Option<&'a mut dyn Write>,
    /// How many more events count.
    pub remaining: u64,
}

impl Check<'_> {
    /// A forked child is a new thread too: the simulator gives it an empty stack.
    pub fn new_thread(&mut self) -> ThreadStack {
        self.report.threads += 1;
        ThreadStack {
            number: self.report.threads - 1,
            open: Vec::new(),
        }
    }

    pub fn record(&mut self, thread: &mut ThreadStack, mut event: Event) -> io::Result<()> {
        if self.remaining == 0 {
            return Ok(());
        }
        self.remaining -= 1;
        let report = &mut self.report;
        report.events += 1;
        match event.command {
            ROI_START => report.roi_starts += 1,
            ROI_END => report.roi_ends += 1,
            REGION_START | OFFLOAD_START => {
                thread.open.push(event);
                report.max_depth = report.max_depth.max(thread.open.len());
            }
            REGION_END | OFFLOAD_END => {
                let top = thread.open.pop();
                if !top.is_some_and(|top| {
                    top.command + 1 == event.command && top.rbx == event.rbx && top.rcx == event.rcx
                }) {
                    report.mismatches += 1;
                    report.first_mismatch.get_or_insert(Mismatch {
                        number: report.events,
                        thread: thread.number,
                        end: event,
                        top,
                    });
                }
            }
            _ => {
                report.unknown += 1;
                report.first_unknown.get_or_insert(event);
            }
        }
        let Some(log) = &mut self.log else {
            return Ok(());
        };
        if event.is_roi() {
            (event.rbx, event.rcx) = (0, 0);
        }
        writeln!(
            log,
            "{} {} {:016x} {:016x}",
            thread.number, event.command, event.rbx, event.rcx
        )
    }
}
