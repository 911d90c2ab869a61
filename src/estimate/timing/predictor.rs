//! A branch predictor of the usual kind: by recent history where that has been seen, else by a
//! loop's last length, else by the branch's bias.

use crate::estimate::tables::boxed;

const BRANCHES: usize = 1 << 11;
const HISTORIES: usize = 1 << 11;
const HISTORY_BITS: u32 = 10;
/// The longest loop whose end is foreseen.
const MAX_RUN: u8 = 64;

#[derive(Clone, Copy, Default)]
struct Branch {
    /// From 0 to 3. The upper two mean "taken".
    bias: u8,
    /// How often in a row it has followed its bias, and how often the time before.
    run: u8,
    last_run: u8,
    repeats: bool,
}

pub struct Predictor {
    branches: Box<[Branch; BRANCHES]>,
    /// A branch with its history, and a counter like a bias.
    exceptions: Box<[(u32, u8); HISTORIES]>,
    history: u32,
}

impl Default for Predictor {
    fn default() -> Self {
        Self {
            branches: boxed(Branch::default()),
            exceptions: boxed((0, 0)),
            history: 0,
        }
    }
}

fn learn(counter: &mut u8, is_taken: bool) {
    *counter = if is_taken {
        (*counter + 1).min(3)
    } else {
        counter.saturating_sub(1)
    };
}

impl Predictor {
    /// Whether it foresees this outcome of the branch at `address`, from which it then learns.
    pub fn foresees(&mut self, address: u32, is_taken: bool) -> bool {
        let spread = |key: u32| (key.wrapping_mul(0x9e37_79b1) >> 16) as usize;
        let branch = &mut self.branches[spread(address) % BRANCHES];
        let is_usual = is_taken == (branch.bias > 1);
        let is_foreseen_alone = is_usual != (branch.repeats && branch.run == branch.last_run);
        if is_usual {
            branch.run = branch.run.saturating_add(1);
        } else {
            branch.repeats = branch.run == branch.last_run && (2..=MAX_RUN).contains(&branch.run);
            branch.last_run = std::mem::take(&mut branch.run);
        }
        learn(&mut branch.bias, is_taken);

        let key = address << HISTORY_BITS | (self.history % (1 << HISTORY_BITS));
        self.history = self.history << 1 | u32::from(is_taken);
        let (known, counter) = &mut self.exceptions[spread(key) % HISTORIES];
        if *known != key {
            if !is_foreseen_alone {
                (*known, *counter) = (key, 1 + u8::from(is_taken));
            }
            return is_foreseen_alone;
        }
        let is_foreseen = is_taken == (*counter > 1);
        learn(counter, is_taken);
        if is_foreseen_alone && !is_foreseen {
            *known = 0;
        }
        is_foreseen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrong_share(outcome: impl Fn(u64) -> bool) -> f64 {
        let mut predictor = Predictor::default();
        let wrong = (0..20_000).filter(|&turn| !predictor.foresees(0x1234, outcome(turn)));
        wrong.count() as f64 / 20_000.0
    }

    #[test]
    fn patterns_are_learned_and_noise_is_not() {
        assert!(wrong_share(|_| true) < 0.001);
        assert!(wrong_share(|turn| turn % 2 == 0) < 0.01);
        assert!(wrong_share(|turn| turn % 40 != 0) < 0.002);
        let noise = wrong_share(|turn| xxhash_rust::xxh3::xxh3_64(&turn.to_le_bytes()) & 1 == 1);
        assert!((0.45..0.55).contains(&noise), "{noise}");
    }
}
