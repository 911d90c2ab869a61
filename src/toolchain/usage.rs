//! The time and memory that this process and its finished children have used.

use std::time::Duration;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// CPU time in user and kernel mode together.
    pub total: Duration,
    pub user: Duration,
    /// The peak resident memory of the largest process.
    pub peak_kib: i64,
}

impl Usage {
    #[allow(unsafe_code)]
    pub fn now() -> Self {
        let duration =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let mut sum = Self::default();
        for who in [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN] {
            // SAFETY: all zeros is a valid `rusage`, and the call only fills it in.
            let used = unsafe {
                let mut used: libc::rusage = std::mem::zeroed();
                libc::getrusage(who, &raw mut used);
                used
            };
            sum.user += duration(used.ru_utime);
            sum.total += duration(used.ru_utime) + duration(used.ru_stime);
            sum.peak_kib = sum.peak_kib.max(used.ru_maxrss);
        }
        sum
    }
}
