//! `profile` and `solve --binary`, against what the source implies and what real runs do.

use serde_json::Value;

use super::{build, built, id, named, number, sniper_stats, text};
use crate::support::Sandbox;

fn counted(flags: &str) -> Sandbox {
    let sandbox = built(&format!("--pim-marker=count {flags}"));
    sandbox.sh("PIMCC_PROFILE=counts ./shapes");
    sandbox
}

#[test]
fn counts_are_those_that_the_source_implies() {
    let sandbox = counted("");
    // grid runs 30 times, with 0 to 29 rows of 20 columns.
    let blocks = sandbox.rows("profile shapes counts");
    assert_eq!(text(&blocks[0], "function"), "grid(int, int)");
    assert_eq!(number(&blocks[0], "count"), 435 * 20);
    let percent: f64 = blocks.iter().flat_map(|row| row["percent"].as_f64()).sum();
    assert!((percent - 100.0).abs() < 1e-6);

    let loops = sandbox.rows("profile shapes counts --show loops --sort count");
    assert_eq!(loops[1]["line"], 19);
    let loops: Vec<_> = loops
        .iter()
        .map(|row| ["count", "entries"].map(|it| number(row, it)))
        .collect();
    assert_eq!(loops, [[8700, 435], [435, 29], [30, 1]]);

    let twice = sandbox.rows("profile shapes counts counts --show functions");
    assert_eq!(number(named(&twice, "risky"), "count"), 60);
    assert!(
        twice
            .iter()
            .all(|row| !text(row, "function").contains("never_called"))
    );
    assert_eq!(sandbox.rows("profile shapes counts --top 2").len(), 2);
    assert!(
        sandbox
            .sh("pimtool profile shapes counts")
            .contains("Hottest loops")
    );
}

#[test]
fn predicted_markers_are_those_that_each_granularity_executes() {
    let sandbox = counted("");
    let predictions = sandbox.rows("profile shapes counts --show markers");
    assert_eq!(predictions.len(), 3);
    for prediction in &predictions {
        let granularity = text(prediction, "granularity");
        build(
            &sandbox,
            "marked",
            &format!("--pim-granularity={granularity}"),
        );
        let events = sandbox.sh("pimtool trace -o events ./marked >/dev/null; cat events");
        let is_region =
            |line: &&str| matches!(line.split_whitespace().nth(1), Some("1024" | "1025"));
        let around_main = 2;
        let executed = events.lines().filter(is_region).count() - around_main;
        assert_eq!(
            number(prediction, "markers"),
            executed as u64,
            "{granularity}"
        );
    }
    let percents: Vec<_> = predictions
        .iter()
        .flat_map(|row| row["percent"].as_f64())
        .collect();
    assert!(percents.is_sorted_by(|a, b| a > b) && (30.0..50.0).contains(&percents[0]));
}

#[test]
fn profiles_of_other_builds_are_named() {
    let sandbox = counted("");
    sandbox.sh("echo 'int main() {}' | pimcc -xc - -o other");
    assert!(
        sandbox
            .fails("pimtool profile other counts")
            .contains("another binary")
    );
    assert!(
        sandbox
            .fails("pimtool profile shapes shapes")
            .contains("no count profile")
    );
    sandbox.fails("head -c 50 counts >cut; pimtool profile shapes cut");

    build(&sandbox, "part", "--pim-skip='grid*'");
    let output = sandbox.sh("pimtool profile part counts 2>&1");
    assert!(
        output.contains("are not in part") && output.contains("pick"),
        "{output}"
    );

    build(
        &sandbox,
        "coarse",
        "--pim-marker=count --pim-granularity=loop",
    );
    assert!(
        sandbox
            .fails("pimtool profile coarse counts")
            .contains("granularity")
    );
    sandbox.sh("PIMCC_PROFILE=loops ./coarse");
    let predictions = sandbox.rows("profile coarse loops --show markers");
    let from_blocks = sandbox.rows("profile shapes counts --show markers");
    assert_eq!(predictions[0]["markers"], from_blocks[1]["markers"]);
    assert!(predictions[0]["percent"].is_null());
}

