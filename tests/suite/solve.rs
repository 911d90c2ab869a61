//! `pimtool solve`, against a brute-force search of the cost model.

mod doubts;

use std::collections::BTreeMap;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::support::Sandbox;

const SOLVE: &str = "pimtool solve -c cpu -p pim -r reuse";
const RULE: &str = "============================================================";

const COSTS: [&str; 5] = ["switch", "cpu-flush", "pim-flush", "cpu-fetch", "pim-fetch"];
const DEFAULT_COSTS: Costs = [2000.0, 60.0, 30.0, 60.0, 30.0];

/// In the order of `COSTS`.
type Costs = [f64; 5];

struct Random {
    seed: u64,
    draws: u64,
}

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.draws += 1;
        xxh3_64_with_seed(&self.draws.to_le_bytes(), self.seed) as usize % limit
    }
}

/// Two runs of a made-up program. Each outer vector has one entry a thread.
#[derive(Default)]
struct Profiles {
    ids: Vec<(u64, u64)>,
    cpu: Vec<Vec<usize>>,
    pim: Vec<Vec<usize>>,
    /// A count, and regions of which the first is the head.
    segments: Vec<Vec<(usize, Vec<usize>)>>,
    switches: Vec<BTreeMap<(usize, usize), usize>>,
}

impl Profiles {
    fn random(seed: u64, regions: usize) -> Self {
        let mut random = Random { seed, draws: 0 };
        let mut profiles = Self {
            ids: vec![(0, 0), (1, 1)],
            ..Self::default()
        };
        profiles.ids.extend((2..regions as u64).map(|index| {
            (
                xxh3_64_with_seed(&(index / 3).to_le_bytes(), !seed),
                index % 3,
            )
        }));
        for _ in 0..=random.below(2) {
            for run in [&mut profiles.cpu, &mut profiles.pim] {
                run.push((0..regions).map(|_| random.below(100_000)).collect());
            }
            let segment = |_| {
                (
                    random.below(150),
                    (0..=random.below(4))
                        .map(|_| random.below(regions))
                        .collect(),
                )
            };
            profiles.segments.push((0..regions).map(segment).collect());
            let switch = |from| ((from, random.below(regions)), 1 + random.below(5));
            profiles
                .switches
                .push((0..regions).chain(0..regions / 2).map(switch).collect());
        }
        profiles
    }

    fn save(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        // The runs rank their regions differently, as real ones do.
        for (name, run, first_bblid) in [("cpu", &self.cpu, 0), ("pim", &self.pim, 1)] {
            let mut text = String::new();
            for (thread, times) in run.iter().enumerate() {
                text += &format!(
                    "{RULE}\nThread {thread}\n  BBLID  Time(ns)  Instruction  Memory Access  Hash(hi)  Hash(lo)\n"
                );
                for (bblid, (id, time)) in (first_bblid..).zip(self.ids.iter().zip(times)) {
                    text += &format!(
                        "{bblid:7} {time:14e} 100000 1000  {:016x}  {:016x}\n",
                        id.0, id.1
                    );
                }
            }
            sandbox.write(name, text);
        }
        let mut text = String::new();
        for (thread, segments) in self.segments.iter().enumerate() {
            text += &format!("{RULE}\nReuseSegment - Thread {thread}\n");
            for (count, regions) in segments {
                let list: String = regions
                    .iter()
                    .rev()
                    .map(|region| format!("{region} "))
                    .collect();
                text += &format!("head = {}, count = {count} | {list}\n", regions[0]);
            }
        }
        for (thread, switches) in self.switches.iter().enumerate() {
            text += &format!("{RULE}\nBBLSwitchCount - Thread {thread}\n");
            for ((from, to), count) in switches {
                text += &format!("from = {from} | {to}:{count} \n");
            }
        }
        sandbox.write("reuse", text);
        sandbox
    }

    /// The cost model, written apart from the product's. Bit `n` puts region `n` on PIM.
    fn cost(&self, placement: usize, costs: &Costs) -> f64 {
        let [switch, cpu_flush, pim_flush, cpu_fetch, pim_fetch] = costs;
        let on_pim = |region: usize| placement >> region & 1 == 1;
        let mut total = 0.0;
        for region in 0..self.ids.len() {
            let run = if on_pim(region) { &self.pim } else { &self.cpu };
            total += run.iter().map(|times| times[region]).max().unwrap() as f64;
            for other in (0..self.ids.len()).filter(|&other| on_pim(other) != on_pim(region)) {
                let most = self
                    .switches
                    .iter()
                    .filter_map(|counts| counts.get(&(region, other)))
                    .max();
                total += switch * *most.unwrap_or(&0) as f64;
            }
        }
        for (count, regions) in self.segments.iter().flatten() {
            if regions
                .iter()
                .any(|&region| on_pim(region) != on_pim(regions[0]))
            {
                let each = if on_pim(regions[0]) {
                    pim_flush + cpu_fetch
                } else {
                    cpu_flush + pim_fetch
                };
                total += *count as f64 * each;
            }
        }
        total
    }

