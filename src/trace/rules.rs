//! What each simulator makes of an event.

use rustc_hash::FxHashMap;

use super::marker::{Event, Simulator};
use crate::format::ids::RegionId;
use crate::format::operations::{gem5, sniper, zsim};

const SDE_ROI_START: u64 = 0xface;
const SDE_ROI_END: u64 = 0xdead;

/// What an event does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    StartRoi,
    EndRoi,
    ToggleRoi,
    Start,
    End,
    /// The simulator knows it, and it has no bearing on regions.
    Other,
    Unknown,
}

impl Event {
    pub(super) fn action(&self) -> Action {
        let starts_or_ends = |ends| if ends { Action::End } else { Action::Start };
        match self.simulator {
            Simulator::Sniper => match self.command {
                command if command & !3 == sniper::REGION_START => starts_or_ends(command & 1 == 1),
                sniper::MARKER => sniper::untagged(self.arguments[1])
                    .map_or(Action::Other, |(_, ends)| starts_or_ends(ends)),
                sniper::ROI_START => Action::StartRoi,
                sniper::ROI_END => Action::EndRoi,
                sniper::ROI_TOGGLE => Action::ToggleRoi,
                command if command <= sniper::LAST_STOCK_COMMAND => Action::Other,
                _ => Action::Unknown,
            },
            Simulator::Zsim => match self.command {
                zsim::ROI_START => Action::StartRoi,
                zsim::ROI_END => Action::EndRoi,
                zsim::OFFLOAD_START => Action::Start,
                zsim::OFFLOAD_END => Action::End,
                other if (zsim::ROI_START..=zsim::LAST_OPERATION).contains(&other) => Action::Other,
                _ => Action::Unknown,
            },
            Simulator::Gem5 => match self.command as u8 {
                gem5::RESET_STATS => Action::StartRoi,
                gem5::DUMP_STATS => Action::EndRoi,
                operation => starts_or_ends(operation == gem5::WORK_END),
            },
            Simulator::Sde => match self.command {
                SDE_ROI_START => Action::StartRoi,
                SDE_ROI_END => Action::EndRoi,
                _ => Action::Other,
            },
        }
    }

    /// The id under which Sniper files the region that the event starts.
    fn region(&self) -> RegionId {
        let [rbx, rcx] = self.arguments;
        let block = match self.command {
            sniper::OFFLOAD_START => 0,
            sniper::MARKER => sniper::untagged(rcx).map_or(rcx, |(block, _)| block),
            _ => rcx,
        };
        RegionId::new(rbx, block)
    }

    /// Whether, in Sniper, the event is the end that belongs to `start`.
    fn ends(&self, start: &Self) -> bool {
        let [rbx, rcx] = start.arguments;
        let expected = match start.command {
            sniper::MARKER => (sniper::MARKER, [rbx, rcx | 1]),
            command => (command + 1, start.arguments),
        };
        (self.command, self.arguments) == expected
    }
}

/// Something that a simulator would not take as it was meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// An end does not match the top of its thread's stack.
    Mismatch,
    /// The simulator has no such command.
    Unknown,
    /// An offload starts inside another.
    NestedOffload,
    /// An offload ends, but had started while the simulator was fast-forwarding.
    OffloadStartedEarly,
    /// A work item begins again before it has ended.
    RepeatedWork,
    /// A work item ends that has not begun.
    StrayWorkEnd,
}

/// The first time that a fault was seen.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    /// The event's number, from 1.
    pub number: u64,
    /// The thread's number, from 0.
    pub thread: usize,
    /// The event.
    pub event: Event,
    /// The start that it conflicts with, if there is one.
    pub start: Option<Event>,
    /// How often the fault was seen in all.
    pub count: u64,
}

/// A fault, and the start that it involves.
type Verdict = Result<(), (Fault, Option<Event>)>;

/// What one thread has open.
#[derive(Default)]
pub struct OpenRegions {
    /// Sniper's stack.
    stack: Vec<Event>,
    /// zsim's offload, and whether it started inside the region of interest.
    offload: Option<(Event, bool)>,
    /// How many of gem5's work items the thread has begun and not ended.
    work_items: usize,
}

/// gem5's open work items. It keeps them for the whole system, by work id and the caller's thread id.
pub type OpenWork = FxHashMap<[u64; 2], Event>;

impl OpenRegions {
    pub fn depth(&self) -> usize {
        self.stack.len() + usize::from(self.offload.is_some()) + self.work_items
    }

    /// The region that Sniper charges now.
    pub fn top(&self) -> RegionId {
        self.stack.last().map_or(RegionId::OUTSIDE, Event::region)
    }

    pub fn start(&mut self, event: Event, in_roi: bool, work: &mut OpenWork) -> Verdict {
        match event.simulator {
            Simulator::Sniper | Simulator::Sde => self.stack.push(event),
            Simulator::Zsim => {
                if let Some((outer, _)) = self.offload.replace((event, in_roi)) {
                    return Err((Fault::NestedOffload, Some(outer)));
                }
            }
            Simulator::Gem5 => match work.insert(event.arguments, event) {
                None => self.work_items += 1,
                earlier => return Err((Fault::RepeatedWork, earlier)),
            },
        }
        Ok(())
    }

    pub fn end(&mut self, event: Event, in_roi: bool, work: &mut OpenWork) -> Verdict {
        match event.simulator {
            Simulator::Sniper | Simulator::Sde => match self.stack.pop() {
                Some(top) if event.ends(&top) => Ok(()),
                top => Err((Fault::Mismatch, top)),
            },
            Simulator::Zsim => match self.offload.take() {
                Some((start, false)) if in_roi => Err((Fault::OffloadStartedEarly, Some(start))),
                Some(_) => Ok(()),
                None => Err((Fault::Mismatch, None)),
            },
            Simulator::Gem5 => {
                (work.remove(&event.arguments)).ok_or((Fault::StrayWorkEnd, None))?;
                self.work_items = self.work_items.saturating_sub(1);
                Ok(())
            }
        }
    }
}
