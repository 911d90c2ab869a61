//! `pimtool choose` picks regions that can be timed, and `--pim-regions` marks just those.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::Sandbox;

const CC: &str = "pimcc -O2 -g -pthread";

/// Counts a run of kernels.c, and chooses its regions into the file `regions`.
fn counted() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp $PROGRAMS/marking/kernels.c .; {CC} --pim-marker=count kernels.c -o counting; ./counting
         pimtool choose counting pimcc.counts -o regions"
    ));
    sandbox
}

/// The entries of each region, by its function and its kind, and for a loop its line.
fn choose(sandbox: &Sandbox, options: &str) -> BTreeMap<String, u64> {
    let rows = sandbox.rows(&format!(
        "choose counting pimcc.counts -o regions {options}"
    ));
    let entry = |row: &serde_json::Value| {
        let name = row["function"].as_str().unwrap();
        let name = match row["region"].as_str().unwrap() {
            "loop" => format!("{name}:{}", row["line"]),
            kind => format!("{kind} {name}"),
        };
        (name, row["entries"].as_u64().unwrap())
    };
    rows.iter().map(entry).collect()
}

/// What the threads of kernels.c run, without the loader and the C library's start.
fn instructions(sandbox: &Sandbox, program: &str) -> f64 {
    let count = sandbox.sh(&format!(
        "valgrind --tool=callgrind --toggle-collect=main --toggle-collect=worker \
         --callgrind-out-file=/dev/null {program} 2>&1 | sed -n 's/.*refs: *//p' | tr -d ,"
    ));
    count.trim().parse().unwrap()
}

/// The predicted instructions, and their percentage.
fn prediction(sandbox: &Sandbox) -> (f64, f64) {
    let line = sandbox.sh("grep 'Predicted overhead' regions");
    let mut numbers = line.split([' ', '%']).filter_map(|word| word.parse().ok());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

#[test]
fn long_regions_are_chosen_at_any_depth_within_the_limits() {
    let sandbox = counted();
    let expected = [
        ("function main", 1),
        ("function narrow", 1),
        ("function row", 500),
        ("function unused", 0),
        ("function wide", 1),
        ("main:60", 1),
        ("narrow:26", 1),
        ("row:34", 500),
        ("thread worker", 1),
        ("wide:17", 1),
        ("wide:19", 61),
    ];
    let expected = BTreeMap::from(expected.map(|(name, entries)| (name.to_owned(), entries)));
    assert_eq!(choose(&sandbox, ""), expected);

    // The loop holds all the work of its function, which therefore goes first.
    let tight = choose(&sandbox, "--budget 0.6");
    assert!(
        tight.contains_key("row:34") && !tight.contains_key("function row"),
        "{tight:?}"
    );
    assert!(prediction(&sandbox).1 <= 0.6);
    let tighter = choose(&sandbox, "--budget 0.1%");
    assert!(
        tighter.contains_key("wide:19") && !tighter.contains_key("row:34"),
        "{tighter:?}"
    );
    let longer = choose(&sandbox, "--min-length 100000");
    assert!(
        longer.contains_key("wide:17") && !longer.contains_key("wide:19"),
        "{longer:?}"
    );
    assert!(choose(&sandbox, "--min-length 10 --budget 100").contains_key("narrow:28"));
}

#[test]
fn a_large_functions_loop_is_a_region_only_if_it_sets_work_apart() {
    let sandbox = Sandbox::new();
    let cases = (0..600).map(|case| format!("case {case}: x += {case}; x ^= n; break;\n"));
    sandbox.write(
        "a.c",
        format!(
            "volatile int x;
             int main(int n, char **v) {{
               for (int i = 0; i < 9000 * (n - 1); i++) x = i;
               for (int i = 0; i < 9000; i++) switch (i % 601) {{ {} }}
             }}",
            String::from_iter(cases)
        ),
    );
    sandbox.sh("pimcc -g --pim-marker=count a.c -o counting; ./counting");
    assert!(!choose(&sandbox, "").contains_key("main:4"));
    sandbox.sh("rm pimcc.counts; ./counting both");
    let both = choose(&sandbox, "");
    assert!(both["main:3"] == 1 && both["main:4"] == 1, "{both:?}");
}

#[test]
fn a_loop_is_entered_again_by_each_exception_that_it_catches() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.cc",
        "volatile int sink;
         [[gnu::noinline]] void work(int i) { sink = i; if (i % 100 == 0) throw i; }
         int main() { for (int i = 0; i < 1000; i++) try { work(i); } catch (int) { sink = 0; } }",
    );
    sandbox.sh("pimcc++ -O2 -g --pim-marker=count a.cc -o counting; ./counting");
    let entries = choose(&sandbox, "--min-length 100 --budget 1000");
    sandbox.sh("pimcc++ -O2 --pim-regions=regions a.cc");
    let events = sandbox.events("./a.out");
    let starts = events.iter().filter(|it| it.command == 1024 && it.rbx != 1);
    assert_eq!(entries["main:3"], 11);
    assert_eq!(starts.count() as u64, entries.values().sum::<u64>());
}

