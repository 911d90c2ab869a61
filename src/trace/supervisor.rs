//! Following a program's threads and processes from start to end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, c_int};
use signal_hook::iterator::Signals;

use super::address_space::AddressSpace;
use super::buffers::{Buffers, ENTRIES};
use super::check::{Check, LOG_FAILED, Log, Report};
use super::images::Images;
use super::marker::Event;
use super::ranks::{Membership, own_rank};
use super::remote::{Remote, Stops};
use super::rules::Action;
use super::system::{self, Stop, Tid};
use super::thread::{Newcomer, Thread};

/// How to trace.
pub struct TraceOptions<'a> {
    /// Gets every event.
    pub log: Option<Log<'a>>,
    /// Whether to count the switches between Sniper's regions.
    pub counts_switches: bool,
    /// Kills the program after this many events.
    pub stop_after: Option<u64>,
    /// Stops at every marker, which keeps the order of events between threads.
    pub lockstep: bool,
}

/// Runs a program until it and all its descendants have ended.
///
/// This waits for any child of the calling process and takes over its termination signals, so it
/// should be that process's only job.
pub fn run(command: &mut Command, options: TraceOptions) -> Result<Report> {
    let buffers = Buffers::new().context("cannot make the event buffers")?;
    let root = system::spawn_traced(command).with_context(|| {
        format!(
            "cannot run {} under ptrace",
            command.get_program().display()
        )
    })?;
    let mut supervisor = Supervisor {
        root,
        root_ended: Arc::default(),
        lockstep: options.lockstep,
        threads: BTreeMap::new(),
        unannounced: BTreeMap::new(),
        leaders: Vec::new(),
        stops: Stops::default(),
        images: Images::default(),
        buffers,
        check: Check {
            report: Report::default(),
            log: options.log,
            counts_switches: options.counts_switches,
            remaining: options.stop_after.unwrap_or(u64::MAX),
        },
    };
    let outcome = supervisor
        .start()
        .context("cannot trace the program")
        .and_then(|()| supervisor.follow());
    supervisor.kill_all();
    outcome?;
    let Supervisor {
        check: Check { mut report, .. },
        images,
        ..
    } = supervisor;
    let findings = report.runs.iter().flat_map(|run| run.findings.values());
    let named = findings.flat_map(|finding| finding.start.into_iter().chain([finding.event]));
    report.places = named
        .map(|event| (event.site, images.describe(event.site)))
        .collect();
    report.unreadable = images.unreadable;
    Ok(report)
}

struct Supervisor<'a> {
    root: Tid,
    root_ended: Arc<AtomicBool>,
    lockstep: bool,
    threads: BTreeMap<Tid, Thread>,
    /// New threads that reported before their parents did.
    unannounced: BTreeMap<Tid, Stop>,
    /// The first process of each run, until it ends.
    leaders: Vec<(Tid, usize)>,
    stops: Stops,
    images: Images,
    buffers: Buffers,
    check: Check<'a>,
}

