//! Holds the caches, with all their short cuts, against a plain model and against known answers.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Caches, StepCounter, Traffic, User};
use crate::format::machine::{BUILT_IN, Machine};
use crate::format::memory_stream::PAYLOAD_SHIFT;

type Reuse = BTreeMap<Vec<u32>, u64>;

/// A machine of `cores` with these levels, each given as kilobytes and ways.
fn machine_text(cores: u32, levels: &[(u32, u32)]) -> String {
    let (head, tail) = BUILT_IN[0].1.split_once("[[cache]]").unwrap();
    let tail = &tail[tail.find("[tlb]").unwrap()..];
    let levels = levels.iter().map(|(kilobytes, ways)| {
        format!("[[cache]]\nkilobytes={kilobytes}\nways={ways}\nhit_cycles=1\nmiss_cycles=1\n")
    });
    let head = head.replace("cores = 1", &format!("cores = {cores}"));
    format!("{head}{}{tail}", String::from_iter(levels))
}

fn machine(cores: u32, levels: &[(u32, u32)]) -> Machine {
    Machine::parse(&machine_text(cores, levels)).unwrap()
}

#[derive(Clone, Copy)]
struct NoSteps;

impl StepCounter for NoSteps {
    fn take(&mut self, _: u64) -> bool {
        false
    }
}

struct Tested(Caches, Traffic);

impl Tested {
    fn new(machine: &Machine) -> Self {
        let mut caches = Caches::new(machine);
        (0..machine.cores).for_each(|_| caches.add_core());
        (0..8).for_each(|_| caches.add_region());
        Self(caches, Traffic::default())
    }

    fn access(&mut self, core: usize, region: u32, line: u64, writes: bool) -> usize {
        let user = User::new(core, region, 0);
        let word = (64 * line) << PAYLOAD_SHIFT | u64::from(writes);
        let before = self.1.served;
        // Every third line takes the way that samples take.
        let (words, traffic) = ([word.into()], &mut self.1);
        let rest = match self.0.usual_levels() {
            _ if line.is_multiple_of(3) => &words,
            Some(3) => self.0.skim::<3>(&user, &words, traffic, &mut NoSteps),
            Some(2) => self.0.skim::<2>(&user, &words, traffic, &mut NoSteps),
            _ => self.0.skim::<0>(&user, &words, traffic, &mut NoSteps),
        };
        if !rest.is_empty() {
            return self.0.access(&user, word, &mut self.1);
        }
        (0..before.len())
            .find(|&level| self.1.served[level] > before[level])
            .unwrap_or(0)
    }

    fn reuse(&self) -> Reuse {
        let sets = self.0.reuse(0);
        sets.map(|(set, count)| (set.to_vec(), count)).collect()
    }
}

/// One core's caches as lists, newest first, with reuse just as PIMProf words it.
#[derive(Default)]
struct Plain {
    levels: Vec<(Vec<Vec<u64>>, usize)>,
    dirty: BTreeSet<u64>,
    written_back: u64,
    sharers: HashMap<u64, Vec<u32>>,
    reuse: Reuse,
}

impl Plain {
    fn access(&mut self, region: u32, line: u64, writes: bool) -> usize {
        fn set(sets: &mut [Vec<u64>], line: u64) -> &mut Vec<u64> {
            &mut sets[line as usize % sets.len()]
        }
        let count = self.levels.len();
        let mut levels = self.levels.iter_mut();
        let found = levels.position(|(sets, _)| set(sets, line).contains(&line));
        for level in (0..=found.unwrap_or(count - 1)).rev() {
            let (sets, ways) = &mut self.levels[level];
            let lines = set(sets, line);
            lines.retain(|&other| other != line);
            lines.insert(0, line);
            let victim = (lines.len() > *ways).then(|| lines.pop().unwrap());
            if let Some(victim) = victim.filter(|_| level == count - 1) {
                self.written_back += u64::from(self.dirty.remove(&victim));
                for (sets, _) in &mut self.levels {
                    set(sets, victim).retain(|&other| other != victim);
                }
            }
        }
        self.dirty.extend(writes.then_some(line));
        let sharers = self.sharers.entry(line).or_default();
        if found.is_some() && !sharers.contains(&region) {
            sharers.push(region);
            sharers[1..].sort_unstable();
        }
        if writes || found.is_none() {
            let ended = std::mem::replace(sharers, Vec::from_iter(found.map(|_| region)));
            if ended.len() > 1 {
                *self.reuse.entry(ended).or_default() += 1;
            }
        }
        found.unwrap_or(count)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_access_is_served_as_in_a_plain_model(
        levels in prop::sample::select(vec![
            vec![(1, 16)],
            vec![(1, 1), (2, 8)],
            vec![(3, 12), (3, 3)],
            vec![(1, 8), (2, 4), (4, 16)],
        ]),
        accesses in prop::collection::vec((1..5u32, 0..30u64, 0..4u64, any::<bool>(), 1..3), 2000),
    ) {
        let (mut tested, mut plain) = (Tested::new(&machine(1, &levels)), Plain::default());
        for &(kilobytes, ways) in &levels {
            plain.levels.push((vec![Vec::new(); (16 * kilobytes / ways) as usize], ways as usize));
        }
        let mut touched = BTreeSet::new();
        for (region, near, far, writes, times) in accesses {
            let line = near + (far << 38);
            touched.extend((region == 1).then_some(line));
            for _ in 0..times {
                prop_assert_eq!(tested.access(0, region, line, writes), plain.access(region, line, writes));
            }
        }
        prop_assert_eq!(tested.1.dram_writes, plain.written_back);
        prop_assert_eq!(tested.reuse(), plain.reuse);
        prop_assert_eq!(tested.0.footprint_bytes(1), 64 * touched.len() as u64);
    }
}

#[test]
fn a_changed_line_is_written_back_when_a_sibling_evicts_it() {
    let text = machine_text(2, &[(1, 8), (1, 16)]).replacen("[tlb]", "shared_by=2\n[tlb]", 1);
    let mut caches = Tested::new(&Machine::parse(&text).unwrap());
    caches.access(0, 1, 1000, true);
    for line in 0..16 {
        assert_eq!(caches.1.dram_writes, 0);
        caches.access(1, 1, line, false);
    }
    assert_eq!(caches.1.dram_writes, 1);
    assert_eq!(caches.access(0, 1, 1000, false), 2);
}

#[test]
fn a_write_takes_a_line_from_other_cores_and_its_owner_supplies_it() {
    for (cores, other) in [(2, 1), (40, 32)] {
        let mut caches = Tested::new(&machine(cores, &[(1, 8), (2, 8)]));
        let steps = [
            (0, true, 2),
            (0, true, 0),
            (other, false, 2),
            (0, false, 0),
            (other, false, 0),
            (0, true, 0),
            (other, false, 2),
            (other, true, 0),
            (0, false, 2),
        ];
        for (turn, (core, writes, level)) in steps.into_iter().enumerate() {
            assert_eq!(caches.access(core, 1, 77, writes), level, "turn {turn}");
        }
        assert_eq!((caches.1.dram_reads, caches.1.dram_writes), (1, 0));
    }
}
