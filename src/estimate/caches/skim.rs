//! The loop that nearly all of a long run goes through.

use std::sync::atomic::{AtomicU64, Ordering};

use super::first_level::FirstLevel;
use super::hierarchy::{Caches, USUAL_LINE_SHIFT};
use super::keys::{LineKey, Salt, crosses_lines};
use super::levels::{Traffic, User};
use crate::format::memory_stream::{WRITES, is_access};

/// Something that adds up the steps between accesses.
pub trait StepCounter: Copy {
    /// Takes `word`, unless it is an event or an unknown step.
    fn take(&mut self, word: u64) -> bool;
}

/// Takes known steps and accesses that have a short cut, and returns the rest. As a function of its
/// own it keeps all that it needs in registers.
#[inline(never)]
fn take_short_cuts<'w, const IS_USUAL: bool>(
    first: &mut FirstLevel,
    mut words: &'w [AtomicU64],
    salt: Salt,
    line_shift: u32,
    steps: &mut impl StepCounter,
) -> &'w [AtomicU64] {
    let line_shift = if IS_USUAL {
        USUAL_LINE_SHIFT
    } else {
        line_shift
    };
    let (mut clock, mut counter) = (first.clock, *steps);
    while let [word, later @ ..] = words {
        let word = word.load(Ordering::Relaxed);
        let is_taken = match is_access(word) {
            true => first.take(&mut clock, word, salt, line_shift),
            false => counter.take(word),
        };
        if !is_taken {
            break;
        }
        words = later;
    }
    (first.clock, *steps) = (clock, counter);
    words
}

impl Caches {
    /// Takes known steps and plain accesses, and returns the rest from the first word that needs more.
    ///
    /// It is compiled for [usual](Self::usual_levels) caches with that many `LEVELS`. With 0 it takes
    /// only short cuts, which is right for any caches.
    #[inline(always)]
    pub fn skim<'w, const LEVELS: usize>(
        &mut self,
        user: &User,
        mut words: &'w [AtomicU64],
        traffic: &mut Traffic,
        steps: &mut impl StepCounter,
    ) -> &'w [AtomicU64] {
        if LEVELS == 0 {
            let (line_shift, first) = (self.line_shift(), &mut self.cores[user.core].first);
            return take_short_cuts::<false>(first, words, user.salt, line_shift, steps);
        }
        loop {
            let first = &mut self.cores[0].first;
            words = take_short_cuts::<true>(first, words, user.salt, USUAL_LINE_SHIFT, steps);
            let [word, later @ ..] = words else {
                return words;
            };
            let word = word.load(Ordering::Relaxed);
            if !is_access(word) || !self.take_usual::<LEVELS>(user, word, traffic) {
                return words;
            }
            words = later;
        }
    }

    /// Takes an access that has no short cut, unless it crosses lines.
    #[inline(always)]
    fn take_usual<const LEVELS: usize>(
        &mut self,
        user: &User,
        word: u64,
        traffic: &mut Traffic,
    ) -> bool {
        let core = &mut self.cores[0];
        if let Some(slot) = core.first.familiar_slot(word, user.salt, USUAL_LINE_SHIFT) {
            let key = LineKey::new(word, USUAL_LINE_SHIFT);
            core.hit(&mut self.sharer_sets, user, slot, key, word & WRITES != 0);
        } else if crosses_lines(word, USUAL_LINE_SHIFT) {
            return false;
        } else {
            let level = self.search::<LEVELS, true>(user, word, traffic);
            traffic.count_wait(word, level);
        }
        true
    }
}