impl Supervisor<'_> {
    fn start(&mut self) -> Result<()> {
        let root = self.root;
        let run = self.join_run(root, own_rank());
        self.add_thread(root, run, Rc::default(), None);
        self.stops.next_of(root)?;
        root.set_options()?;
        self.begin_program(root)?;
        // Job control works only for a seized process, and only an untraced one can be seized.
        root.kill(SIGSTOP)?;
        root.detach()?;
        self.stops.next_of(root)?;
        root.seize()?;
        root.kill(SIGCONT)?;
        Ok(self.relay_signals()?)
    }

    /// Lets the signals that would end the supervisor end the program instead, so that there is a report.
    fn relay_signals(&self) -> io::Result<()> {
        let mut signals = Signals::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP])?;
        let (root, root_ended) = (self.root, self.root_ended.clone());
        std::thread::Builder::new().spawn(move || {
            for signal in signals.forever() {
                // A terminal sends SIGINT and SIGQUIT to the program too. Nothing can be done about a failure.
                let _ = match signal {
                    _ if root_ended.load(Ordering::Relaxed) => {
                        signal_hook::low_level::emulate_default_handler(signal)
                    }
                    SIGTERM | SIGHUP => root.kill(signal),
                    _ => Ok(()),
                };
            }
        })?;
        Ok(())
    }

    fn follow(&mut self) -> Result<()> {
        while !self.threads.is_empty() && self.check.remaining > 0 {
            let (tid, stop) = self.stops.next()?;
            // A thread can be killed at any moment. Its end then comes as a stop of its own.
            if let Err(error) = self.handle(tid, stop)
                && (error.downcast_ref() == Some(&LOG_FAILED) || !is_dying(tid, &error))
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Threads that are still unannounced stay stopped, and the kernel kills them when this process ends.
    fn kill_all(&mut self) {
        for tid in self.threads.keys() {
            // It may have died already.
            let _ = tid.kill(SIGKILL);
        }
    }

    fn handle(&mut self, tid: Tid, stop: Stop) -> Result<()> {
        let Some(thread) = self.threads.get_mut(&tid) else {
            self.unannounced.insert(tid, stop);
            self.adopt_orphans(0);
            return Ok(());
        };
        thread.drain(&mut self.check)?;
        if let Some(newcomer) = thread.newcomer.take()
            && !matches!(stop, Stop::Ended(_))
        {
            if newcomer == Newcomer::Process {
                let mut remote = Remote::new(tid, &mut self.stops);
                (thread.space.borrow_mut()).update(&mut remote, &mut self.images)?;
            }
            thread.attach_buffer(tid)?;
        }
        let mut deliver = 0;
        match stop {
            Stop::Ended(status) => return self.on_end(tid, status),
            Stop::Suspended => return Ok(tid.listen()?),
            Stop::Signal(_) | Stop::Filtered => deliver = self.on_signal_or_marker(tid, stop)?,
            Stop::Spawned => self.on_spawn(tid)?,
            Stop::Exec => self.on_exec(tid)?,
            Stop::Ready | Stop::Syscall => {}
        }
        if self.check.remaining > 0 {
            let thread = thread_of(&mut self.threads, tid)?;
            thread.generation = thread.space.borrow().generation;
            tid.resume(deliver)?;
        }
        Ok(())
    }

    /// Returns the signal to deliver, or 0.
    fn on_signal_or_marker(&mut self, tid: Tid, stop: Stop) -> Result<c_int> {
        let thread = thread_of(&mut self.threads, tid)?;
        let outcome = thread.pass_marker(tid, stop, &mut self.stops, &mut self.images)?;
        if let Some(event) = outcome.event {
            self.on_event(tid, event)?;
        }
        Ok(match stop {
            Stop::Signal(signal) if !outcome.is_planted => signal,
            _ => 0,
        })
    }

    fn on_event(&mut self, tid: Tid, event: Event) -> Result<()> {
        let threads = self.threads.len() as u64;
        let near_limit = self.check.remaining < threads * ENTRIES as u64;
        let changes_roi = matches!(
            event.action(),
            Action::StartRoi | Action::EndRoi | Action::ToggleRoi
        );
        if changes_roi || near_limit {
            (self.threads.values_mut()).try_for_each(|thread| thread.drain(&mut self.check))?;
        }
        let thread = thread_of(&mut self.threads, tid)?;
        self.check.record(&mut thread.simulated, event)?;
        // The last event allowed must find no room and stop its thread, or the program would run on.
        (thread.buffer).reset(self.check.remaining.saturating_sub(1) / threads);
        Ok(())
    }

    fn on_spawn(&mut self, tid: Tid) -> Result<()> {
        let child = tid.related_thread()?;
        let registers = tid.registers()?;
        let flags = match registers.orig_rax.cast_signed() {
            libc::SYS_clone => registers.rdi as c_int,
            libc::SYS_clone3 => tid.read_word(registers.rdi)? as c_int,
            libc::SYS_vfork => libc::CLONE_VM,
            _ => 0,
        };
        let parent = thread_of(&mut self.threads, tid)?;
        let (space, newcomer) = if flags & libc::CLONE_VM == 0 {
            let copy = parent.space.borrow().forked(parent.generation);
            (Rc::new(RefCell::new(copy)), Newcomer::Process)
        } else {
            (parent.space.clone(), Newcomer::Thread)
        };
        let run = parent.simulated.run;
        if !self.threads.contains_key(&child) {
            self.add_thread(child, run, space, Some(newcomer));
        }
        Ok(())
    }

    /// Takes on the new processes whose parents were killed before they could announce them.
    fn adopt_orphans(&mut self, run: usize) {
        let is_orphan = |tid: &Tid| {
            tid.process_and_parent().is_some_and(|(process, parent)| {
                process == *tid && !self.threads.contains_key(&parent)
            })
        };
        let waiting = (self.unannounced.iter()).filter(|(_, stop)| **stop == Stop::Ready);
        let orphans: Vec<Tid> = waiting.map(|(&tid, _)| tid).filter(is_orphan).collect();
        for orphan in orphans {
            self.add_thread(orphan, run, Rc::default(), Some(Newcomer::Process));
        }
    }

    fn on_exec(&mut self, tid: Tid) -> Result<()> {
        // Whichever thread calls exec takes over the id of the first, which vanishes.
        let former = tid.related_thread()?;
        if let Some(thread) = self.threads.remove(&former) {
            self.remove_thread(tid)?;
            self.threads.insert(tid, thread);
        }
        Remote::new(tid, &mut self.stops).run_to_syscall_boundary()?;
        self.begin_program(tid)
    }

    fn begin_program(&mut self, tid: Tid) -> Result<()> {
        let Membership { rank, size } = Membership::of(tid);
        let rank_run = rank.map(|rank| self.join_run(tid, Some(rank)));
        let thread = thread_of(&mut self.threads, tid)?;
        thread.drain(&mut self.check)?;
        thread.simulated.open = Default::default();
        if let Some(run) = rank_run.filter(|&run| run != thread.simulated.run) {
            thread.simulated = self.check.new_thread(run);
            self.check.report.announced_ranks = self.check.report.announced_ranks.max(size);
        }
        let buffers = (!self.lockstep).then_some(&self.buffers);
        let mut remote = Remote::new(tid, &mut self.stops);
        let space = AddressSpace::new(&mut remote, &mut self.images, buffers)?;
        thread.space = Rc::new(RefCell::new(space));
        Ok(thread.attach_buffer(tid)?)
    }

    fn on_end(&mut self, tid: Tid, status: ExitStatus) -> Result<()> {
        for (_, run) in self.leaders.extract_if(.., |(leader, _)| *leader == tid) {
            self.check.report.runs[run].status = Some(status);
        }
        self.root_ended
            .fetch_or(tid == self.root, Ordering::Relaxed);
        let run = thread_of(&mut self.threads, tid)?.simulated.run;
        self.remove_thread(tid)?;
        self.adopt_orphans(run);
        Ok(())
    }

    /// The run of `rank`. If it is new, it will have the status of the process `tid`.
    fn join_run(&mut self, tid: Tid, rank: Option<u32>) -> usize {
        let (run, is_new) = self.check.run_of(rank);
        self.leaders.extend(is_new.then_some((tid, run)));
        run
    }

    fn add_thread(
        &mut self,
        tid: Tid,
        run: usize,
        space: Rc<RefCell<AddressSpace>>,
        newcomer: Option<Newcomer>,
    ) {
        if let Some(stop) = self.unannounced.remove(&tid) {
            self.stops.postpone(tid, stop);
        }
        let thread = Thread {
            simulated: self.check.new_thread(run),
            buffer: self.buffers.take(),
            space,
            generation: 0,
            newcomer,
        };
        self.threads.insert(tid, thread);
    }

    fn remove_thread(&mut self, tid: Tid) -> Result<()> {
        if let Some(mut thread) = self.threads.remove(&tid) {
            thread.drain(&mut self.check)?;
            self.buffers.give_back(thread.buffer);
        }
        Ok(())
    }
}

fn thread_of(threads: &mut BTreeMap<Tid, Thread>, tid: Tid) -> Result<&mut Thread> {
    threads
        .get_mut(&tid)
        .with_context(|| format!("lost track of thread {}", tid.0))
}

/// Whether an error came from the thread being killed while it was stopped.
fn is_dying(tid: Tid, error: &anyhow::Error) -> bool {
    let no_such_thread = |error: &io::Error| error.raw_os_error() == Some(libc::ESRCH);
    error.downcast_ref().is_some_and(no_such_thread)
        || tid.registers().is_err_and(|error| no_such_thread(&error))
}
