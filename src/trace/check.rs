//! Judging and counting the events of a program, with each MPI rank as a run of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::marker::{Event, Simulator};
use super::rules::{Action, Fault, Finding, OpenRegions, OpenWork};
use crate::format::ids::RegionId;
use crate::format::switches::{SwitchCount, SwitchCounts};

pub const LOG_FAILED: &str = "cannot write the events";

/// Receives each event, after its rank and the number of its thread.
pub type Log<'a> = &'a mut dyn FnMut(Option<u32>, usize, &Event) -> Result<()>;

/// What tracing showed.
#[derive(Debug, Default)]
pub struct Report {
    /// The processes that are in no MPI rank, and then each rank as it started.
    pub runs: Vec<TracedRun>,
    /// How many ranks the launcher said that there are.
    pub announced_ranks: Option<u32>,
    /// The function, address and file of the site of each event in a finding.
    pub places: HashMap<u32, String>,
    /// Files whose code was mapped, but could not be searched for markers.
    pub unreadable: BTreeSet<PathBuf>,
}

/// What one simulation would see.
#[derive(Debug, Default)]
pub struct TracedRun {
    /// The MPI rank.
    pub rank: Option<u32>,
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
    /// The simulator that the latest of those was for.
    pub roi_simulator: Option<Simulator>,
    /// The faults.
    pub findings: BTreeMap<Fault, Finding>,
    /// The highest of gem5's work ids that ended.
    pub highest_work_id: Option<u64>,
    /// How the first process ended. `None` if it was stopped at the limit of events.
    pub status: Option<ExitStatus>,
    in_roi: bool,
    work: OpenWork,
    switches: FxHashMap<(usize, RegionId, RegionId), u64>,
}

impl TracedRun {
    /// Sniper's switches within the region of interest, or all of them if that never started.
    pub fn switches(&self) -> SwitchCounts {
        let row = |(&(thread, from, to), &count)| SwitchCount {
            thread: thread as u64,
            from,
            to,
            count,
        };
        let mut rows: Vec<_> = self.switches.iter().map(row).collect();
        rows.sort();
        SwitchCounts { rows }
    }

    fn change_roi(&mut self, starts: bool, simulator: Simulator) {
        if starts && self.roi_starts == 0 {
            self.switches.clear();
        }
        self.roi_starts += u64::from(starts);
        self.roi_ends += u64::from(!starts);
        self.in_roi = starts;
        self.roi_simulator = Some(simulator);
    }
}

/// One thread, as the simulator sees it.
pub struct SimulatedThread {
    /// Its run's position in the report.
    pub run: usize,
    number: usize,
    pub open: OpenRegions,
}

/// Judges events, and logs them.
pub struct Check<'a> {
    pub report: Report,
    pub log: Option<Log<'a>>,
    pub counts_switches: bool,
    /// How many more events to record before the program is stopped.
    pub remaining: u64,
}

impl Check<'_> {
    /// The position of the run of `rank`, and whether that is new.
    pub fn run_of(&mut self, rank: Option<u32>) -> (usize, bool) {
        let runs = &mut self.report.runs;
        if let Some(position) = runs.iter().position(|run| run.rank == rank) {
            return (position, false);
        }
        runs.push(TracedRun {
            rank,
            ..TracedRun::default()
        });
        (runs.len() - 1, true)
    }

    /// A forked child is a new thread too: the simulator gives it an empty stack.
    pub fn new_thread(&mut self, run: usize) -> SimulatedThread {
        let threads = &mut self.report.runs[run].threads;
        *threads += 1;
        SimulatedThread {
            run,
            number: *threads - 1,
            open: OpenRegions::default(),
        }
    }

    pub fn record(&mut self, thread: &mut SimulatedThread, mut event: Event) -> Result<()> {
        let action = event.action();
        // OpenMP's library has marks of its own for SDE.
        if self.remaining == 0 || (event.simulator == Simulator::Sde && action == Action::Other) {
            return Ok(());
        }
        self.remaining -= 1;
        let run = &mut self.report.runs[thread.run];
        run.events += 1;
        let is_switch = self.counts_switches
            && event.simulator == Simulator::Sniper
            && matches!(action, Action::Start | Action::End)
            && (run.in_roi || run.roi_starts == 0);
        let left = is_switch.then(|| thread.open.top());
        let verdict = match action {
            Action::Start => thread.open.start(event, run.in_roi, &mut run.work),
            Action::End => thread.open.end(event, run.in_roi, &mut run.work),
            Action::StartRoi | Action::EndRoi | Action::ToggleRoi => {
                let starts = action == Action::StartRoi || action != Action::EndRoi && !run.in_roi;
                run.change_roi(starts, event.simulator);
                event.arguments = [0; 2];
                Ok(())
            }
            Action::Other => Ok(()),
            Action::Unknown => Err((Fault::Unknown, None)),
        };
        run.max_depth = run.max_depth.max(thread.open.depth());
        if let Some(left) = left {
            let switch = (thread.number, left, thread.open.top());
            *run.switches.entry(switch).or_default() += 1;
        }
        if let Err((fault, start)) = verdict {
            let first = Finding {
                number: run.events,
                thread: thread.number,
                event,
                start,
                count: 0,
            };
            run.findings.entry(fault).or_insert(first).count += 1;
        } else if (event.simulator, action) == (Simulator::Gem5, Action::End) {
            run.highest_work_id = run.highest_work_id.max(Some(event.arguments[0]));
        }
        match &mut self.log {
            Some(log) => log(run.rank, thread.number, &event).context(LOG_FAILED),
            None => Ok(()),
        }
    }
}