#[test]
fn the_choice_is_for_the_region_of_interest() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{CC} --pim-marker=count --pim-roi=wide $PROGRAMS/marking/kernels.c -o counting; ./counting"
    ));
    let (roi, whole_run) = (choose(&sandbox, ""), choose(&sandbox, "--whole-run"));
    assert!(
        roi["wide:19"] == 61 && !roi.keys().any(|it| it.contains("row")),
        "{roi:?}"
    );
    assert_eq!(whole_run["row:34"], 500);
}

#[test]
fn the_prediction_is_within_a_tenth_of_callgrinds_count() {
    let sandbox = counted();
    sandbox.sh(&format!(
        "{CC} --pim-regions=regions kernels.c -o marked; clang -O2 -pthread kernels.c -o normal"
    ));
    let normal = instructions(&sandbox, "./normal");
    let added = instructions(&sandbox, "./marked") - normal;
    let (predicted, percent) = prediction(&sandbox);
    assert!(
        (predicted / added - 1.0).abs() < 0.1,
        "{predicted} for {added}"
    );
    let real = 100.0 * added / normal;
    assert!(
        real <= 1.0 && (percent / real - 1.0).abs() < 0.1,
        "{percent}% for {real}%"
    );
}

#[test]
fn the_prediction_for_unwinding_follows_its_depth() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.cc",
        "#include <setjmp.h>
         jmp_buf back;
         volatile int depth = 12, sink;
         [[gnu::noinline]] void deep(int left) { if (!left) LEAVE; deep(left - 1); sink = 0; }
         [[gnu::noinline]] void once() { try { if (!ARRIVE) deep(depth); } catch (int) {} }
         int main() { for (int i = 0; i < 500; i++) once(); }",
    );
    for (leave, arrive) in [("throw 1", "0"), ("longjmp(back, 1)", "_setjmp(back)")] {
        sandbox.sh(&format!(
            "build() {{ $@ -O2 '-DLEAVE={leave}' '-DARRIVE={arrive}' a.cc; }}
             build pimcc++ --pim-marker=count; ./a.out
             pimtool choose a.out pimcc.counts -o regions
             build pimcc++ --pim-regions=regions -o marked; build clang++ -o normal"
        ));
        let added = instructions(&sandbox, "./marked") - instructions(&sandbox, "./normal");
        let predicted = prediction(&sandbox).0;
        assert!(
            (predicted / added - 1.0).abs() < 0.1,
            "{leave}: {predicted} for {added}"
        );
    }
}

#[test]
fn just_those_regions_are_marked_in_any_kind() {
    let sandbox = counted();
    let entries: u64 = choose(&sandbox, "").values().sum();
    let build = format!("{CC} --pim-regions=regions kernels.c");
    let output = sandbox.sh(&format!("{build} -MD; grep -qw regions *.d; ./a.out"));
    assert_eq!(output, sandbox.sh("./counting"));
    let events = sandbox.events("./a.out");
    let starts = events.iter().filter(|it| it.command == 1024 && it.rbx != 1);
    assert_eq!(starts.count() as u64, entries);
    let other_input = sandbox.events("./a.out more");
    assert!(
        sandbox
            .functions_in("a.out", &other_input)
            .contains(&"unused".to_owned())
    );
    // The thread's tail call has become a call, inside its region.
    sandbox.sh("objdump -d --disassemble=worker a.out | grep -q 'call.*<report>'");

    sandbox.sh(&format!("{build} --pim-marker=pimprof-classic"));
    assert_eq!(sandbox.events("./a.out"), events);
    sandbox.sh(&format!("{build} --pim-marker=count; ./a.out"));
    let counts = sandbox.rows("profile a.out pimcc.counts");
    assert_eq!(
        counts
            .iter()
            .map(|it| it["count"].as_u64().unwrap())
            .sum::<u64>(),
        entries
    );
}

