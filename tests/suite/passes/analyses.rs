//! Loops, dominators and regions, against LLVM's own.

use std::collections::BTreeSet;
use std::fmt::Write;

use pimcc::prelude::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::Sandbox;

/// Each printed tree as the set of its `(parent, child)` pairs, since siblings may be in any order.
fn trees(printed: &str) -> Vec<BTreeSet<(String, String)>> {
    let mut trees = Vec::new();
    let mut path = Vec::<(usize, String)>::new();
    for line in printed.lines() {
        if line.contains("Tree for function: ") {
            trees.push(BTreeSet::from([(String::new(), line.to_owned())]));
            path.clear();
        } else if let Some((level, node)) = line
            .trim()
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
        {
            let level = level.parse().unwrap();
            let node = node.split(" {").next().unwrap().trim().replace('%', "");
            path.retain(|(above, _)| *above < level);
            let parent = path.last().map_or("top", |(_, parent)| parent).to_owned();
            trees.last_mut().unwrap().insert((parent, node.clone()));
            path.push((level, node));
        }
    }
    trees
}

/// Compares every analysis of `file`, and gives the number of loops.
#[track_caller]
fn compare_with_opt(sandbox: &Sandbox, file: &str) -> usize {
    let both = |name: &str| {
        let ours = sandbox.sh(&format!("pimtool opt --passes=print-{name} {file}"));
        (
            ours,
            sandbox.sh(&format!(
                "opt -disable-output -passes='print<{name}>' {file} 2>&1"
            )),
        )
    };
    for name in ["domtree", "postdomtree", "regions"] {
        let (ours, theirs) = both(name);
        let (ours, theirs) = (trees(&ours), trees(&theirs));
        assert!(!ours.is_empty() && ours.len() == theirs.len(), "{name}");
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_eq!(ours, theirs, "{name} of {file}");
        }
    }
    let (ours, theirs) = both("loops");
    let lines = |text: &str| {
        Vec::from_iter(
            text.lines()
                .filter(|line| !line.is_empty())
                .map(str::to_owned),
        )
    };
    for (ours, theirs) in lines(&ours).iter().zip(lines(&theirs)) {
        assert_eq!(
            *ours,
            theirs.replace("Parallel Loop", "Loop"),
            "loops of {file}"
        );
    }
    assert_eq!(lines(&ours).len(), lines(&theirs).len());
    ours.matches("Loop at depth").count()
}

/// A function whose block `bN` has the successors `edges[N]`, none of which may be 0.
fn function_text(name: &str, edges: &[Vec<usize>]) -> String {
    let mut text = format!("define void @{name}(i32 %x) {{\n");
    for (block, targets) in edges.iter().enumerate() {
        let Some((default, cases)) = targets.split_first() else {
            writeln!(text, "b{block}: ret void").unwrap();
            continue;
        };
        let cases = cases
            .iter()
            .enumerate()
            .map(|(case, to)| format!("i32 {case}, label %b{to} "));
        writeln!(
            text,
            "b{block}: switch i32 %x, label %b{default} [{}]",
            String::from_iter(cases)
        )
        .unwrap();
    }
    text + "}\n"
}

/// Seeded graphs with irreducible and endless loops, unreachable blocks and parallel edges. Half
/// of them have mostly short edges, which nest as code does.
fn random_graphs(count: usize) -> Vec<Vec<Vec<usize>>> {
    let graph = (2..40usize, 0..2usize, any::<bool>()).prop_flat_map(|(len, fewest, local)| {
        let step = prop_oneof![6 => 1..4usize, 2 => (0..4usize).prop_map(move |back| 4 * len - back), 1 => 0..len];
        let step = if local { step.boxed() } else { (0..len).boxed() };
        let node = prop_oneof![8 => vec(step.clone(), 1..3), 1 => vec(step, fewest..5)];
        vec(node, len).prop_map(move |steps| {
            let targets = |(from, steps): (usize, Vec<usize>)| Vec::from_iter(steps.iter().map(|step| ((from + step) % len).max(1)));
            steps.into_iter().enumerate().map(targets).collect()
        })
    });
    let mut runner = TestRunner::deterministic();
    (0..count)
        .map(|_| graph.new_tree(&mut runner).unwrap().current())
        .collect()
}

#[test]
fn random_graphs_agree_with_opt() {
    let graphs = random_graphs(1500).into_iter().enumerate();
    let sandbox = Sandbox::new();
    sandbox.write(
        "random.ll",
        String::from_iter(graphs.map(|(index, edges)| function_text(&format!("f{index}"), &edges))),
    );
    assert!(compare_with_opt(&sandbox, "random.ll") > 1000);
}

