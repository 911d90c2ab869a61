//! What `pimtool trace` tells the user about a run.

use std::os::unix::process::ExitStatusExt;

use crate::format::switches::SwitchCounts;
use crate::tool::escape::printable;
use crate::trace::{Event, Fault, Finding, Report, Simulator, TracedRun};

/// The messages about a traced program.
#[derive(Default)]
pub struct Verdict {
    notes: Vec<String>,
    warnings: Vec<String>,
    errors: Vec<String>,
    /// A line of figures for each rank, and one for the whole.
    figures: Vec<String>,
}

impl Verdict {
    pub fn of(report: &Report, num_work_ids: u64) -> Self {
        let mut verdict = Self::default();
        for path in &report.unreadable {
            verdict.warnings.push(format!(
                "cannot read {}, so any markers in it were missed",
                printable(&path.to_string_lossy())
            ));
        }
        let mut runs: Vec<&TracedRun> = report.runs.iter().collect();
        runs.sort_by_key(|run| run.rank);
        let was_stopped = runs.iter().any(|run| run.status.is_none());
        let events: u64 = runs.iter().map(|run| run.events).sum();
        if was_stopped {
            (verdict.notes).push(format!("stopped the program after event {events}"));
        }
        for &run in &runs {
            verdict.judge_end(run);
        }
        // A launcher is not part of what is simulated.
        if runs.len() > 1 {
            runs.retain(|run| run.rank.is_some() || run.events > 0);
        }
        for &run in &runs {
            if run.events == 0 && !was_stopped {
                let text = "no marker ran: was the program built with pimcc, for a simulator?";
                verdict.errors.push(about(run, text));
            }
            verdict.judge_events(run, report, num_work_ids);
            if let Some(rank) = run.rank {
                (verdict.figures).push(format!("rank={rank} {}", figures(&[run], run)));
            }
        }
        let seen = runs.iter().filter(|run| run.rank.is_some()).count();
        if let Some(size) = (report.announced_ranks).filter(|&size| size as usize > seen)
            && !was_stopped
        {
            verdict.errors.push(format!(
                "only {seen} of {size} ranks ran under this trace. To check ranks on other \
                 machines, put it after the launcher: mpirun ... pimtool trace PROGRAM"
            ));
        }
        if let Some(first) = report.runs.first().filter(|first| first.rank.is_none()) {
            verdict.figures.push(figures(&runs, first));
        }
        verdict
    }

    pub fn passes(&self) -> bool {
        self.errors.is_empty()
    }

    pub fn text(&self) -> String {
        let lines = |prefix: &str, lines: &[String]| -> String {
            lines
                .iter()
                .flat_map(|line| [prefix, line.as_str(), "\n"])
                .collect()
        };
        let success = self
            .passes()
            .then_some("pimtool: the markers are balanced\n");
        lines("pimtool: ", &self.notes)
            + &lines("pimtool: warning: ", &self.warnings)
            + &lines("pimtool: error: ", &self.errors)
            + success.unwrap_or_default()
            + &lines("", &self.figures)
    }

    pub fn judge_switches(&mut self, run: &TracedRun, counts: &SwitchCounts) {
        if run.roi_simulator.is_some_and(|it| it != Simulator::Sniper) {
            let text = "--switches needs a program with Sniper's markers";
            self.errors.push(about(run, text));
        } else if counts.rows.is_empty() {
            let text = "no region started or ended in the ROI, so there are no switches";
            self.warnings.push(about(run, text));
        } else if run.roi_starts == 0 {
            (self.warnings).push(about(run, "the switches are those of the whole run"));
        }
    }

    fn judge_end(&mut self, run: &TracedRun) {
        if let Some(code @ 1..) = run.status.and_then(|status| status.code()) {
            (self.notes).push(about(
                run,
                &format!("the program exited with status {code}"),
            ));
        }
        if let Some(signal) = run.status.and_then(|status| status.signal()) {
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("real-time");
            let text = format!("the program was killed by signal {signal} ({name})");
            self.errors.push(about(run, &text));
        }
    }

