//! Following a program's threads and processes from start to end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, SIGTRAP, c_int};
use signal_hook::iterator::Signals;

use super::address_space::{AddressSpace, Trap};
use super::buffers::{Buffer, Buffers, ENTRIES, MAX_THREADS};
use super::check::{Check, Event, Report, ThreadStack};
use super::images::Images;
use super::remote::{Remote, Stops};
use super::stub::pass_marker;
use super::system::{self, Registers, Stop, Tid};

/// How to trace.
#[derive(Default)]
pub struct Options<'a> {
    /// Gets one line an event: thread, command, rbx and rcx.
    pub log: Option<&'a mut dyn Write>,
    /// Kills the program after this many events.
    pub stop_after: Option<u64>,
    /// Traps at every marker, which keeps the order of events between threads.
    pub lockstep: bool,
}

/// Runs a program until it and all its descendants have ended.
///
/// This waits for any child of the calling process and takes over its termination signals, so it
/// should be that process's only job.
pub fn run(command: &mut Command, options: Options) -> Result<Report> {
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
        stops: Stops::default(),
        images: Images::default(),
        buffers,
        check: Check {
            report: Report::default(),
            log: options.log,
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
    let mismatch = report
        .first_mismatch
        .iter()
        .flat_map(|mismatch| [Some(mismatch.end), mismatch.top]);
    let named = mismatch.chain([report.first_unknown]).flatten();
    report.places = named
        .map(|event| (event.site, images.describe(event.site)))
        .collect();
    report.unreadable = images.unreadable;
    Ok(report)
}

struct Thread {
    stack: ThreadStack,
    buffer: Buffer,
    space: Rc<RefCell<AddressSpace>>,
    /// Whether it has been given its buffer.
    started: bool,
}

impl Thread {
    fn drain(&mut self, check: &mut Check) -> Result<()> {
        self.buffer
            .drain()
            .try_for_each(|event| check.record(&mut self.stack, event))
            .context(LOG_FAILED)
    }

    fn attach_buffer(&mut self, tid: Tid) -> io::Result<()> {
        self.started = true;
        let Some(buffers) = self.space.borrow().buffers_address() else {
            return Ok(());
        };
        tid.set_registers(&Registers {
            gs_base: buffers + self.buffer.offset(),
            ..tid.registers()?
        })
    }
}

const LOG_FAILED: &str = "cannot write the events";

struct Supervisor<'a> {
    root: Tid,
    root_ended: Arc<AtomicBool>,
    lockstep: bool,
    threads: BTreeMap<Tid, Thread>,
    /// New threads that reported before their parents did.
    unannounced: BTreeMap<Tid, Stop>,
    stops: Stops,
    images: Images,
    buffers: Buffers,
    check: Check<'a>,
}

