//! Measures how much of a run is spent in code that is not marked, by looking at a thread now and then.

use std::fs;

use rustc_hash::FxHashMap;

use super::channel::Owner;

/// With fewer of the kernel's ticks outside, the share would be noise.
const MIN_TICKS: u64 = 5;

#[derive(Default)]
pub struct UnmarkedShare {
    /// The processor time of each thread at the last look.
    seen: FxHashMap<u32, u64>,
    all: u64,
    outside: u64,
}

impl UnmarkedShare {
    /// Gives the time that `thread` has run since the last look to the code that it is in now.
    pub fn look(&mut self, thread: Owner, is_outside: bool) -> Option<()> {
        let status = fs::read(thread.folder().join("stat")).ok()?;
        // The fields follow the thread's name, which is in parentheses.
        let fields = str::from_utf8(status.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = fields.split_whitespace().take(13).collect();
        let [state, .., user, system] = fields[..] else {
            return None;
        };
        let total = user.parse::<u64>().ok()? + system.parse::<u64>().ok()?;
        let ticks = total.saturating_sub(self.seen.insert(thread.tid, total)?);
        self.all += ticks;
        self.outside += ticks * u64::from(is_outside && state == "R");
        Some(())
    }

    pub fn forget(&mut self, thread: Owner) {
        self.seen.remove(&thread.tid);
    }

    /// It is a lower bound, as recording slows only the marked code.
    pub fn share(&self) -> f64 {
        match self.outside {
            ..MIN_TICKS => 0.0,
            outside => outside as f64 / self.all as f64,
        }
    }
}
