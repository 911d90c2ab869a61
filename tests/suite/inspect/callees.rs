//! Totals and time with callees, against callgrind and against the order of a real run's markers.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::Value;

use super::{named, number};
use crate::support::Sandbox;

/// Each function of calls.c, how often it is called, and how many calls of `work` it leads to.
const CALLERS: [(&str, u64, u64); 9] = [
    ("main", 1, 20),
    ("thrice", 2, 6),
    ("recursing", 1, 5),
    ("even", 5, 5),
    ("through_pointer", 1, 7),
    ("pointed_to", 7, 7),
    ("sorting", 1, 1),
    ("compare", 1, 1),
    ("by_tail_call", 1, 1),
];

fn built(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "pimcc -O2 -g {flags} $PROGRAMS/inspect/calls.c -o calls"
    ));
    sandbox
}

#[track_caller]
fn assert_shares(functions: &[Value], context: &str) {
    for (name, calls, works) in CALLERS {
        let row = named(functions, name);
        let error = row["with_callees"].as_f64().unwrap() - 5.0 * works as f64;
        assert!(
            error.abs() < 0.5 && row["calls"] == calls,
            "{context}: {row}"
        );
    }
}

#[test]
fn callers_get_their_share_through_every_kind_of_call() {
    for flags in ["", "-O0", "-no-pie -fno-pic", "-fno-plt -fPIC"] {
        let sandbox = built(&format!("--pim-marker=count {flags}"));
        sandbox.sh("./calls");
        let functions = sandbox.rows("profile calls pimcc.counts --show functions --sort callees");
        assert_eq!(functions[0]["function"], "main");
        assert_shares(&functions, flags);
        let library = sandbox.rows("profile calls pimcc.counts --show calls");
        assert_eq!(
            [&library[0]["callee"], &library[0]["function"]],
            ["qsort", "sorting"]
        );
    }
}

/// Writes Sniper's two files from the markers of a real run. Only `work` takes time.
fn simulate(sandbox: &Sandbox) {
    let work = sandbox.rows("blocks calls work")[0]["function_id"].clone();
    let work = u64::from_str_radix(work.as_str().unwrap(), 16).unwrap();
    sandbox.sh("mkdir run; pimtool trace --switches switches ./calls");
    let listed = String::from_utf8(sandbox.read("switches")).unwrap();
    let mut ranks = BTreeMap::new();
    let mut switches: BTreeMap<usize, String> = BTreeMap::new();
    for row in listed
        .lines()
        .filter(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    {
        let [_, from, to, count] = row.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{row}");
        };
        let [from, to] = [from, to].map(|id| {
            let next = ranks.len();
            *ranks.entry(id).or_insert(next)
        });
        write!(switches.entry(from).or_default(), " {to}:{count}").unwrap();
    }
    let mut stats = "Thread 0\n".to_owned();
    for (id, rank) in ranks {
        let (function, block) = id.split_once(':').unwrap();
        let time = if u64::from_str_radix(function, 16) == Ok(work) {
            1e6
        } else {
            1.0
        };
        let block: u64 = block.parse().unwrap();
        writeln!(stats, "{rank} {time} 9000000 0 {function} {block:016x}").unwrap();
    }
    let switches = switches
        .iter()
        .map(|(from, to)| format!("from = {from} |{to}\n"));
    let reuse = "BBLSwitchCount - Thread 0\n".to_owned() + &String::from_iter(switches);
    (sandbox.write("run/pimprofstats.out", stats)).write("run/pimprofreuse.out", reuse);
}

#[test]
fn a_simulations_switches_tell_the_calls() {
    for granularity in ["block", "loop", "function"] {
        let sandbox = built(&format!("--pim-granularity={granularity}"));
        simulate(&sandbox);
        assert_shares(
            &sandbox.rows("profile calls run --show functions"),
            granularity,
        );

        // Without them, the callers share evenly, and everything still reaches main.
        sandbox.sh("rm run/pimprofreuse.out");
        let functions = sandbox.rows("profile calls run --show functions");
        let main = named(&functions, "main");
        assert!(
            main["with_callees"].as_f64() > Some(99.9) && main["calls"].is_null(),
            "{main}"
        );
    }
}