#[test]
fn decisions_of_such_a_build_apply_to_it_alone() {
    let sandbox = counted();
    let build = format!("{CC} --pim-regions=regions kernels.c");
    sandbox.sh(&build);
    let (wide, plain) = (sandbox.ids("a.out")["wide"], sandbox.events("./a.out"));
    sandbox.write(
        "decisions",
        format!("Decision Hash(hi) Hash(lo)\nP {wide:#x} 0\n"),
    );
    sandbox.sh(&format!("{build} --pim-decisions=decisions"));
    let decided = sandbox.events("./a.out");
    let changed = plain.iter().zip(&decided).filter(|(old, new)| old != new);
    let changed: Vec<_> = changed
        .map(|(old, new)| (old.rbx, new.command, new.rcx))
        .collect();
    assert_eq!(changed, [(wide, 1026, 1), (wide, 1027, 1)]);
    let message = sandbox.fails(&format!("{CC} --pim-decisions=decisions kernels.c"));
    assert!(message.contains("granularity: wide"), "{message}");
}

#[test]
fn a_link_of_part_of_the_program_need_not_fit() {
    let sandbox = counted();
    sandbox.write("extra.c", "void extra(void) {}");
    for option in ["-r", "-nostdlib -no-pie -Wl,--relocatable"] {
        sandbox.sh(&format!(
            "{CC} --pim-regions=regions {option} extra.c -o part.o; nm part.o | grep -q extra"
        ));
    }
}

#[test]
fn functions_with_no_region_have_clangs_code() {
    counted().sh(
        "code() { objdump -d --no-show-raw-insn --no-addresses --disassemble=traverseephemeron $1 |
                    grep -vE 'format|nop|call|%rip|%ax,%ax'; }
         source=$($ROOT/scripts/fetch-sources)/lua/lgc.c
         clang -O2 -c $source; code lgc.o > plain; grep -q jmp plain
         for when in never always; do
           pimcc -O2 --pim-regions=regions --pim-split=$when -c $source; code lgc.o | diff plain -
         done",
    );
}

/// Builds with `cc`, which counts, and writes a file that makes a region of `function` alone.
fn choose_function(sandbox: &Sandbox, cc: &str, function: &str) {
    sandbox.sh(&format!("{cc} --pim-marker=count -o counting"));
    let id = sandbox.ids("counting")[function];
    let rows = format!("Region Hash(hi) Hash(lo)\nfunction {id:#x} 0\n");
    sandbox.write("regions", rows);
}

#[test]
fn a_function_region_adds_only_its_markers_to_clangs_code() {
    let sandbox = Sandbox::new();
    let arguments = "-O2 -c $($ROOT/scripts/fetch-sources)/lua/lvm.c";
    choose_function(&sandbox, &format!("pimcc {arguments}"), "luaV_execute");
    let count = |cc: &str| -> usize {
        let count = sandbox.sh(&format!(
            "{cc} {arguments}; llvm-objdump --disassemble-symbols=luaV_execute lvm.o |
             grep -E '^ +[0-9a-f]+:' | grep -cv nop"
        ));
        count.trim().parse().unwrap()
    };
    assert_eq!(count("pimcc --pim-regions=regions"), count("clang") + 20);
}

#[test]
fn a_jump_from_any_instruction_of_a_function_without_notes_keeps_the_balance() {
    let sandbox = Sandbox::new();
    for (flags, has_plain_epilogue) in [
        ("-O2", true),
        ("-Os -DRETURNS_CONSTANT -fno-omit-frame-pointer", true),
        ("-O2 -fstack-protector-strong", false),
        ("-O2 -fzero-call-used-regs=all", false),
        ("-O2 -fsanitize=safe-stack", false),
        ("-O2 -mlvi-cfi", false),
        ("-O0", false),
    ] {
        let cc = format!("pimcc {flags} $PROGRAMS/balance/every_step.c");
        choose_function(&sandbox, &cc, "interrupted");
        let notes = sandbox.sh(&format!(
            "{cc} --pim-regions=regions -S -o - | sed -n '/^interrupted:/,/endproc/p' | grep -c cfi_escape"
        ));
        assert_eq!(
            notes.trim().parse::<u32>().unwrap() < 20,
            has_plain_epilogue,
            "{flags}"
        );
        if has_plain_epilogue {
            sandbox.sh(&format!("{cc} --pim-regions=regions; ./a.out"));
        }
    }
}

