//! Takes each kind of access through the caches.

use super::state::MachineModel;
use crate::estimate::caches::crosses_lines;
use crate::estimate::timing::Served;
use crate::format::address_trace::LineAccess;
use crate::format::memory_stream::{COMPUTED, PAYLOAD_SHIFT, WRITES, last_byte};

/// `memcpy` and its like move this many bytes with each load or store.
const RANGE_STEP: u64 = 16;
/// No machine has more memory. A larger range comes from a program that is about to crash.
const MAX_RANGE_BYTES: u64 = 1 << 40;

impl MachineModel<'_> {
    /// Takes the plain access `word` through the caches, and returns the outermost level it needed.
    #[inline(never)]
    pub(super) fn access(&mut self, word: u64) -> usize {
        if self.is_tapped() || crosses_lines(word, self.line_shift) {
            return self.span(word >> PAYLOAD_SHIFT, last_byte(word) + 1, word);
        }
        let level = (self.caches).access(&self.user, word, &mut self.stretch.traffic);
        self.stretch.traffic.count_wait(word, level);
        level
    }

    /// The same for any bytes, with the `flags` of a plain access.
    #[inline(never)]
    pub(super) fn span(&mut self, address: u64, bytes: u64, flags: u64) -> usize {
        let lines = address >> self.line_shift..=(address + bytes - 1) >> self.line_shift;
        let levels =
            lines.map(|line| self.line(address.max(line << self.line_shift), flags & WRITES != 0));
        let level = levels.max().unwrap_or(0);
        self.stretch.traffic.count_wait(flags, level);
        level
    }

    /// Takes the line of `address` through the caches, and tells the tap.
    fn line(&mut self, address: u64, writes: bool) -> usize {
        let (line, before) = (address >> self.line_shift, self.stretch.traffic);
        let (user, word) = (&self.user, address << PAYLOAD_SHIFT | u64::from(writes));
        let level = (self.caches).access(user, word, &mut self.stretch.traffic);
        if let Some(tap) = self.tap.as_mut().filter(|tap| tap.is_open) {
            let (after, core) = (self.stretch.traffic, &self.ledger.cores[self.user.core]);
            let spent = core.pipeline.spent();
            let access = LineAccess {
                address,
                writes,
                fetched: (after.dram_reads > before.dram_reads).then_some(line << self.line_shift),
                written_back: (after.dram_writes > before.dram_writes)
                    .then(|| self.caches.written_back() << self.line_shift),
            };
            let cycles = spent.busy + spent.stalled + self.stretch.range_cycles;
            tap.tell(
                access,
                self.stretch.work,
                cycles / self.machine.core.gigahertz,
            );
        }
        level
    }

    pub(super) fn lanes(&mut self, address: u64, bytes: u64, writes: bool) {
        if !(1..=u64::from(u16::MAX)).contains(&bytes) {
            return;
        }
        let word = address << PAYLOAD_SHIFT | COMPUTED | u64::from(writes);
        let level = self.span(address, bytes, word);
        self.accesses
            .extend(self.sample.map(|_| Served { word, level }));
        let tally = &mut self.ledger.cores[self.user.core].tallies[self.user.region as usize];
        tally.bytes += bytes;
        *(if writes {
            &mut tally.stores
        } else {
            &mut tally.loads
        }) += 1;
    }

    /// Goes through `bytes` from each start side by side, as a copy does.
    pub(super) fn ranges(&mut self, starts: &[(u64, bool)], bytes: u64) {
        if bytes == 0 || bytes > MAX_RANGE_BYTES {
            return;
        }
        let (shift, core) = (self.line_shift, self.machine.core);
        let steps = bytes.div_ceil(RANGE_STEP);
        let cycles =
            (starts.len() as f64 / f64::from(core.width)).max(1.0 / f64::from(core.store_units));
        let turns = (bytes >> shift) + 2;
        for turn in 0..turns {
            self.stretch.range_cycles += steps as f64 * cycles / turns as f64;
            for &(start, writes) in starts {
                let address = start.max(((start >> shift) + turn) << shift);
                if address < start + bytes {
                    let level = self.line(address, writes);
                    self.stretch.ranges_served[level] += u64::from(!writes);
                }
            }
        }
        self.stretch.traffic.has_missed = true;
        let tally = &mut self.ledger.cores[self.user.core].tallies[self.user.region as usize];
        for &(_, writes) in starts {
            tally.instructions += steps;
            tally.bytes += bytes;
            *(if writes {
                &mut tally.stores
            } else {
                &mut tally.loads
            }) += steps;
        }
    }
}
