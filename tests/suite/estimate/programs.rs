//! Estimates of programs that do more than run a loop.

use super::rows::{BUILD, BUILD_WAYS, Rows};
use crate::simulators::mpi::LOCAL;
use crate::support::Sandbox;

#[test]
fn threads_children_and_libraries_are_all_followed() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "plugin.c",
        "volatile int x; void plugged(void) { for (int i = 0; i < 77; i++) x = i; }",
    );
    sandbox.sh(&format!(
        "{BUILD_WAYS}; {BUILD} -fPIC -shared plugin.c -o plugin.so"
    ));
    for way in ["threads", "openmp", "child", "leaving", "alarms", "plugin"] {
        assert_eq!(sandbox.sh(&format!("./ways {way}")), "done\n");
    }
    let on_both = |way: &str| Rows::of(&sandbox, &format!("./ways {way}"));

    let rows = on_both("threads");
    assert_eq!(rows.each("touch", "stores"), [13_000; 2]);
    assert_eq!(rows.each("touch", "threads")[0], 1);
    // Three rounds of four threads use the same cores again, though a thread may be slow to vanish.
    assert!(
        (4..9).contains(&rows.each("touch", "threads")[1]),
        "{rows:?}"
    );
    let rows = on_both("openmp");
    assert_eq!(rows.each("touch", "stores"), [2_000, 33_000]);
    assert_eq!(rows.each("touch", "threads"), [1, 32]);
    assert_eq!(on_both("child").each("touch", "stores"), [3_000; 2]);
    assert_eq!(on_both("plugin").each("plugged", "stores"), [77; 2]);
    assert_eq!(
        on_both("leaving").each("after_leaving", "stores"),
        [1_000; 2]
    );
    // A signal in the middle of a segment may cost a few of its words.
    let [stores] = Rows::of(&sandbox, "--machine cpu ./ways alarms").get("touch", ["stores"]);
    assert!(stores.abs_diff(301_000) < 3_000, "{stores}");
}

#[test]
fn dealt_work_spreads_over_the_team_on_a_host_with_one_core() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "dealt.c",
        r#"volatile int cells[256][16];
           __attribute__((noinline)) void work(int row) { for (int i = 0; i < 9000; i++) cells[row][0]++; }
           int main(void) {
             for (int round = 0; round < 256; round += ROWS) {
               _Pragma(TEAM) _Pragma(SHARE)
               for (int row = 0; row < ROWS; row++) work(row);
             }
           }"#,
    );
    let time = |team: &str, share: &str, rows: u32| {
        sandbox.sh(&format!(
            "{BUILD} -fopenmp '-DTEAM=\"omp parallel {team}\"' '-DSHARE=\"omp {share}\"' -DROWS={rows} dealt.c"
        ));
        let rows = Rows::parse(
            &sandbox.sh("one=$(taskset -cp $$ | sed -E 's/.*: ([0-9]+).*/\\1/')
             OMP_MAX_ACTIVE_LEVELS=2 taskset -c $one pimtool estimate --machine pim --format json ./a.out"),
        );
        let times = rows.named("work").filter_map(|it| it["time_ns"].as_f64());
        times.sum::<f64>()
    };
    let even = time("", "for schedule(static)", 256);
    for (team, share, rows, cores) in [
        ("", "for schedule(dynamic)", 256, 32.0),
        ("", "for schedule(guided)", 256, 32.0),
        ("master", "taskloop grainsize(1)", 256, 32.0),
        ("num_threads(4)", "for schedule(dynamic)", 256, 4.0),
        ("num_threads(1)", "for schedule(dynamic)", 256, 1.0),
        ("master", "taskloop grainsize(1)", 2, 2.0),
        ("", "single", 8, 1.0),
        ("num_threads(2)", "critical", 256, 0.5),
        (
            "num_threads(3)",
            "parallel for num_threads(4) schedule(dynamic)",
            256,
            4.0,
        ),
    ] {
        // The order in which the host ran the threads still moves a chunk or two.
        let ratio = time(team, share, rows) / (even * 32.0 / cores);
        assert!(
            (0.8..2.0).contains(&ratio),
            "{team} {share} {rows}: {ratio}"
        );
    }
}

