//! The example plugins, in real builds.

use std::collections::{BTreeMap, BTreeSet};

use super::opt::{assert_has, sandbox};

const TRACER: &str = "--pim-load=plugins/libtracer.so";
const HOOK: &str = r#""$ROOT/examples/tracer-plugin/hook.c""#;
const DUPLICATOR: &str = "--pim-load=plugins/libduplicate_blocks.so";

/// Each build's compiler and arguments: C and C++, with and without optimisation.
fn builds() -> impl Iterator<Item = String> {
    let programs = [
        "pimcc nest.c",
        r#"pimcc++ -std=c++20 "$PROGRAMS/passes/awkward.cpp""#,
    ];
    (programs.into_iter())
        .flat_map(|build| ["-O0", "-O2 -g"].map(|level| format!("{build} {level}")))
}

/// The region of each access in a trace.
fn regions(trace: &str) -> BTreeSet<&str> {
    let rows = trace.lines().filter(|row| !row.starts_with("roi"));
    rows.filter_map(|row| row.split(' ').next()).collect()
}

#[test]
fn traced_and_duplicated_programs_behave_as_before_and_keep_their_ids() {
    let sandbox = sandbox();
    sandbox.sh(&format!("clang -c {HOOK}"));
    for build in builds() {
        let expected = sandbox.sh(&format!("{build} -o plain; ./plain"));
        let traced = sandbox.sh(&format!(
            "{build} hook.o {TRACER} --pim-passes=trace; ./a.out 2>trace"
        ));
        assert_eq!(traced, expected, "{build}");
        let doubled = sandbox.sh(&format!(
            "{build} hook.o {TRACER} {DUPLICATOR} --pim-passes=duplicate,trace; ./a.out 2>doubled"
        ));
        assert_eq!(doubled, expected, "{build}");

        // The copies run, and belong to the blocks that they were made from.
        let [trace, doubled] = ["trace", "doubled"].map(|name| sandbox.sh(&format!("cat {name}")));
        assert!(doubled.len() > trace.len(), "{build}");
        assert!(regions(&trace).is_subset(&regions(&doubled)), "{build}");
        let blocks = sandbox.sh("pimtool blocks plain --format=csv");
        for region in regions(&trace) {
            assert_has(&blocks, &format!("\n{},", region.replace(':', ",")));
        }
        assert!(
            trace.starts_with("roi start\n") || build.contains("++"),
            "{trace}"
        );
    }
}

const WORK: &str = r#"
    #include "pimcc.h"
    volatile long cells[16] __attribute__((aligned(64)));
    __attribute__((noinline)) void fill(void) { for (int i = 0; i < 16; ++i) cells[i] = i; }
    __attribute__((noinline)) void peek(void) { (void)cells[1]; }
    __attribute__((noinline)) void straddle(void) { *(volatile int *)((char *)cells + 62) = 1; }
    PIMCC_SKIP void hidden(void) { cells[2] = 2; }
    int main(void) { fill(); hidden(); START; peek(); END; straddle(); }"#;

/// The trace of `WORK` with a hook from the same command line, as runs of equal kinds and sizes.
fn summary(flags: &str) -> String {
    let sandbox = sandbox();
    sandbox.write("work.c", WORK);
    let rows = sandbox.sh(&format!(
        r#"pimcc -I"$ROOT/wrappers" -O1 -w -DSTART= -DEND= {TRACER} {flags} work.c {HOOK}
           ./a.out 2>&1 | awk '{{ print $2, $4 }}' | uniq -c | xargs -n99"#
    ));
    rows.trim().to_owned()
}

#[test]
fn the_tracer_follows_its_options_the_selection_and_the_roi() {
    for (flags, expected) in [
        (
            "--pim-passes=trace",
            "1 start 16 store 8 1 load 8 1 store 4 1 end",
        ),
        (
            "--pim-passes='trace<line=64;no-loads>'",
            "1 start 16 store 8 2 store 2 1 end",
        ),
        (
            "--pim-passes=trace --pim-only=peek --pim-marker=none",
            "1 start 1 load 8 1 end",
        ),
        (
            "--pim-passes=trace --pim-skip=fill --pim-roi=peek",
            "1 start 1 load 8 1 end 1 store 4",
        ),
        (
            "--pim-passes='trace<no-loads>' --pim-skip=fill -flto",
            "1 start 1 store 4 1 end",
        ),
        (
            "--pim-passes=trace '-DSTART=PIMCC_ROI_START()' '-DEND=PIMCC_ROI_END()'",
            "16 store 8 1 start 1 load 8 1 end 1 store 4",
        ),
    ] {
        assert_eq!(summary(flags), expected, "{flags}");
    }
}

#[test]
fn accesses_join_with_the_regions_of_the_ordinary_build() {
    let sandbox = sandbox();
    sandbox.write("work.c", WORK);
    let build = r#"pimcc -I"$ROOT/wrappers" -O1 -DSTART= -DEND= work.c"#;
    let trace = sandbox.sh(&format!(
        "{build} --pim-granularity=loop {TRACER} --pim-passes=trace {HOOK}; ./a.out 2>&1 | grep -v roi"
    ));
    let blocks = sandbox.sh(&format!(
        "{build} --pim-granularity=loop -o plain; pimtool blocks plain --format=csv"
    ));
    let mut by_function = BTreeMap::new();
    for row in trace.lines() {
        let id = format!("{},", row.split(' ').next().unwrap().replace(':', ","));
        let block = blocks.lines().find(|block| block.contains(&id)).unwrap();
        let name = ["fill", "peek", "straddle"]
            .into_iter()
            .find(|&name| block.contains(name));
        *by_function.entry(name.unwrap()).or_insert(0) += 1;
    }
    assert_eq!(
        by_function,
        [("fill", 16), ("peek", 1), ("straddle", 1)].into()
    );
}

#[test]
fn a_hook_in_the_programs_own_file_is_left_out() {
    let sandbox = sandbox();
    let trace = sandbox.sh(&format!(
        "cat {HOOK} nest.c >both.c; pimcc {TRACER} --pim-passes=trace both.c; ./a.out 2>&1"
    ));
    assert_has(&trace, "roi end\n288\n");
}

#[test]
fn no_note_of_the_survey_is_left_in_the_output() {
    sandbox().sh(&format!(
        "pimcc {TRACER} --pim-passes=trace --pim-print-after=all -S -emit-llvm nest.c -o out.ll 2>dump
         pimtool opt --load plugins/libtracer.so -p trace nest.ll -o opt.ll
         grep -q trace_roi opt.ll; grep -q trace_access dump; ! grep '!pimcc' out.ll opt.ll dump"
    ));
}

#[test]
fn a_pass_on_inkwell_erases_calls() {
    let output = sandbox().sh(
        "pimcc -O2 -g --pim-load=plugins/libinkwell_pass.so --pim-passes='drop-calls<of=printf>' nest.c
         ./a.out; echo done",
    );
    assert_eq!(output, "done\n");
}