    fn least_cost(&self, costs: &Costs) -> f64 {
        (0..1 << self.ids.len())
            .map(|placement| self.cost(placement, costs))
            .fold(f64::MAX, f64::min)
    }
}

fn options(costs: &Costs) -> String {
    let option = |(name, ns)| format!(" --{name}-cost {ns}");
    COSTS.iter().zip(costs).map(option).collect()
}

/// Solves with `options`. Returns the table of strategies, and the placement in the decision file.
fn solve(sandbox: &Sandbox, options: &str) -> (Value, usize) {
    let table = sandbox.sh(&format!("{SOLVE} -o decisions --format json {options}"));
    let decisions = String::from_utf8(sandbox.read("decisions")).unwrap();
    let placement = (decisions.lines())
        .filter_map(|row| row.split_once(" P ")?.0.trim().parse::<u32>().ok())
        .map(|bblid| 1 << bblid)
        .sum();
    (table.parse().unwrap(), placement)
}

#[test]
fn the_optimum_is_what_brute_force_finds() {
    let mut mixed = 0;
    for seed in 0..300 {
        let regions = 2 + seed as usize % 7;
        let profiles = Profiles::random(seed, regions);
        let mut random = Random {
            seed: !seed,
            draws: 0,
        };
        let costs = [4000, 200, 50, 50, 200].map(|limit| random.below(limit) as f64);
        let (table, placement) = solve(&profiles.save(), &options(&costs));
        let least = profiles.least_cost(&costs);
        assert_eq!(table[4]["time_ns"], least, "seed {seed}");
        assert_eq!(profiles.cost(placement, &costs), least, "seed {seed}");
        mixed += usize::from(placement != 0 && placement + 1 != 1 << regions);
    }
    assert!(mixed > 100, "only {mixed} cases used both sides");
}

#[test]
fn each_interval_of_a_sweep_is_optimal_from_end_to_end() {
    let mut changes = 0;
    for seed in 0..40 {
        let profiles = Profiles::random(seed, 7);
        let kind = seed as usize % COSTS.len();
        let sweep = format!("--sweep {} --from 0 --to 1e5 --format json", COSTS[kind]);
        let rows = profiles.save().sh(&format!("{SOLVE} {sweep} 2>&1"));
        let rows: Vec<Value> = serde_json::from_str(&rows).unwrap();
        let mut reached = 0.0;
        for row in &rows {
            let [from, to, time, payments] =
                ["from_ns", "to_ns", "time_ns", "payments"].map(|it| row[it].as_f64().unwrap());
            assert_eq!(from, reached);
            reached = to;
            for ns in [from, to] {
                let mut costs = DEFAULT_COSTS;
                costs[kind] = ns;
                let excess = time + payments * (ns - from) - profiles.least_cost(&costs);
                assert!(
                    excess.abs() < 1e-3,
                    "seed {seed}: off by {excess} ns with {costs:?}"
                );
            }
        }
        assert_eq!(reached, 1e5);
        changes += rows.len() - 1;
    }
    assert!(changes > 20, "only {changes} changes");
}

#[test]
fn the_file_holds_the_optimum_for_the_costs_given() {
    let profiles = Profiles::random(3, 9);
    let sandbox = profiles.save();
    let costs = [500.0, 1.0, 20.0, 3.0, 90.0];
    let (report, placement) = solve(&sandbox, &format!("reuse {}", options(&costs)));
    let least = profiles.least_cost(&costs);
    assert_eq!(profiles.cost(placement, &costs), least);
    let summary = sandbox.sh("head -n 6 decisions");
    assert!(
        summary.starts_with(&format!(
            "CPU only time (ns): {}\n",
            profiles.cost(0, &costs)
        )),
        "{summary}"
    );
    assert!(
        summary.contains(&format!("Reuse offloading time (ns): {least} = CPU ")),
        "{summary}"
    );
    assert_eq!(report[4]["time_ns"], least);
    assert!(
        (report[4]["vs_cpu"].as_f64().unwrap() - profiles.cost(0, &costs) / least).abs() < 1e-9
    );
}