#[test]
fn simulated_rows_get_names_even_when_offloaded() {
    let sandbox = built("");
    let blocks = sandbox.rows("blocks shapes");
    let (grid, pick) = (named(&blocks, "grid"), named(&blocks, "pick"));
    let both = [id(pick).0, id(pick).1].map(u64::to_le_bytes).concat();
    let offloaded = (xxhash_rust::xxh3::xxh3_64(&both), 0);
    let times = [
        ((0, 0), 50),
        ((1, 0), 150),
        (id(grid), 300),
        (offloaded, 500),
    ];
    sandbox.write("stats", sniper_stats(times));
    let hot = sandbox.rows("profile shapes stats");
    assert_eq!(
        [id(&hot[0]), id(&hot[1]), id(&hot[2])],
        [id(pick), id(grid), (1, 1)]
    );
    assert_eq!(hot[0]["line"], pick["line"]);
    assert_eq!([&hot[0]["time_ns"], &hot[0]["percent"]], [500.0, 50.0]);
    assert_eq!(hot[3]["function"], "(outside all regions)");
    assert!(
        sandbox
            .fails("pimtool profile shapes stats --show markers")
            .contains("no counts")
    );
}

/// Writes `cpu`, `pim` and `reuse`, in which only grid's inner loop gains, and returns its row.
fn simulate(sandbox: &Sandbox) -> Value {
    let blocks = sandbox.rows("blocks shapes grid");
    let inner = blocks.iter().find(|row| row["loop_depth"] == 2).unwrap();
    let (entry, hot) = (id(&blocks[0]), id(inner));
    sandbox.write("cpu", sniper_stats([(entry, 100), (hot, 900_000)]));
    sandbox.write("pim", sniper_stats([(entry, 70_000), (hot, 100_000)]));
    sandbox.write(
        "reuse",
        "BBLSwitchCount - Thread 0\nfrom = 0 | 1:3\nfrom = 1 | 0:2\n",
    );
    inner.clone()
}

#[test]
fn decisions_are_told_in_source_terms() {
    let sandbox = built("");
    let inner = simulate(&sandbox);
    let solve = "solve -c cpu -p pim -r reuse --binary";
    let functions = sandbox.rows(&format!("{solve} shapes"));
    let [grid] = &functions[..] else {
        panic!("{functions:?}")
    };
    assert_eq!(grid["function"], "grid(int, int)");
    assert_eq!([&grid["regions"], &grid["on_pim"]], [2, 1]);
    assert_eq!(
        [&grid["gain_ns"], &grid["switch_ns"]],
        [800_000.0, 10_000.0]
    );
    let loops = sandbox.rows(&format!("{solve} shapes --show loops"));
    assert!(loops.len() == 2 && loops.iter().any(|row| id(row) == id(&inner)));
    let switches = sandbox.rows(&format!("{solve} shapes --show switches"));
    assert_eq!([&switches[0]["count"], &switches[1]["count"]], [3, 2]);
    assert_eq!(
        switches[0]["to_region"],
        format!("{:016x}:{}", id(&inner).0, id(&inner).1)
    );
    let summary = sandbox.sh(&format!("pimtool {solve} shapes"));
    assert!(
        summary.contains("optimum") && summary.contains("shapes.cc:"),
        "{summary}"
    );

    sandbox.sh("echo 'int main() {}' | pimcc -xc - -o other");
    assert!(
        sandbox
            .fails(&format!("pimtool {solve} other -o out"))
            .contains("another binary")
    );
    assert!(!sandbox.path("out").exists());
    assert!(
        sandbox
            .fails(&format!("pimtool {solve} shapes -o shapes"))
            .contains("overwrite")
    );
}

/// pimcc 0.1.0 built calls.c with `-O2 -gline-tables-only --pim-marker=count`, and that ran once.
#[test]
fn an_object_and_a_profile_of_the_first_release_still_read() {
    let sandbox = Sandbox::new();
    let command = "profile $PROGRAMS/inspect/version1.o $PROGRAMS/inspect/version1.counts";
    let inner = &sandbox.rows(&format!("{command} --show loops"))[0];
    assert_eq!(
        [&inner["count"], &inner["entries"], &inner["line"]],
        [20_000, 20, 11]
    );
    let functions = sandbox.rows(&format!("{command} --show functions --sort callees"));
    assert!(
        functions[0]["function"] == "main" && functions[0]["with_callees"].as_f64() > Some(99.9)
    );
}
