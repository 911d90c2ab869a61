//! The waits that DRAM's bandwidth causes.

/// The cycles for which DRAM is still busy with what one core has asked for. Stores do not wait, so
/// they can run far ahead of it. Whatever next needs memory then waits for them.
#[derive(Clone, Copy, Default)]
pub struct Backlog(f64);

impl Backlog {
    pub fn is_empty(self) -> bool {
        self.0 == 0.0
    }

    /// The wait of code that would take `cycles`, keeps DRAM busy for `busy`, and loads from it.
    pub fn wait_for_all(&mut self, cycles: f64, busy: f64) -> f64 {
        (std::mem::take(&mut self.0) + busy - cycles).max(0.0)
    }

    /// The same for code that only stores to DRAM.
    pub fn add(&mut self, cycles: f64, busy: f64) {
        self.0 = (self.0 + busy - cycles).max(0.0);
    }
}

/// The cycles that cores lose by meeting at the controllers, each of which is an M/D/1 queue.
///
/// Alone, a core would take `cycles` and wait for DRAM `stalls` times. All cores together make
/// `accesses` at each controller, which takes `transfer` cycles for one.
pub fn queueing_cycles(cycles: f64, stalls: f64, accesses: &[u64], transfer: f64) -> f64 {
    let all = accesses.iter().sum::<u64>() as f64;
    let busiest = accesses
        .iter()
        .max()
        .map_or(0.0, |&most| most as f64 * transfer);
    if all == 0.0 {
        return 0.0;
    }
    let delay = |time: f64| -> f64 {
        let at_one = |&count: &u64| {
            let load = count as f64 * transfer / time;
            count as f64 / all * transfer * load / (2.0 * (1.0 - load))
        };
        accesses.iter().map(at_one).sum()
    };
    // A longer time means shorter queues, so there is one time that agrees with its queues.
    let mut low = cycles.max(busiest);
    let mut high = 2.0 * low + stalls * transfer;
    for _ in 0..50 {
        let middle = low.midpoint(high);
        if cycles + stalls * delay(middle) > middle {
            low = middle;
        } else {
            high = middle;
        }
    }
    high - cycles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_cost_little_when_idle_and_bound_the_time_when_busy() {
        assert!(queueing_cycles(1e6, 100.0, &[100; 8], 10.0) < 1.0);
        // At half load, an M/D/1 queue delays each access by half a transfer.
        let half = queueing_cycles(1e6 - 500.0, 100.0, &[50_000], 10.0);
        assert!((half - 500.0).abs() < 0.01, "{half}");
        let spread = queueing_cycles(1e3, 1.0, &[1000; 8], 10.0);
        let gathered = queueing_cycles(1e3, 1.0, &[8000, 0, 0, 0], 10.0);
        assert!((9e3..9.1e3).contains(&spread) && (79e3..79.1e3).contains(&gathered));
    }
}
