//! Measures how much of a run is spent in code that is not marked, by looking at a thread now and then.

use std::fs;

use super::channel::Owner;

/// With fewer looks at a running thread, the share would be noise.
const MIN_LOOKS: u32 = 20;

#[derive(Clone, Copy, Default)]
pub struct UnmarkedShare {
    running: u32,
    outside: u32,
}

impl UnmarkedShare {
    /// Looks at `thread`, which is in a call of another file's function or is not.
    pub fn look(&mut self, thread: Owner, is_outside: bool) {
        let status = fs::read(thread.folder().join("stat")).unwrap_or_default();
        // The state follows the thread's name, which is in parentheses.
        let after_name = status.rsplit(|&byte| byte == b')').next();
        if after_name.is_some_and(|rest| rest.starts_with(b" R")) {
            self.running += 1;
            self.outside += u32::from(is_outside);
        }
    }

    /// It is a lower bound, as recording slows only the marked code.
    pub fn share(self) -> f64 {
        match self.running {
            ..MIN_LOOKS => 0.0,
            running => f64::from(self.outside) / f64::from(running),
        }
    }
}
