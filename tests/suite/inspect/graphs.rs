//! `cfg`, read back by Graphviz.

use std::collections::BTreeSet;

use super::{built, list, number};
use crate::support::Sandbox;

fn edges(sandbox: &Sandbox, options: &str) -> BTreeSet<(String, String)> {
    let script = r#"gvpr 'E { print(tail.name, " ", head.name) }'"#;
    let lines = sandbox.sh(&format!("pimtool cfg shapes {options} | {script}"));
    let pairs = lines.lines().map(|line| line.split_once(' ').unwrap());
    pairs.map(|(from, to)| (from.into(), to.into())).collect()
}

/// Whether a path leads from the entry to `to` without passing `avoided`.
fn is_reached(flow: &BTreeSet<(String, String)>, to: &str, avoided: &str) -> bool {
    let mut reached = BTreeSet::from(["b0"]);
    for _ in flow {
        for (from, to) in flow {
            if reached.contains(from.as_str()) && from != avoided {
                reached.insert(to);
            }
        }
    }
    reached.contains(to)
}

#[test]
fn graphs_have_the_edges_loops_and_dominators_of_the_function() {
    let sandbox = built("-O0");
    let blocks = sandbox.rows("blocks shapes grid");
    let successors = blocks.iter().flat_map(|row| {
        (list(row, "successors").iter())
            .map(|to| (format!("b{}", row["block_id"]), format!("b{to}")))
    });
    let flow = edges(&sandbox, "grid --asm");
    assert_eq!(flow, successors.collect());

    let script = r#"BEG_G { graph_t outer = fstsubg($G); print(nNodes(outer), " ", nNodes(fstsubg(outer))) }"#;
    let boxed = sandbox.sh(&format!("pimtool cfg shapes grid | gvpr '{script}'"));
    let deep = |depth| {
        blocks
            .iter()
            .filter(|row| number(row, "loop_depth") >= depth)
            .count()
    };
    assert_eq!(boxed.trim(), format!("{} {}", deep(1), deep(2)));

    let tree = edges(&sandbox, "grid --graph dominators");
    assert_eq!(tree.len(), blocks.len() - 1);
    assert!(
        tree.iter()
            .all(|(parent, child)| !is_reached(&flow, child, parent))
    );
    assert_eq!(
        edges(&sandbox, "grid --graph post-dominators").len(),
        tree.len()
    );
}

#[test]
fn call_graphs_follow_calls_and_names_stay_text() {
    let sandbox = built("");
    let picture =
        sandbox.sh("pimtool cfg shapes --graph calls --full-names -o calls.svg; cat calls.svg");
    for name in [
        "operator&lt;(Key const&amp;",
        r"=1+1 &lt;b&gt;\N&amp;lt;",
        "never_called",
        "printf",
    ] {
        assert!(picture.contains(name), "{name} in {picture}");
    }
    let part = sandbox.sh("pimtool cfg shapes guarded --graph calls --format svg");
    assert!(part.contains(">risky<") && part.contains("__cxa_throw") && !part.contains("grid"));

    assert!(
        sandbox
            .fails("pimtool cfg shapes")
            .contains("name a function")
    );
    assert!(
        sandbox
            .fails("pimtool cfg shapes grid -o shapes")
            .contains("overwrite")
    );
    let error = sandbox.fails("tool=$(which pimtool); PATH= $tool cfg shapes grid -o a.svg");
    assert!(error.contains("install graphviz") && !sandbox.path("a.svg").exists());
}
