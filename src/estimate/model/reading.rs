//! Goes through a stream's words, quickly or with the pipeline, and acts on its events.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use super::state::{MachineModel, Running};
use crate::estimate::caches::StepCounter;
use crate::estimate::timing::Served;
use crate::format::ids::RegionId;
use crate::format::memory_stream::{PAYLOAD_SHIFT, StreamEvent, is_access, is_step};

/// What OpenMP's library runs: once in a process, for each parallel region, and for each thread's
/// share of a loop. Left out, they would make the code around a parallel loop look free on any machine.
const OPENMP_START_INSTRUCTIONS: f64 = 2.5e6;
const OPENMP_PARALLEL_INSTRUCTIONS: f64 = 1500.0;
const OPENMP_LOOP_INSTRUCTIONS: f64 = 5000.0;

/// The words of a piece that are still to be read.
#[derive(Clone, Copy)]
struct Words<'a>(&'a [AtomicU64]);

impl Iterator for Words<'_> {
    type Item = u64;

    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        Some(self.0.split_off_first()?.load(Ordering::Relaxed))
    }
}

impl MachineModel<'_> {
    /// Reads one piece of a thread's stream.
    pub fn read(&mut self, running: &mut Running, words: &[AtomicU64]) -> Result<()> {
        self.resume(running);
        let mut words = Words(words);
        while !words.0.is_empty() {
            let event;
            // The loops for usual caches take misses too, which a tap must see.
            let usual_levels = self.caches.usual_levels().filter(|_| !self.is_tapped());
            (event, words) = match (self.sample, usual_levels) {
                (Some(left), _) => self.study(running, words, left),
                (None, Some(3)) => self.skim::<3>(running, words),
                (None, Some(2)) => self.skim::<2>(running, words),
                (None, _) => self.skim::<0>(running, words),
            };
            if let Some(word) = event
                && !self.switch(running, word, &mut words)
            {
                self.rare_event(running, word, &mut words)?;
            }
        }
        self.settle();
        self.caches.check_size()
    }

    /// Reads without the pipeline, up to a sample or a rare event. Returns that event and the rest.
    /// `LEVELS` is as for [`Caches::skim`](crate::estimate::caches::Caches::skim).
    #[inline(never)]
    fn skim<'w, const LEVELS: usize>(
        &mut self,
        running: &mut Running,
        mut words: Words<'w>,
    ) -> (Option<u64>, Words<'w>) {
        loop {
            let mut steps = running.process.code.recent(self.stretch.work);
            words.0 = (self.caches).skim::<LEVELS>(
                &self.user,
                words.0,
                &mut self.stretch.traffic,
                &mut steps,
            );
            self.stretch.work = steps.work;
            match words.next() {
                Some(word) if is_access(word) => _ = self.access(word),
                Some(word) if is_step(word) => self.unfamiliar_step(running, word),
                Some(word) if self.switch(running, word, &mut words) => {
                    if self.sample.is_some() || (LEVELS > 0 && self.is_tapped()) {
                        return (None, words);
                    }
                }
                event => return (event, words),
            }
        }
    }

    #[inline(never)]
    fn unfamiliar_step(&mut self, running: &mut Running, word: u64) {
        let code = &mut running.process.code;
        self.unknown_steps += u64::from(code.segment(running.files, word).is_none());
        let mut steps = code.recent(self.stretch.work);
        steps.take(word);
        self.stretch.work = steps.work;
    }

    /// Reads with the pipeline, up to the end of the sample or an event. Returns that event and the rest.
    #[inline(never)]
    fn study<'w>(
        &mut self,
        running: &mut Running,
        mut words: Words<'w>,
        left: i64,
    ) -> (Option<u64>, Words<'w>) {
        let code = &mut running.process.code;
        let (mut count, mut event) = (0, None);
        while count < left
            && let Some(word) = words.next()
        {
            if is_access(word) {
                let level = self.access(word);
                self.accesses.push(Served { word, level });
            } else if !is_step(word) {
                event = Some(word);
                break;
            } else if let Some((segment, condition)) = code.segment(running.files, word).cloned() {
                let mut steps = code.recent(self.stretch.work);
                steps.take(word);
                self.stretch.work = steps.work;
                let route = segment.route(condition).unwrap_or_else(|| {
                    let next = { words }.find(|&word| is_step(word));
                    let next = next.and_then(|word| code.segment(running.files, word));
                    segment.route_to(next.map_or(0, |(next, _)| next.tag.number))
                });
                self.ledger.cores[self.user.core].pipeline.run(
                    &route.micro_ops,
                    &self.accesses,
                    word,
                );
                self.accesses.clear();
                count += route.micro_ops.len() as i64;
            } else {
                self.unknown_steps += 1;
            }
        }
        self.sampled += count as u64;
        self.sample = Some(left - count);
        if count >= left {
            self.enter_stretch();
            self.sample = None;
            self.consider_sampling();
        }
        (event, words)
    }

    /// Takes the event `word`, if it is the start or the end of a region.
    #[inline(always)]
    fn switch(&mut self, running: &mut Running, word: u64, rest: &mut Words) -> bool {
        let payload = word >> PAYLOAD_SHIFT;
        if word as u16 == StreamEvent::RegionStart.word(0) as u16 {
            self.start_region(running, RegionId::new(rest.next().unwrap_or(0), payload));
        } else if word as u16 == StreamEvent::RegionEnd.word(0) as u16 {
            self.end_region(running, payload);
        } else {
            return false;
        }
        true
    }

    /// Takes any other event.
    fn rare_event(&mut self, running: &mut Running, word: u64, rest: &mut Words) -> Result<()> {
        let (event, payload) = (StreamEvent::of(word), word >> PAYLOAD_SHIFT);
        let (process, mut operand) = (&mut *running.process, || rest.next().unwrap_or(0));
        match event {
            StreamEvent::ReadLanes | StreamEvent::WriteLanes => {
                self.lanes(payload, operand(), event == StreamEvent::WriteLanes);
            }
            StreamEvent::ReadRange | StreamEvent::WriteRange => {
                self.ranges(&[(payload, event == StreamEvent::WriteRange)], operand());
            }
            StreamEvent::CopyRange => {
                let (bytes, source) = (operand(), operand() & u64::MAX >> PAYLOAD_SHIFT);
                self.ranges(&[(source, false), (payload, true)], bytes);
            }
            StreamEvent::RoiStart | StreamEvent::RoiEnd => self.change_roi(running, event),
            StreamEvent::Hello => process.code.greet(running.files, process.pid, payload)?,
            StreamEvent::Parallel if !std::mem::replace(&mut process.has_started_openmp, true) => {
                self.allow_for(OPENMP_START_INSTRUCTIONS);
            }
            StreamEvent::Parallel => self.allow_for(OPENMP_PARALLEL_INSTRUCTIONS),
            StreamEvent::ShareLoop => self.allow_for(OPENMP_LOOP_INSTRUCTIONS),
            StreamEvent::Join => self.has_joined = true,
            _ => {}
        }
        if event.is_about_teams() {
            self.deal(running, event, payload);
        }
        Ok(())
    }

    /// Adds the time of a library's `instructions`, at half of the core's peak rate.
    fn allow_for(&mut self, instructions: f64) {
        let tally = &mut self.ledger.cores[self.user.core].tallies[self.user.region as usize];
        tally.busy += 2.0 * instructions / f64::from(self.machine.core.width);
    }
}