#[test]
fn a_file_that_does_not_fit_fails_the_link() {
    let sandbox = counted();
    sandbox.write("extra.c", "void extra(void) {}");
    for (script, expected) in [
        (
            "sed s/3000/3001/ kernels.c > e; mkdir -p d; mv e d/kernels.c; $cc d/kernels.c",
            "counting run: narrow",
        ),
        (
            "pimcc -c extra.c; $cc kernels.c extra.o",
            "rebuild them: extra",
        ),
        (
            "$cc -c kernels.c; sed -i '/^loop.* row$/d' regions; pimcc kernels.o",
            "rebuild them: row",
        ),
        (
            "sed -i -E '/^loop.* narrow$/s/[0-9]+  #/77 #/' regions; $cc kernels.c",
            "loop 77 of narrow",
        ),
        (
            "$cc --pim-granularity=loop kernels.c",
            "leave out --pim-granularity",
        ),
        (
            "pimtool choose counting pimcc.counts -o pimcc.counts",
            "pimcc.counts",
        ),
        (
            "pimtool choose counting pimcc.counts -o r --budget 0",
            "above 0",
        ),
        (
            "pimcc --pim-marker=count --pim-granularity=loop kernels.c -o c; ./c; pimtool choose c pimcc.counts -o r",
            "block granularity",
        ),
    ] {
        let message = sandbox.fails(&format!("cc='{CC} --pim-regions=regions'; {script}"));
        assert!(
            message.contains(expected) && !sandbox.path("a.out").exists(),
            "{script}: {message}"
        );
    }
}

#[test]
fn every_openmp_thread_works_inside_a_region_with_and_without_lto() {
    let sandbox = Sandbox::new();
    for flags in ["-O2", "-O2 -flto=thin"] {
        let cc = format!("pimcc -fopenmp {flags} $PROGRAMS/marking/pagerank.c");
        // No loop is this long, and the bodies are chosen all the same.
        let log = sandbox.sh(&format!(
            "export OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive; {cc} --pim-marker=count; ./a.out 256 > expected
             pimtool choose a.out pimcc.counts -o regions --min-length 99999999 > /dev/null
             {cc} --pim-regions=regions; pimtool trace -o log ./a.out 256 | cmp - expected; cat log"
        ));
        let starts = log.lines().filter(|line| line.starts_with("1 1024 "));
        assert_eq!(starts.clone().count(), 20, "{flags}");
        assert_eq!(BTreeSet::from_iter(starts).len(), 2);
    }
}

#[test]
fn any_choice_of_functions_and_loops_stays_balanced() {
    let sandbox = Sandbox::new();
    for source in ["jumps.c", "exceptions.cc"] {
        let cc = if source.ends_with(".c") {
            "pimcc"
        } else {
            "pimcc++"
        };
        // Rows of loops alone leave a frame with nothing open around them.
        sandbox.sh(&format!(
            "cc='{cc} -O2 '$PROGRAMS/balance/{source}; $cc --pim-marker=count; ./a.out > expected
             pimtool choose a.out pimcc.counts -o all --min-length 0 --budget 1e6 > /dev/null
             grep -v '^function' all > loops; awk '!/^(loop|function)/ || NR % 2' all > half
             for file in all loops half; do
               $cc --pim-regions=$file; pimtool trace ./a.out | cmp - expected
             done"
        ));
    }
}

#[test]
fn cargo_builds_with_chosen_regions() {
    let sandbox = Sandbox::new();
    sandbox
        .write(
            "Cargo.toml",
            "[package]\nname = \"sums\"\nedition = \"2021\"\n[workspace]\n",
        )
        .write(
            "src/main.rs",
            "use std::hint::black_box;
             #[inline(never)] fn sum(n: u64) -> u64 { (0..n).map(black_box).sum() }
             fn main() { for _ in 0..7 { black_box(sum(black_box(5000))); } }",
        );
    sandbox.sh(
        "export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=pimcc CARGO_TARGET_DIR=out
         build() { RUSTFLAGS=\"-Clinker-plugin-lto -Clink-arg=$1\" cargo build -q --release --offline; }
         build --pim-marker=count; out/release/sums; pimtool choose out/release/sums pimcc.counts -o regions
         build --pim-regions=$PWD/regions",
    );
    let sum = sandbox.ids("out/release/sums")["sums::sum"];
    let events = sandbox.events("out/release/sums");
    let starts = events
        .iter()
        .filter(|it| it.command == 1024 && it.rbx == sum);
    assert!(starts.count() == 2 * 7 && events.len() < 60, "{events:?}");
}
