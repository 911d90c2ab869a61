//! Goes through a stream's words, quickly or with the pipeline, and acts on its events.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use super::state::{MachineModel, Running};
use crate::estimate::caches::StepCounter;
use crate::estimate::timing::Served;
use crate::format::ids::RegionId;
use crate::format::memory_stream::{NOT_ACCESS, PAYLOAD_SHIFT, STEP, StreamEvent, last_byte};

/// What OpenMP's library runs: once in a process, for each parallel region, and for each thread's
/// share of a loop. Left out, they would make the code around a parallel loop look free on any machine.
const OPENMP_START_INSTRUCTIONS: f64 = 2.5e6;
const OPENMP_PARALLEL_INSTRUCTIONS: f64 = 1500.0;
const OPENMP_LOOP_INSTRUCTIONS: f64 = 5000.0;

#[inline(always)]
fn word_at(words: &[AtomicU64], at: usize) -> u64 {
    words.get(at).map_or(0, |word| word.load(Ordering::Relaxed))
}

impl MachineModel<'_> {
    /// Reads one piece of a thread's stream.
    pub fn read(&mut self, running: &mut Running, words: &[AtomicU64]) -> Result<()> {
        self.accesses.clear();
        self.go_on(running);
        self.caches.switch_to(self.user.core, self.user.process);
        let mut at = 0;
        while at < words.len() {
            at = match self.sample {
                None => self.skim(running, words, at),
                Some(left) => self.study(running, words, at, left),
            };
            let word = word_at(words, at);
            if word & NOT_ACCESS != 0 && word & 3 != STEP {
                at += self.event(running, word, &words[at + 1..])?;
            }
        }
        self.enter_stretch();
        self.caches.check_size()
    }

    /// Reads up to the next event without the pipeline.
    #[inline(always)]
    fn skim(&mut self, running: &mut Running, words: &[AtomicU64], mut at: usize) -> usize {
        loop {
            let mut steps = running.process.code.recent(self.stretch.work);
            at += (self.caches).skim(
                &self.user,
                &words[at..],
                &mut self.stretch.traffic,
                &mut steps,
            );
            self.stretch.work = steps.work;
            let word = word_at(words, at);
            if at == words.len() || (word & NOT_ACCESS != 0 && word & 3 != STEP) {
                return at;
            } else if word & NOT_ACCESS == 0 {
                self.access(word);
            } else if running.process.code.segment(running.files, word).is_some() {
                continue;
            } else {
                self.unknown_steps += 1;
            }
            at += 1;
        }
    }

    /// Reads up to the next event, or the end of the sample, with the pipeline.
    #[inline(never)]
    fn study(
        &mut self,
        running: &mut Running,
        words: &[AtomicU64],
        mut at: usize,
        left: i64,
    ) -> usize {
        let code = &mut running.process.code;
        let mut count = 0;
        while at < words.len() && count < left {
            let word = word_at(words, at);
            if word & NOT_ACCESS == 0 {
                let level = if self.tap.is_some() {
                    self.span(word >> PAYLOAD_SHIFT, last_byte(word) + 1, word)
                } else if (self.caches.short_cuts(self.user.core)).take(
                    word,
                    self.user.salt,
                    self.line_shift,
                ) {
                    0
                } else {
                    self.access(word)
                };
                self.accesses.push(Served { word, level });
            } else if word & 3 != STEP {
                break;
            } else if let Some((segment, condition)) = code.segment(running.files, word).cloned() {
                let mut steps = code.recent(self.stretch.work);
                steps.take(word);
                self.stretch.work = steps.work;
                let route = segment.route(condition).unwrap_or_else(|| {
                    let mut later = (at + 1..words.len()).map(|at| word_at(words, at));
                    let next = later.find(|word| word & 3 == STEP);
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
            at += 1;
        }
        self.sampled += count as u64;
        self.sample = Some(left - count);
        if count >= left {
            self.enter_stretch();
            self.sample = None;
            self.consider_sampling();
        }
        at
    }

    /// Handles the event that starts with `word`, and returns its length.
    #[inline(always)]
    fn event(&mut self, running: &mut Running, word: u64, rest: &[AtomicU64]) -> Result<usize> {
        let payload = word >> PAYLOAD_SHIFT;
        if word as u16 == StreamEvent::RegionStart.word(0) as u16 {
            self.start_region(running, RegionId::new(word_at(rest, 0), payload));
            Ok(2)
        } else if word as u16 == StreamEvent::RegionEnd.word(0) as u16 {
            self.end_region(running, payload);
            Ok(1)
        } else {
            self.rare_event(running, StreamEvent::of(word), payload, rest)
        }
    }

    #[inline(never)]
    fn rare_event(
        &mut self,
        running: &mut Running,
        event: StreamEvent,
        payload: u64,
        rest: &[AtomicU64],
    ) -> Result<usize> {
        let (process, bytes) = (&mut *running.process, word_at(rest, 0));
        match event {
            StreamEvent::ReadLanes | StreamEvent::WriteLanes => {
                self.lanes(payload, bytes, event == StreamEvent::WriteLanes);
                return Ok(2);
            }
            StreamEvent::ReadRange | StreamEvent::WriteRange => {
                self.ranges(&[(payload, event == StreamEvent::WriteRange)], bytes);
                return Ok(2);
            }
            StreamEvent::CopyRange => {
                let source = word_at(rest, 1) & u64::MAX >> PAYLOAD_SHIFT;
                self.ranges(&[(source, false), (payload, true)], bytes);
                return Ok(3);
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
        Ok(1)
    }

    /// Adds the time of a library's `instructions`, at half of the core's peak rate.
    fn allow_for(&mut self, instructions: f64) {
        let tally = &mut self.ledger.cores[self.user.core].tallies[self.user.region as usize];
        tally.busy += 2.0 * instructions / f64::from(self.machine.core.width);
    }
}
