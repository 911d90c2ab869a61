//! The loop that nearly all of a long run goes through.

use std::sync::atomic::{AtomicU64, Ordering};

use super::areas::Areas;
use super::levels::{CoreCaches, LastLevel, LineRequest, RegionLines, Traffic, User};
use super::sharers::SharerSets;
use crate::format::memory_stream::{NOT_ACCESS, PAYLOAD_SHIFT, UPDATES, WRITES, last_byte};

/// The size of line that the loop is compiled for, so that its shifts are constants.
pub const USUAL_LINE_SHIFT: u32 = 6;
const PREFETCHED_WORDS: usize = 96;

/// Something that adds up the steps between accesses.
pub trait StepCounter: Copy {
    /// Takes `word`, unless it is an event or an unknown step.
    fn take(&mut self, word: u64) -> bool;
}

/// The parts of the caches that all cores share, but for the last level.
pub struct Shared<'a> {
    pub areas: &'a mut Areas,
    pub sets: &'a mut SharerSets,
    pub user: &'a User,
    pub line_shift: u32,
}

/// Takes `words` up to the first that needs more, and returns how many it took.
///
/// With `LEVELS` of 0 it takes only short cuts, which is right for any machine. Otherwise there is
/// one core, with that many levels and the usual lines. The tables are separate arguments so that
/// the compiler knows that they do not overlap.
#[inline(never)]
pub fn skim<const LEVELS: usize>(
    core: &mut CoreCaches,
    last: &mut LastLevel,
    region: &mut RegionLines,
    traffic: &mut Traffic,
    shared: &mut Shared,
    words: &[AtomicU64],
    counter: &mut impl StepCounter,
) -> usize {
    let line_shift = if LEVELS == 0 {
        shared.line_shift
    } else {
        USUAL_LINE_SHIFT
    };
    let (user, mut steps, mut rest) = (*shared.user, *counter, words);
    'words: loop {
        let mut short_cuts = core.first.short_cuts();
        let (word, later) = loop {
            let [word, later @ ..] = rest else {
                break 'words;
            };
            prefetch(rest.as_ptr().wrapping_add(PREFETCHED_WORDS));
            let word = word.load(Ordering::Relaxed);
            if word & NOT_ACCESS != 0 {
                if !steps.take(word) {
                    break 'words;
                }
            } else if !short_cuts.take(word, user.salt, line_shift) {
                break (word, later);
            }
            rest = later;
        };
        drop(short_cuts);
        let (address, writes) = (word >> PAYLOAD_SHIFT, word & WRITES != 0);
        let program_line = address >> line_shift;
        if LEVELS == 0 || (address + last_byte(word)) >> line_shift != program_line {
            break;
        }
        rest = later;
        let known_slot = core.first.known_slot(program_line);
        let line = match known_slot {
            Some(slot) => core.first.tags.line(slot),
            None => shared.areas.line(user.process, program_line),
        };
        let request = LineRequest {
            line,
            program_line,
            writes,
        };
        region.footprint.insert(line);
        if let Some(slot) = known_slot {
            core.hit(last, shared.sets, &user, slot, request);
            continue;
        }
        let level = core.serve::<LEVELS>(last, shared.sets, &user, request);
        if level > 0 {
            traffic.served[level] += 1;
            traffic.loads_served[level] += u32::from(word & (WRITES | UPDATES) != WRITES);
            traffic.has_missed = true;
        }
        if level == LEVELS {
            region.count_miss(Some(line), last.eviction, traffic);
        }
    }
    *counter = steps;
    words.len() - rest.len()
}

/// The words come from another core, and are read once. They must not push the model's own tables
/// out of the host's caches.
#[inline(always)]
#[allow(unsafe_code)]
fn prefetch(_word: *const AtomicU64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch of any address does nothing that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_word.cast(), std::arch::x86_64::_MM_HINT_NTA);
    }
}
