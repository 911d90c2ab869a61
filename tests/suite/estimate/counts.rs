//! The numbers of an estimate, against known answers and against valgrind.

use super::rows::{BUILD, Rows};
use crate::support::Sandbox;

const MISSES: [&str; 3] = ["l1_misses", "l2_misses", "l3_misses"];
const MOVED: [&str; 4] = ["loads", "stores", "bytes", "footprint_bytes"];

#[test]
fn patterns_have_their_known_counts_and_limits() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD} $PROGRAMS/estimate/patterns.c -o patterns && ./patterns"
    ));
    let rows = Rows::of(&sandbox, "--machine cpu ./patterns");
    let lines = 1 << 16;
    assert_eq!(
        rows.get("write_once", MOVED),
        [0, lines, 8 * lines, 64 * lines]
    );
    assert_eq!(
        rows.get("write_once", ["dram_reads", "dram_writes"]),
        [lines, lines / 2]
    );
    assert_eq!(rows.get("scan", MISSES), [lines / 8; 3]);
    assert_eq!(rows.get("sweep_ten_times", MISSES), [20480, 2048, 2048]);
    assert_eq!(
        rows.get("conflict", ["loads", "l1_misses", "l3_misses"]),
        [900, 900, 0]
    );
    assert_eq!(rows.get("update", MOVED), [1000, 1000, 16000, 64000]);
    assert_eq!(
        rows.get("copy", ["bytes", "footprint_bytes"]),
        [2 * 64001, 2 * 1001 * 64]
    );
    assert_eq!(
        rows.get("clear", ["loads", "bytes", "footprint_bytes"]),
        [0, 64001, 1001 * 64]
    );
    assert_eq!(rows.get("straddle", ["loads", "l3_misses"]), [1, 2]);

    let limit = |function| rows.named(function).next().unwrap()["limit"].clone();
    assert_eq!(
        ["write_once", "compute"].map(limit),
        ["bandwidth", "compute"]
    );
    // A division takes 17 cycles and an addition 3, at 3 GHz.
    let [time, arithmetic] = rows.get("compute", ["time_ns", "arithmetic"]);
    assert!(
        time.abs_diff(100_000 * 20 / 3) < 20_000 && arithmetic >= 200_000,
        "{time}"
    );
    // Independent misses overlap until DRAM's bandwidth stops them. Dependent ones do not.
    let per_miss = |function| {
        let [time, accesses] = rows.get(function, ["time_ns", "dram_accesses"]);
        time as f64 / accesses as f64
    };
    assert!(
        (8.4..10.0).contains(&per_miss("scan")),
        "{}",
        per_miss("scan")
    );
    assert!(per_miss("chase") > 40.0, "{}", per_miss("chase"));
}

#[test]
fn only_the_lanes_that_are_on_count() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD} -O0 -w $PROGRAMS/estimate/lanes.ll -o lanes"
    ));
    let rows = Rows::of(&sandbox, "--machine cpu ./lanes");
    assert_eq!(rows.get("gather", MOVED), [3, 0, 24, 3 * 64]);
    assert_eq!(
        rows.get("masked_store", ["stores", "footprint_bytes"]),
        [1, 64]
    );
}

/// Cachegrind runs clang's own build, so this also shows whose instructions are counted.
#[test]
fn instructions_and_misses_agree_with_cachegrind() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD} $PROGRAMS/estimate/workloads.c -o marked
         clang -O2 $PROGRAMS/estimate/workloads.c -o plain
         pimtool machine pim | sed 's/^cores = 32/cores = 1/' > two-levels.toml"
    ));
    for (kernel, size) in [
        ("gather", "0x10000 2"),
        ("multiply", "0x4000 1"),
        ("sort", "0x4000 1"),
    ] {
        let report = sandbox.sh(&format!(
            "valgrind -q --tool=cachegrind --cache-sim=yes --I1=32768,8,64 --D1=32768,8,64 --LL=65536,8,64 \
             --cachegrind-out-file=report ./plain {kernel} {size} > /dev/null
             grep -x -A1 fn={kernel} report | tail -1"
        ));
        let counts: Vec<u64> = report
            .split_whitespace()
            .map(|it| it.parse().unwrap())
            .collect();
        let [
            _,
            instructions,
            _,
            _,
            _,
            d1_reads,
            last_reads,
            _,
            d1_writes,
            last_writes,
        ] = counts[..]
        else {
            panic!("{report}");
        };
        let rows = Rows::of(
            &sandbox,
            &format!("--machine two-levels.toml ./marked {kernel} {size}"),
        );
        let ours = rows.get(kernel, ["instructions", "l1_misses", "l2_misses"]);
        let theirs = [instructions, d1_reads + d1_writes, last_reads + last_writes];
        // Cachegrind's last level is not inclusive, and holds code too.
        for ((own, real), percent) in ours.into_iter().zip(theirs).zip([2, 5, 15]) {
            assert!(
                100 * own.abs_diff(real) <= percent * real,
                "{kernel}: {ours:?} against {theirs:?}"
            );
        }
    }
}

#[test]
fn code_before_the_region_of_interest_warms_the_caches_and_is_not_counted() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD} --pim-roi=update $PROGRAMS/estimate/patterns.c -o patterns"
    ));
    let rows = Rows::of(&sandbox, "--machine cpu ./patterns");
    assert_eq!(
        rows.get("update", ["stores", "l3_misses", "footprint_bytes"]),
        [1000, 0, 64000]
    );
    let stores = rows.0.iter().map(|row| row["stores"].as_u64().unwrap());
    assert_eq!(stores.sum::<u64>(), 1000);
}

#[test]
fn totals_are_the_same_at_every_granularity_and_ids_are_those_of_other_builds() {
    let sandbox = Sandbox::new();
    let builds = [
        "--pim-granularity=block",
        "--pim-granularity=loop",
        "--pim-granularity=loop --pim-only=main",
    ];
    let totals = builds.map(|flags| {
        let ids = ["pimprof", "memory"].map(|marker| {
            sandbox.sh(&format!(
                "pimcc -O2 {flags} --pim-marker={marker} $PROGRAMS/estimate/workloads.c -o program
                 pimtool blocks --format csv program | cut -d, -f1,2 | sort"
            ))
        });
        assert_eq!(ids[0], ids[1]);
        let rows = Rows::of(&sandbox, "--machine cpu ./program sort 256 1");
        ["loads", "stores", "arithmetic", "dram_accesses"].map(|column| {
            rows.0
                .iter()
                .map(|row| row[column].as_u64().unwrap())
                .sum::<u64>()
        })
    });
    assert!(
        totals[0][0] > 1000 && totals.iter().all(|it| *it == totals[0]),
        "{totals:?}"
    );
}
