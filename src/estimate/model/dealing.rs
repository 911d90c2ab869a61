//! Moves OpenMP's tasks, and the chunks of its dynamic loops, to the core that would be free first.
//!
//! The host deals them to whichever threads it happens to run, and it may have far fewer cores than
//! the machine. Work that a team does one thread at a time goes to its first core, and so adds up.

use std::ops::Range;

use super::state::{MachineModel, Running};
use crate::format::memory_stream::{StreamEvent, TEAM_NUMBER_SHIFT};

/// How busy the cores are.
#[derive(Default)]
pub struct Dealer {
    /// By core: its instructions since all cores last started together.
    loads: Vec<u64>,
    /// By core: a guess at the work that it has been dealt and has not finished.
    promised: Vec<u64>,
    /// How often work has been dealt since that start.
    deals: u64,
    /// The instructions of all cores that are in `loads`, or were.
    counted: u64,
    /// The most loops that any thread has taken a share of.
    loops: u64,
}

/// What one thread has been dealt.
#[derive(Default)]
pub struct Hand {
    /// For each task that it is in, the core that it was on before.
    cores_before_tasks: Vec<usize>,
    /// For each piece of work that it does alone, the core that it was on before, and its own.
    cores_before_alone: Vec<(usize, usize)>,
    /// Its part of what its core has been promised.
    promise: u64,
    loops: u64,
}

impl Dealer {
    pub fn new(cores: usize) -> Self {
        Self {
            loads: vec![0; cores],
            promised: vec![0; cores],
            ..Self::default()
        }
    }

    /// Notes that `core` has brought the instructions of all cores to `total`.
    pub fn count(&mut self, core: usize, total: u64) {
        self.loads[core] += total - std::mem::replace(&mut self.counted, total);
    }

    /// The cores of a `team`, or none if it has one thread. Teams within one team lie side by side.
    fn cores_of(&self, team: u64) -> Range<usize> {
        let number = team as usize >> TEAM_NUMBER_SHIFT;
        let size = team as usize % (1 << TEAM_NUMBER_SHIFT);
        if size <= 1 {
            return 0..0;
        }
        let first = number * size % self.loads.len();
        first..self.loads.len().min(first + size)
    }

    /// The least busy core of a `team`, unless the thread is alone in it.
    fn choose(&mut self, team: u64, hand: &mut Hand) -> Option<usize> {
        let core = self
            .cores_of(team)
            .min_by_key(|&core| self.loads[core] + self.promised[core])?;
        // Other threads may choose before this one's work has been read.
        self.deals += 1;
        hand.promise = self.loads.iter().sum::<u64>() / self.deals + 1;
        self.promised[core] += hand.promise;
        Some(core)
    }
}

impl MachineModel<'_> {
    /// Takes an event of OpenMP's, or one at which threads wait for each other.
    pub(super) fn deal(&mut self, running: &mut Running, event: StreamEvent, team: u64) {
        if self.machine.cores == 1 {
            return;
        }
        self.settle();
        let (dealer, thread) = (&mut self.dealer, &mut *running.thread);
        let (hand, mut starts_afresh) = (&mut thread.hand, false);
        let is_in_task = !hand.cores_before_tasks.is_empty();
        dealer.promised[thread.core] -= std::mem::take(&mut hand.promise);
        let mut core = None;
        match (event, team) {
            (StreamEvent::Task, 0) => core = hand.cores_before_tasks.pop(),
            (StreamEvent::Task, _) => {
                hand.cores_before_tasks.push(thread.core);
                core = dealer.choose(team, hand);
            }
            (StreamEvent::Chunk | StreamEvent::Synchronize, 0) if !is_in_task => {
                core = Some(thread.own_core);
            }
            (StreamEvent::Chunk, _) => core = dealer.choose(team, hand),
            (StreamEvent::AloneStart, 1..) => {
                hand.cores_before_alone.push((thread.core, thread.own_core));
                core = dealer.cores_of(team).next();
                thread.own_core = core.unwrap_or(thread.own_core);
            }
            (StreamEvent::AloneEnd, _) => {
                if let Some((before, own)) = hand.cores_before_alone.pop() {
                    (core, thread.own_core) = (Some(before), own);
                }
            }
            (StreamEvent::ShareLoop, _) if !is_in_task && thread.core == thread.own_core => {
                hand.loops += 1;
                starts_afresh = hand.loops > dealer.loops;
                dealer.loops = dealer.loops.max(hand.loops);
            }
            (StreamEvent::Parallel | StreamEvent::AwaitTasks, _) => {
                starts_afresh = !is_in_task && thread.core == thread.own_core;
            }
            _ => {}
        }
        if starts_afresh {
            dealer.loads.fill(0);
            dealer.deals = 0;
        }
        if let Some(core) = core.filter(|&core| core != thread.core) {
            thread.core = core;
            self.add_cores_up_to(core);
            self.resume(running);
        }
    }
}