#[test]
fn totals_are_callgrinds_and_follow_the_region_of_interest() {
    let sandbox = built("--pim-marker=count --pim-roi=through_pointer");
    let truth = sandbox.sh("./calls; clang -O2 $PROGRAMS/inspect/calls.c -o plain
        for f in through_pointer main; do
            valgrind --tool=callgrind --toggle-collect=$f --callgrind-out-file=out ./plain 2>/dev/null
            sed -n 's/^summary: //p' out
        done");
    let totals = sandbox.rows("profile calls pimcc.counts --show totals --mips 0.5");
    assert_eq!(
        [&totals[0]["span"], &totals[1]["span"]],
        ["region of interest", "whole run"]
    );
    for (row, truth) in totals.iter().zip(truth.lines()) {
        let executed = number(row, "executed") as f64;
        let ratio = executed / truth.parse::<f64>().unwrap();
        assert!((0.95..1.05).contains(&ratio), "{row}, not {truth}");
        assert!((row["simulation_s"].as_f64().unwrap() - executed / 5e5).abs() < 1e-5);
    }
    for (option, calls) in [("", 7), ("--whole-run", 20)] {
        let functions = sandbox.rows(&format!(
            "profile calls pimcc.counts --show functions {option}"
        ));
        assert_eq!(number(named(&functions, "work"), "calls"), calls);
    }
}

#[test]
fn executed_instructions_are_callgrinds_whatever_the_shape_of_a_loop() {
    let sandbox = Sandbox::new();
    for flags in [
        "-O2 -DSHAPE=0",
        "-O2 -DSHAPE=1",
        "-O2 -DSHAPE=2",
        "-O0 -DSHAPE=1",
    ] {
        let truth = sandbox.sh(&format!(
            "build() {{ $@ {flags} $PROGRAMS/inspect/lengths.c; }}
             build pimcc --pim-marker=count; ./a.out > output; build clang -o plain
             valgrind -q --tool=callgrind --toggle-collect=main --callgrind-out-file=out ./plain > output
             sed -n 's/^summary: //p' out"
        ));
        let totals = sandbox.rows("profile a.out pimcc.counts --show totals");
        let ratio = number(&totals[0], "executed") as f64 / truth.trim().parse::<f64>().unwrap();
        assert!((0.9..1.1).contains(&ratio), "{flags}: {ratio}");
    }
}

#[test]
fn a_std_thread_belongs_to_the_function_that_starts_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.cc",
        "#include <thread>
         int (*volatile pointer)(int) = [](int x) { return x + 1; };
         [[gnu::noinline]] int cheap() { return pointer(1) + pointer(2); }
         [[gnu::noinline]] void spawn() {
           std::thread([] { for (volatile int i = 0; i < 1000000; i = i + 1) {} }).join();
         }
         int main() { spawn(); return cheap() != 5; }",
    );
    for flags in ["-O2", "-O0", "-O2 -fPIC", "-O2 -fno-pic -no-pie"] {
        sandbox.sh(&format!("pimcc++ {flags} --pim-marker=count a.cc; ./a.out"));
        let functions = sandbox.rows("profile a.out pimcc.counts --show functions");
        let share = |name| named(&functions, name)["with_callees"].as_f64().unwrap();
        assert!(share("spawn") > 99.0 && share("cheap") < 1.0, "{flags}");
    }
}

#[test]
fn a_simulation_that_would_mislead_says_so() {
    let sandbox = built("");
    let blocks = sandbox.rows("blocks calls work");
    let body = blocks.iter().find(|row| row["loop_depth"] == 1).unwrap();
    let (function, block) = (
        body["function_id"].as_str().unwrap(),
        number(body, "block_id"),
    );
    let stats = format!("Thread 0\n0 5000 90000 0 {function} {block:016x}\n");
    sandbox.write("stats", &stats);
    sandbox.write("estimated", format!("# estimated by pimtool\n{stats}"));
    for command in ["profile calls", "diff calls stats"] {
        let said = sandbox.sh(&format!("pimtool {command} stats 2>&1"));
        assert!(
            said.contains("100.0% of the time is in regions too short")
                && said.contains("pimtool choose")
        );
        let said = sandbox.sh(&format!("pimtool {command} estimated 2>/dev/null"));
        assert!(said.contains("an estimate, not a simulation"), "{said}");
    }
    assert!(
        !sandbox
            .sh("pimtool profile calls estimated 2>&1")
            .contains("too short")
    );
}