#[test]
fn a_wait_for_stores_is_no_gain_while_the_stores_stay() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "fill.c",
        "#include <stdio.h>
         volatile double cells[1 << 20];
         __attribute__((noinline)) double both(void) {
           double sum = 0;
           for (int i = 0; i < 1 << 20; i++) sum += cells[i];
           for (int i = 0; i < 1 << 20; i += 8) cells[i] = sum;
           return sum;
         }
         int main(void) { printf(\"%g\", both()); }",
    );
    sandbox.sh(&format!("{BUILD} fill.c"));
    let rows = Rows::of(&sandbox, "./a.out");
    let main = Vec::from_iter(rows.named("main"));
    assert!(main[0]["time_ns"].as_f64() > Some(1e6), "{rows:?}");
    assert!(main[1]["program_gain"].as_f64() < Some(1.005), "{rows:?}");
}

#[test]
fn a_comparison_that_the_back_end_expands_is_recorded() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "keys.c",
        "#include <string.h>
         char left[1000][32], right[1000][32];
         __attribute__((noinline)) int equal(void) {
           int count = 0;
           for (int i = 0; i < 1000; i++) count += !memcmp(left[i], right[i], 32);
           return count;
         }
         int main(void) { return equal() != 1000; }",
    );
    sandbox.sh(&format!("{BUILD} keys.c"));
    let rows = Rows::of(&sandbox, "--machine cpu ./a.out");
    assert_eq!(rows.get("equal", ["loads", "bytes"]), [4000, 64000]);
}

#[test]
fn other_ways_to_generate_and_link_code_keep_the_counts() {
    let sandbox = Sandbox::new();
    for flags in [
        "-flto=thin",
        "-static -ffunction-sections -Wl,--gc-sections",
        "-fPIC -g",
        "-fPIC -femulated-tls",
        "-fbasic-block-sections=all",
    ] {
        sandbox.sh(&format!(
            "{BUILD} {flags} $PROGRAMS/estimate/workloads.c -o program"
        ));
        let rows = Rows::of(&sandbox, "--machine cpu ./program chase 0x1000 1");
        assert_eq!(rows.get("chase", ["loads", "stores"]), [513, 1], "{flags}");
    }
    sandbox.sh(&format!(
        "{BUILD} -flto -femulated-tls -fPIC -shared $PROGRAMS/estimate/workloads.c"
    ));
}

#[test]
fn a_cargo_project_is_estimated() {
    let sandbox = Sandbox::new();
    sandbox
        .write("Cargo.toml", "[package]\nname = \"sum\"\nedition = \"2024\"\n[workspace]")
        .write(
            "src/main.rs",
            "#[inline(never)] #[unsafe(no_mangle)] fn total(all: &[u64]) -> u64 { all.iter().sum() }
             fn main() { println!(\"{}\", total(std::hint::black_box(&vec![1; 4096]))); }",
        );
    sandbox.sh(
        "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=pimcc \
         RUSTFLAGS='-Clinker-plugin-lto -Clink-arg=--pim-marker=memory -Clink-arg=--pim-granularity=function' \
         cargo build -q --release --target-dir out",
    );
    let rows = Rows::of(&sandbox, "--machine cpu $(find out -name sum -type f)");
    assert_eq!(rows.get("total", ["bytes"]), [8 * 4096]);
}

#[test]
fn mpi_ranks_are_kept_apart() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "ranks.c",
        "#include <mpi.h>
         volatile int x;
         __attribute__((noinline)) void work(int n) { while (n--) x = n; }
         int main(void) {
           int rank;
           MPI_Init(0, 0), MPI_Comm_rank(MPI_COMM_WORLD, &rank), work(100 + rank);
           return MPI_Finalize();
         }",
    );
    sandbox.sh(
        "OMPI_CC=pimcc mpicc -O2 --pim-marker=memory --pim-granularity=function ranks.c -o ranks",
    );
    let rows = Rows::of(
        &sandbox,
        &format!("--machine cpu sh -c '{LOCAL}; mpirun -n 2 ./ranks'"),
    );
    assert_eq!(rows.each("work", "rank"), [0, 1]);
    assert_eq!(rows.each("work", "stores"), [100, 101]);
    sandbox.sh("pimtool profile ranks estimate/cpu/rank1/pimprofstats.out | grep work");
}

#[test]
fn replicas_stay_out_of_the_tables_that_a_program_reads() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int x; int main(void) { return x; }");
    let entries = |compiler: &str| {
        sandbox.sh(&format!(
            "{compiler} -fpatchable-function-entry=2 -S a.c -o - | grep -c __patchable_function_entries"
        ))
    };
    assert_eq!(entries(BUILD), entries("clang"));
}