impl Supervisor<'_> {
    fn start(&mut self) -> Result<()> {
        let root = self.root;
        self.add_thread(root, Rc::default())?;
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

    /// Outlives the signals that end the program, so that there is a report.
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
            return Ok(());
        };
        thread.drain(&mut self.check)?;
        if !thread.started && !matches!(stop, Stop::Ended(_)) {
            thread.attach_buffer(tid)?;
        }
        let mut deliver = 0;
        match stop {
            Stop::Ended(status) => {
                if tid == self.root && !self.root_ended.swap(true, Ordering::Relaxed) {
                    self.check.report.status = Some(status);
                }
                return self.remove_thread(tid);
            }
            Stop::Suspended => return Ok(tid.listen()?),
            Stop::Signal(signal) => deliver = self.on_signal(tid, signal)?,
            Stop::Spawned => self.on_spawn(tid)?,
            Stop::Exec => self.on_exec(tid)?,
            Stop::Ready | Stop::Syscall => {}
        }
        if self.check.remaining > 0 {
            tid.resume(deliver)?;
        }
        Ok(())
    }

    /// Returns the signal to deliver, or 0.
    fn on_signal(&mut self, tid: Tid, signal: c_int) -> Result<c_int> {
        let mut registers = tid.registers()?;
        let thread = thread_of(&mut self.threads, tid)?;
        let address = registers.rip.wrapping_sub(1);
        let trap = thread
            .space
            .borrow()
            .trap_at(address)
            .filter(|_| signal == SIGTRAP);
        match trap {
            Some(Trap::Marker(site)) => {
                self.on_marker(
                    tid,
                    Event {
                        command: registers.rax,
                        rbx: registers.rbx,
                        rcx: registers.rcx,
                        site,
                    },
                )?;
                pass_marker(&mut registers, address);
            }
            Some(Trap::LoaderHook) => {
                let mut remote = Remote::new(tid, &mut self.stops)?;
                thread
                    .space
                    .borrow_mut()
                    .update(&mut remote, &mut self.images)?;
                // All that the hook does is return.
                registers.rip = remote.read_word(registers.rsp)?;
                registers.rsp += 8;
            }
            None => {
                if let Some(stub) = thread.space.borrow().stub_at(registers.rip) {
                    stub.leave(&mut registers, &thread.buffer);
                    tid.set_registers(&registers)?;
                }
                return Ok(signal);
            }
        }
        tid.set_registers(&registers)?;
        Ok(0)
    }

    fn on_marker(&mut self, tid: Tid, event: Event) -> Result<()> {
        let threads = self.threads.len() as u64;
        let near_limit = self.check.remaining < threads * ENTRIES as u64;
        if event.is_roi() || near_limit {
            self.threads
                .values_mut()
                .try_for_each(|thread| thread.drain(&mut self.check))?;
        }
        let thread = thread_of(&mut self.threads, tid)?;
        self.check
            .record(&mut thread.stack, event)
            .context(LOG_FAILED)?;
        // The last event allowed must trap, or the program would run on.
        thread
            .buffer
            .reset(self.check.remaining.saturating_sub(1) / threads);
        Ok(())
    }

    fn on_spawn(&mut self, tid: Tid) -> Result<()> {
        let child = tid.related_thread()?;
        let registers = tid.registers()?;
        let flags = match registers.orig_rax.cast_signed() {
            libc::SYS_clone => registers.rdi as c_int,
            libc::SYS_clone3 => {
                Remote::new(tid, &mut self.stops)?.read_word(registers.rdi)? as c_int
            }
            libc::SYS_vfork => libc::CLONE_VM,
            _ => 0,
        };
        let parent = thread_of(&mut self.threads, tid)?;
        let space = if flags & libc::CLONE_VM == 0 {
            Rc::new((*parent.space).clone())
        } else {
            parent.space.clone()
        };
        if let Some(stop) = self.unannounced.remove(&child) {
            self.stops.postpone(child, stop);
        }
        self.add_thread(child, space)
    }

    fn on_exec(&mut self, tid: Tid) -> Result<()> {
        // Whichever thread calls exec takes over the id of the first, which vanishes.
        let former = tid.related_thread()?;
        if let Some(thread) = self.threads.remove(&former) {
            self.remove_thread(tid)?;
            self.threads.insert(tid, thread);
        }
        Remote::new(tid, &mut self.stops)?.run_to_syscall_boundary()?;
        self.begin_program(tid)
    }

    fn begin_program(&mut self, tid: Tid) -> Result<()> {
        let thread = thread_of(&mut self.threads, tid)?;
        thread.drain(&mut self.check)?;
        thread.stack.open.clear();
        let buffers = (!self.lockstep).then_some(&self.buffers);
        let space = AddressSpace::new(
            &mut Remote::new(tid, &mut self.stops)?,
            &mut self.images,
            buffers,
        )?;
        thread.space = Rc::new(RefCell::new(space));
        Ok(thread.attach_buffer(tid)?)
    }

    fn add_thread(&mut self, tid: Tid, space: Rc<RefCell<AddressSpace>>) -> Result<()> {
        let buffer = self
            .buffers
            .take()
            .with_context(|| format!("the program has more than {MAX_THREADS} threads at once"))?;
        self.threads.insert(
            tid,
            Thread {
                stack: self.check.new_thread(),
                buffer,
                space,
                started: false,
            },
        );
        Ok(())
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
