//! One traced thread, and its way through a marker.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use anyhow::Result;
use libc::SIGTRAP;

use super::address_space::AddressSpace;
use super::buffers::Buffer;
use super::check::{Check, SimulatedThread};
use super::images::Images;
use super::marker::{Event, Form};
use super::remote::{Remote, Stops};
use super::stub::Progress;
use super::system::{Registers, Stop, Tid};

/// What a thread needs before it runs for the first time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Newcomer {
    /// It shares its memory, and needs only its buffer.
    Thread,
    /// It has a copy of its parent's memory, which must be brought up to date.
    Process,
}

pub struct Thread {
    pub simulated: SimulatedThread,
    pub buffer: Buffer,
    pub space: Rc<RefCell<AddressSpace>>,
    /// The space's generation when the thread was last resumed.
    pub generation: u64,
    pub newcomer: Option<Newcomer>,
}

/// What a stop turned out to be.
#[derive(Default)]
pub struct Outcome {
    /// The event of the marker that the thread has been moved past.
    pub event: Option<Event>,
    /// Whether the supervisor's own code caused the stop, so that no signal is to be delivered.
    pub is_planted: bool,
}

impl Thread {
    pub fn drain(&mut self, check: &mut Check) -> Result<()> {
        (self.buffer.drain()).try_for_each(|event| check.record(&mut self.simulated, event))
    }

    pub fn attach_buffer(&self, tid: Tid) -> io::Result<()> {
        let Some(buffers) = self.space.borrow().buffers else {
            return Ok(());
        };
        tid.set_registers(&Registers {
            gs_base: buffers + self.buffer.offset(),
            ..tid.registers()?
        })
    }

    /// Takes the thread out of any stub, and past the marker at which it has stopped, if any.
    pub fn pass_marker(
        &self,
        tid: Tid,
        stop: Stop,
        stops: &mut Stops,
        images: &mut Images,
    ) -> Result<Outcome> {
        let mut registers = tid.registers()?;
        let space = self.space.borrow();
        let is_trap = stop == Stop::Signal(SIGTRAP);
        let mut outcome = Outcome::default();
        let must_pass = if let Some(stub) = space.stub_at(registers.rip) {
            outcome.is_planted =
                stop == Stop::Filtered || is_trap && stub.has_trapped(registers.rip);
            // A thread that came by a displaced instruction would find only a trap at the marker.
            stub.leave(&mut registers, tid)? == Progress::At
                && (outcome.is_planted || stub.marker.displaced > 0)
        } else if is_trap && space.marker_at(registers.rip.wrapping_sub(1)).is_some() {
            outcome.is_planted = true;
            registers.rip -= 1;
            true
        } else {
            return Ok(outcome);
        };
        let mut has_loaded = false;
        if let Some(planted) = space.marker_at(registers.rip).filter(|_| must_pass) {
            has_loaded = planted.marker.form == Form::LoaderHook;
            outcome.event = planted.marker.form.pass(&mut registers, planted.site);
            if outcome.event.is_some() {
                registers.rip += planted.marker.length() as u64;
            } else {
                registers.rip = tid.read_word(registers.rsp)?;
                registers.rsp += 8;
            }
        }
        tid.set_registers(&registers)?;
        drop(space);
        if has_loaded {
            let mut remote = Remote::new(tid, stops);
            if stop == Stop::Filtered {
                remote.run_to_syscall_boundary()?;
            }
            self.space.borrow_mut().update(&mut remote, images)?;
        }
        Ok(outcome)
    }
}