    fn judge_events(&mut self, run: &TracedRun, report: &Report, num_work_ids: u64) {
        for (&fault, finding) in &run.findings {
            let list = match fault {
                Fault::RepeatedWork | Fault::StrayWorkEnd => &mut self.warnings,
                _ => &mut self.errors,
            };
            list.push(about(run, &explain(fault, finding, report)));
        }
        if run.events > 0 && run.roi_starts == 0 {
            let text = "the ROI never started, so a simulator that waits for it measures nothing";
            self.warnings.push(about(run, text));
        }
        if run.roi_simulator == Some(Simulator::Sniper) && run.roi_starts.max(run.roi_ends) > 1 {
            let text =
                "the ROI started or ended more than once, but Sniper's run stops at the first end";
            self.errors.push(about(run, text));
        }
        if let Some(id) = run.highest_work_id.filter(|&id| id >= num_work_ids) {
            let needed = id + 1;
            let text = format!(
                "gem5 would abort at work id {id}: set the system's num_work_ids to {needed} or \
                 more, and check again with --num-work-ids={needed}"
            );
            self.errors.push(about(run, &text));
        }
    }
}

fn about(run: &TracedRun, text: &str) -> String {
    match run.rank {
        Some(rank) => format!("rank {rank}: {text}"),
        None => text.to_owned(),
    }
}

fn explain(fault: Fault, finding: &Finding, report: &Report) -> String {
    let Finding {
        number,
        thread,
        event,
        start,
        count,
    } = finding;
    let place =
        |event: &Event| printable(report.places.get(&event.site).map_or("", String::as_str));
    let describe = |event: &Event| {
        let (command, [first, second], place) = (event.command, event.arguments, place(event));
        match event.simulator {
            Simulator::Sniper => format!("{command} ({first:016x}, {second}) in {place}"),
            Simulator::Gem5 => format!("work id {first} in {place}"),
            Simulator::Zsim | Simulator::Sde => format!("{command} in {place}"),
        }
    };
    let when = format!("at event {number}, in thread {thread}, the first");
    let this = describe(event);
    let start = (start.as_ref()).map_or("nothing, the stack was empty".into(), describe);
    match fault {
        Fault::Mismatch => format!(
            "the simulator would abort {when} mismatch of {count}\n  ended:  {this}\n  on top: {start}"
        ),
        Fault::Unknown => format!(
            "unknown command {} in {}, the first of {count}",
            event.command,
            place(event)
        ),
        Fault::NestedOffload => format!(
            "MultiPIM would abort, since offloads nest {when} time of {count}\n  inner: {this}\n  outer: {start}"
        ),
        Fault::OffloadStartedEarly => format!(
            "MultiPIM would abort, since it ignores an offload's start outside the ROI but not its \
             end {when} time of {count}\n  ended:   {this}\n  started: {start}"
        ),
        Fault::RepeatedWork => format!(
            "gem5 would lose time, since work begins again before its end {when} time of {count}\
             \n  again: {this}\n  first: {start}"
        ),
        Fault::StrayWorkEnd => format!(
            "gem5 would ignore an end of work that has not begun {when} time of {count}\n  ended: {this}"
        ),
    }
}

/// The sums over `runs`, and the status of `first`.
fn figures(runs: &[&TracedRun], first: &TracedRun) -> String {
    let sum = |figure: fn(&TracedRun) -> u64| runs.iter().map(|run| figure(run)).sum::<u64>();
    let mismatches = |run: &TracedRun| {
        let findings = run.findings.iter();
        let unbalanced = findings.filter(|(fault, _)| **fault != Fault::Unknown);
        unbalanced.map(|(_, finding)| finding.count).sum()
    };
    let status = (first.status).and_then(|status| status.code().or(status.signal().map(|it| -it)));
    format!(
        "events={} threads={} max_depth={} roi_starts={} roi_ends={} mismatches={} status={}",
        sum(|run| run.events),
        sum(|run| run.threads as u64),
        runs.iter().map(|run| run.max_depth).max().unwrap_or(0),
        sum(|run| run.roi_starts),
        sum(|run| run.roi_ends),
        sum(mismatches),
        status.unwrap_or(0)
    )
}