#[test]
fn mpki_mode_offloads_wide_regions_with_many_accesses() {
    let mut profiles = Profiles::random(1, 4);
    profiles.pim = (0..16)
        .map(|thread| vec![0, 0, 9, usize::from(thread > 0)])
        .collect();
    let sandbox = profiles.save();
    let chosen = sandbox.sh(
        "pimtool solve mpki -c cpu -p pim -r reuse -o out >&2; awk '$2 == \"P\" { print $1 }' out",
    );
    assert_eq!(chosen, "2\n");
}

#[test]
fn a_sweep_is_drawn_and_admits_when_it_stopped_early() {
    let sandbox = Profiles::random(5, 60).save();
    let rows = sandbox
        .sh(&format!(
            "{SOLVE} --sweep switch --plot plot.svg --format csv"
        ))
        .lines()
        .count()
        - 1;
    assert!(rows > 3);
    assert_eq!(
        sandbox.sh("grep -c '<circle' plot.svg").trim(),
        (rows - 1).to_string()
    );
    let early = sandbox.sh(&format!("{SOLVE} --sweep switch --max-solves 3 2>&1"));
    assert!(early.contains("there may be more changes"), "{early}");
}

#[test]
fn bad_profiles_are_refused_and_nothing_is_lost() {
    let mut smaller = Profiles::random(8, 7);
    smaller.switches = vec![(0..7).map(|from| ((from, (from + 1) % 7), 1)).collect()];
    let (smaller, larger) = (smaller.save(), Profiles::random(9, 30).save());
    for (damage, expected) in [
        ("cp larger.pim pim", "profiles of different programs"),
        ("cp larger.reuse reuse", "the CPU run has no BBLID"),
        (
            "cp smaller.reuse reuse",
            "cpu: line 11: reuse has no switch from this region: it is",
        ),
        ("cp reuse cpu", "cpu: no `Thread N` section"),
        ("cp cpu reuse", "reuse: no `ReuseSegment` section"),
        ("sed -i '6s/.\\{5\\}$//' pim", "pim: line 6: the id"),
        ("sed -i '6s/ 100000 .*//' cpu", "cpu: line 6: the row"),
        ("sed -i '5s/[^ ]*e[^ ]*/nan/' cpu", "cpu: line 5: the time"),
        ("sed -i 5p cpu", "cpu: line 6: thread 0 has BBLID 1 twice"),
        ("sed -i '4s/|.*//' reuse", "reuse: line 4: "),
        ("sed -i '6,$d' reuse", "reuse: line 5: the file is cut off"),
        (
            "echo 'from = 1 | 2:18446744073709551615' >> reuse",
            "more than 2^62",
        ),
        (
            "sed -i '12,$d' pim",
            "pim lacks 4 of the CPU run's regions, with",
        ),
        (
            "echo 'from = 3 | 4:500000' >> reuse",
            "no decisions were written. cpu: control passes to",
        ),
        ("ln -f cpu out", "would overwrite the input cpu"),
    ] {
        let sandbox = Profiles::random(7, 12).save();
        sandbox
            .write("smaller.reuse", smaller.read("reuse"))
            .write("out", "earlier decisions");
        sandbox
            .write("larger.pim", larger.read("pim"))
            .write("larger.reuse", larger.read("reuse"));
        let files = sandbox.sh(&format!("{damage}; ls -A; cat out"));
        let error = sandbox.fails(&format!("{SOLVE} -o out"));
        assert!(error.contains(expected), "{damage}: {error}");
        assert_eq!(sandbox.sh("ls -A; cat out"), files);
    }
}

#[test]
fn a_region_missing_from_the_pim_run_is_free_there_only_if_small_or_allowed() {
    for (cpu_ns, option) in [(900, ""), (90_000, "--allow-missing")] {
        let mut profiles = Profiles::random(2, 8);
        profiles.cpu.iter_mut().for_each(|times| times[7] = cpu_ns);
        let sandbox = profiles.save();
        sandbox.sh("sed -i '/^ *8 /d' pim");
        profiles.pim.iter_mut().for_each(|times| times[7] = 0);
        let (table, _) = solve(&sandbox, &format!("{option} 2> warnings"));
        assert!(
            sandbox
                .sh("cat warnings")
                .contains("lacks 1 of the CPU run's regions")
        );
        assert_eq!(table[4]["time_ns"], profiles.least_cost(&DEFAULT_COSTS));
    }
}

#[test]
fn profiles_saved_by_an_editor_read_the_same() {
    let sandbox = Profiles::random(4, 10).save();
    let clean = sandbox.sh(SOLVE);
    sandbox.sh(r"sed -i -e '1s/^/\xef\xbb\xbfMy run\n/; s/  */\t/g; s/$/\r\n/' cpu pim reuse; truncate -s -3 cpu pim reuse");
    assert_eq!(sandbox.sh(SOLVE), clean);
}