#[test]
fn optimised_c_and_cxx_agree_with_opt() {
    let sandbox = Sandbox::new();
    sandbox.sh(r#"sources=$("$ROOT/scripts/fetch-sources")
        clang -O2 -emit-llvm -c "$sources"/lua/{lvm,lstrlib}.c
        clang++ -O2 -emit-llvm -c -I"$sources"/googletest{,/include} "$sources"/googletest/src/gtest-filepath.cc
        clang++ -O2 -emit-llvm -c -std=c++20 -fno-discard-value-names "$PROGRAMS/passes/awkward.cpp""#);
    for file in ["lvm.bc", "lstrlib.bc", "gtest-filepath.bc", "awkward.bc"] {
        assert!(compare_with_opt(&sandbox, file) > 0, "{file}");
    }
}

#[test]
fn every_region_has_one_way_in_and_one_way_out() {
    for edges in random_graphs(300) {
        let module = Module::parse(function_text("f", &edges).as_bytes(), "f.ll").unwrap();
        let (cx, function) = (Context::new(&module), module.function("f").unwrap());
        let reachable = cx.cfg(function).reverse_postorder();
        for region in cx.regions(function).postorder() {
            let blocks = region.blocks();
            for &from in &reachable {
                assert_eq!(region.contains(from), blocks.contains(&from));
                for to in from.successors() {
                    match (region.contains(from), region.contains(to)) {
                        (false, true) => assert_eq!(to, region.entry()),
                        (true, false) => assert_eq!(Some(to), region.exit()),
                        _ => {}
                    }
                }
            }
        }
    }
}

#[test]
fn a_loop_nest_is_described_in_full() -> Result<()> {
    let edges = [
        vec![1],
        vec![2, 6],
        vec![3],
        vec![2, 4, 7],
        vec![1, 5],
        vec![1],
        vec![],
        vec![],
    ];
    let module = Module::parse(function_text("f", &edges).as_bytes(), "f.ll")?;
    let (cx, function) = (Context::new(&module), module.function("f").unwrap());
    let b = Vec::from_iter(function.blocks());
    let loops = cx.loops(function);
    let [outer, inner] = &Vec::from_iter(loops.preorder())[..] else {
        panic!("not two loops")
    };

    assert_eq!(
        (outer.header(), outer.depth(), outer.preheader()),
        (b[1], 1, Some(b[0]))
    );
    assert_eq!(outer.latches(), [b[4], b[5]]);
    assert_eq!(outer.exiting_blocks(), [b[1], b[3]]);
    assert_eq!(outer.exit_blocks(), [b[6], b[7]]);
    assert_eq!(
        (outer.children(), outer.parent()),
        (vec![inner.clone()], None)
    );
    assert_eq!(
        (inner.blocks(), inner.preheader()),
        (vec![b[2], b[3]], None)
    );
    assert_eq!(inner.parent().as_ref(), Some(outer));
    assert_eq!((loops.depth_of(b[3]), loops.loop_of(b[6])), (2, None));

    let (dominators, post) = (cx.dominators(function), cx.post_dominators(function));
    assert_eq!(
        (dominators.root(), post.roots()),
        (Some(b[0]), vec![b[6], b[7]])
    );
    assert_eq!(dominators.descendants(b[4]), [b[4], b[5]]);
    assert_eq!(dominators.nearest_common_dominator(b[5], b[6]), Some(b[1]));
    assert_eq!(cx.cfg(function).predecessors(b[1]), [b[0], b[4], b[5]]);

    let (first, last) = (
        Builder::at_start(b[2]).alloca(module.int_type(8))?,
        b[2].terminator().unwrap(),
    );
    let later = b[3].terminator().unwrap();
    assert!(
        dominators.instruction_dominates(first, last)
            && dominators.instruction_dominates(last, later)
    );
    assert!(
        !dominators.instruction_dominates(last, first)
            && !dominators.instruction_dominates(last, last)
    );
    assert!(post.instruction_dominates(last, first) && post.instruction_dominates(later, first));
    Ok(())
}

/// Each shape is the worst case of some algorithm. A quadratic one would not finish.
#[test]
fn a_hundred_thousand_blocks_need_no_deep_stack() {
    const LEN: usize = 100_000;
    type Shape = fn(usize) -> Vec<usize>;
    let shapes: [(Shape, usize); 4] = [
        // Loops in a row; one nest; a ladder of early exits; an endless loop off each block.
        (
            |at| if at == 0 { vec![1] } else { vec![at, at + 1] },
            LEN - 1,
        ),
        (
            |at| {
                if at < LEN / 2 {
                    vec![at + 1]
                } else {
                    vec![LEN - at, at + 1]
                }
            },
            LEN / 2,
        ),
        (|at| vec![at + 1, LEN], 0),
        (
            |at| {
                if at % 2 == 0 {
                    vec![at + 1, (at + 2).min(LEN - 1)]
                } else {
                    vec![at]
                }
            },
            LEN / 2,
        ),
    ];
    for (shape, loop_count) in shapes {
        let text = function_text("f", &Vec::from_iter((0..LEN).map(shape).chain([vec![]])));
        let work = move || {
            let module = Module::parse(text.as_bytes(), "f.ll").unwrap();
            let (cx, function) = (Context::new(&module), module.function("f").unwrap());
            assert_eq!(cx.loops(function).postorder().count(), loop_count);
            let post_dominators = cx.post_dominators(function);
            assert!(
                function
                    .blocks()
                    .all(|block| post_dominators.contains(block))
            );
            assert!(cx.regions(function).postorder().count() > 0);
        };
        std::thread::Builder::new()
            .stack_size(256 << 10)
            .spawn(work)
            .unwrap()
            .join()
            .unwrap();
    }
}
