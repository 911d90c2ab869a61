//! Turns the steps in one process's stream into the work that they stand for.

use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::files::{CodeFiles, Loaded};
use super::replica::Routes;
use crate::estimate::caches::StepCounter;
use crate::estimate::tables::boxed;
use crate::format::memory_stream::{CHOICES, PAYLOAD_SHIFT};

const RECENT: usize = 1 << 15;

/// The sum of some steps, packed so that adding one is cheap. It holds a piece of a stream.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
pub struct StepWork {
    /// The low 32 bits count half instructions, and the high 32 arithmetic operations.
    computing: u64,
    /// From the lowest bit: 22 of bytes, 14 of loads, 14 of stores, and 14 of calls of other files.
    accessing: u64,
}

impl StepWork {
    fn of(segment: &Routes, condition: bool) -> Self {
        let tag = &segment.tag;
        Self {
            computing: u64::from(segment.half_instructions(condition))
                | u64::from(tag.arithmetic) << 32,
            accessing: u64::from(tag.bytes)
                | u64::from(tag.loads) << 22
                | u64::from(tag.stores) << 36
                | u64::from(tag.calls_out) << 50,
        }
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.computing | self.accessing == 0
    }

    #[inline(always)]
    pub fn add(&mut self, other: Self) {
        self.computing = self.computing.wrapping_add(other.computing);
        self.accessing = self.accessing.wrapping_add(other.accessing);
    }

    #[inline]
    pub fn instructions(self) -> u64 {
        (self.computing & 0xffff_ffff) / 2
    }

    #[inline]
    pub fn arithmetic(self) -> u64 {
        self.computing >> 32
    }

    #[inline]
    pub fn bytes(self) -> u64 {
        self.accessing & 0x3f_ffff
    }

    #[inline]
    pub fn loads(self) -> u64 {
        self.accessing >> 22 & 0x3fff
    }

    #[inline]
    pub fn stores(self) -> u64 {
        self.accessing >> 36 & 0x3fff
    }

    #[inline]
    pub fn calls_out(self) -> bool {
        self.accessing >> 50 != 0
    }
}

/// The marked code of one process.
pub struct ProcessCode {
    loaded: Vec<Loaded>,
    /// A step's word, the two halves of its work, and its place in `segments`. Zeros take no memory.
    recent: Box<[[u64; 4]; RECENT]>,
    segments: Vec<(Rc<Routes>, bool)>,
    places: FxHashMap<u64, usize>,
}

impl Default for ProcessCode {
    fn default() -> Self {
        Self {
            loaded: Vec::new(),
            recent: boxed([0; 4]),
            segments: Vec::new(),
            places: FxHashMap::default(),
        }
    }
}

#[inline(always)]
fn index(word: u64) -> usize {
    (word >> PAYLOAD_SHIFT) as usize % RECENT
}

/// Adds up the work of steps that have been seen lately.
#[derive(Clone, Copy)]
pub struct RecentSteps<'a> {
    recent: &'a [[u64; 4]; RECENT],
    pub work: StepWork,
}

impl StepCounter for RecentSteps<'_> {
    #[inline(always)]
    fn take(&mut self, word: u64) -> bool {
        let [known, computing, accessing, _] = self.recent[index(word)];
        let is_known = known == word & !CHOICES;
        if is_known {
            self.work.add(StepWork {
                computing,
                accessing,
            });
        }
        is_known
    }
}

impl ProcessCode {
    /// Notes the file that the process has at `address`.
    pub fn greet(&mut self, files: &mut CodeFiles, pid: u32, address: u64) -> Result<()> {
        let Some(new) = files.locate(pid, address)? else {
            return Ok(());
        };
        if !self.loaded.contains(&new) {
            let count = self.loaded.len();
            // After `dlclose` or `exec`, another file may take the same addresses.
            self.loaded.retain(|old| {
                old.addresses.end <= new.addresses.start || new.addresses.end <= old.addresses.start
            });
            if self.loaded.len() < count {
                self.forget_steps();
            }
            self.loaded.push(new);
        }
        Ok(())
    }

    /// Frees all that can be found again.
    pub fn forget_steps(&mut self) {
        *self = Self {
            loaded: std::mem::take(&mut self.loaded),
            ..Self::default()
        };
    }

    /// A counter that starts from `work`.
    #[inline(always)]
    pub fn recent(&self, work: StepWork) -> RecentSteps<'_> {
        RecentSteps {
            recent: &self.recent,
            work,
        }
    }

    /// The segment of the step `word`, and whether its condition held. Afterwards its work is recent.
    #[inline]
    pub fn segment(&mut self, files: &mut CodeFiles, word: u64) -> Option<&(Rc<Routes>, bool)> {
        let word = word & !CHOICES;
        if self.recent[index(word)][0] != word {
            self.look_up(files, word)?;
        }
        self.segments.get(self.recent[index(word)][3] as usize)
    }

    #[cold]
    fn look_up(&mut self, files: &mut CodeFiles, word: u64) -> Option<()> {
        let place = self.places.get(&word).copied().or_else(|| {
            let address = word >> PAYLOAD_SHIFT;
            let loaded = self
                .loaded
                .iter()
                .find(|it| it.addresses.contains(&address))?;
            let segment = files.segment(loaded.file, address.wrapping_sub(loaded.bias))?;
            self.segments.push(segment);
            self.places.insert(word, self.segments.len() - 1);
            Some(self.segments.len() - 1)
        })?;
        let (segment, condition) = &self.segments[place];
        let work = StepWork::of(segment, *condition);
        self.recent[index(word)] = [word, work.computing, work.accessing, place as u64];
        Some(())
    }
}
