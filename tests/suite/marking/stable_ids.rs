//! Source locations in constants do not reach the ids, and files with the former ids still fit.

use std::collections::BTreeSet;

use crate::support::Sandbox;

const CXX: &str = "pimcc++ -O2 -fopenmp";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir sub; cp $PROGRAMS/marking/located.* sub");
    sandbox
}

/// Each block's ids and successors, which show whether equal numbers mean equal blocks.
fn blocks(sandbox: &Sandbox, binary: &str) -> BTreeSet<String> {
    let rows = sandbox.rows(&format!("blocks --wide {binary}"));
    let describe = |row: &serde_json::Value| {
        assert!(row["successors"].is_array(), "{row}");
        let id = row["function_id"].as_str().unwrap();
        format!("{id} {} {}", row["block_id"], row["successors"])
    };
    rows.iter().map(describe).collect()
}

#[test]
fn openmp_and_assert_keep_their_ids_with_debug_information_and_in_any_folder() {
    let sandbox = project();
    sandbox.sh(&format!(
        "(cd sub; {CXX} -c located.cc -o ../plain.o)
         {CXX} -g -c sub/located.cc -o relative.o; {CXX} -g -c $PWD/sub/located.cc -o absolute.o"
    ));
    let plain = blocks(&sandbox, "plain.o");
    assert_eq!(blocks(&sandbox, "relative.o"), plain);
    assert_eq!(blocks(&sandbox, "absolute.o"), plain);

    let ids: BTreeSet<_> = plain.iter().map(|block| &block[..16]).collect();
    let released = sandbox.sh("cat sub/located.ids");
    assert_eq!(ids, released.lines().collect());
}

#[test]
fn a_profile_with_former_ids_gives_the_counts_of_a_new_run() {
    let sandbox = project();
    sandbox.sh(&format!(
        "{CXX} -g --pim-marker=count sub/located.cc; OMP_NUM_THREADS=1 ./a.out
         pimtool profile a.out sub/located.counts --format csv > old 2>&1
         pimtool profile a.out pimcc.counts --format csv | diff old -; grep -q omp_outlined old"
    ));
}

#[test]
fn decisions_with_former_ids_reach_the_same_blocks() {
    let sandbox = project();
    sandbox.sh(&format!(
        "{CXX} -g sub/located.cc -o plain
         {CXX} -g --pim-decisions=sub/located.decisions sub/located.cc -o decided"
    ));
    let of_blocks = |program: &str| {
        let mut events = sandbox.events(&format!("env OMP_NUM_THREADS=1 ./{program}"));
        events.retain(|event| (1024..=1027).contains(&event.command) && event.rbx != 1);
        events
    };
    let (plain, decided) = (of_blocks("plain"), of_blocks("decided"));
    assert!(plain.len() == decided.len() && decided.iter().all(|it| it.command >= 1026));

    // The file put even numbers on PIM. The OpenMP body's return used to be its last block.
    let rows = sandbox.rows("blocks plain");
    let is_body = |row: &&serde_json::Value| row["function"] == "main.omp_outlined";
    let last = rows.iter().filter(is_body).count() as u64 - 1;
    let body = sandbox.ids("plain")["main.omp_outlined"];
    let moved = plain.iter().rfind(|it| it.rbx == body).unwrap().rcx;
    assert_eq!(moved + 1, last);
    for (plain, decided) in plain.iter().zip(&decided) {
        let former = plain.rcx + u64::from(plain.rbx == body && plain.rcx == moved);
        assert_eq!(decided.rcx == 1, former % 2 == 0, "{plain:?}");
    }
}

#[test]
fn a_loop_has_its_own_line() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "static void fill(volatile int *a, int n) {
           for (int i = 0; i < n; i++)
             a[i] = i;
         }
         void inlined(int *a, int n) { fill(a, n); }
         void shared(volatile int *a, int n) {
         #pragma omp parallel for
           for (int i = 0; i < n; i++)
             for (int j = 0; j < n; j++)
               a[i] += j;
         }
         void copy(char *restrict to, char *restrict from, long n) { while (n--) *to++ = *from++; }",
    );
    sandbox.sh("pimcc -O2 -fno-unroll-loops -g -fopenmp --pim-loop-depth=2 -c a.c");
    let rows = sandbox.rows("blocks --wide a.o");
    let loops = rows.iter().filter(|row| row["block_id"] != 0);
    let lines: BTreeSet<_> = loops.map(|row| row["line"].as_u64().unwrap()).collect();
    assert_eq!(lines, [2, 8, 9].into());
    let copy = rows.iter().find(|row| row["function"] == "copy").unwrap();
    assert!(copy.to_string().contains("\"memcpy\""), "{copy}");
}
