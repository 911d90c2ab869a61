//! Marked programs behave as clang's do, and every end matches the top of its thread's stack.

use crate::support::Sandbox;

const SETTINGS: &[&str] = &[
    "-O0",
    "-O1 -fPIC -fstack-protector-all",
    "-O2",
    "-O3 -g -ffunction-sections -Wl,--gc-sections",
    "-O2 -fuse-ld=bfd -fno-pic -no-pie --pim-marker=pimprof-classic",
    "-O0 --pim-granularity=loop",
    "-O2 --pim-loop-depth=3",
    "-Os --pim-granularity=function",
];

fn assert_balanced(cxx: &str, source: &str, more_settings: &[&str]) {
    assert_balanced_with(cxx, source, &[SETTINGS, more_settings].concat());
}

fn assert_balanced_with(cxx: &str, source: &str, all_settings: &[&str]) {
    let sandbox = Sandbox::new();
    let source = format!("$PROGRAMS/balance/{source} -o program");
    for settings in all_settings {
        let level = settings.split(' ').next().unwrap();
        let expected = sandbox.sh(&format!("[ -e ./{level} ] || {{ clang{cxx} {level} {source}; ./program > ./{level}; }}; cat ./{level}"));
        let seen = sandbox.sh(&format!(
            "pimcc{cxx} {settings} {source}; pimtool trace ./program"
        ));
        assert_eq!(seen, expected, "{settings}");
    }
}

#[test]
fn exceptions() {
    let more = [
        "-O2 -static",
        "-O2 -static --rtlib=compiler-rt --unwindlib=libunwind",
        "-O2 -fbasic-block-sections=all",
        "-O2 --pim-skip=no_handler*,rethrows*",
    ];
    assert_balanced("++", "exceptions.cc", &more);
}

#[test]
fn longjmp_and_signals() {
    let more = [
        "-O2 -static",
        "-O2 -D_FORTIFY_SOURCE=2",
        "-O2 -mcmodel=large",
        "-O2 --pim-skip=leave",
        "-O2 -ffreestanding -nodefaultlibs -lc",
    ];
    assert_balanced("", "jumps.c", &more);
}

#[test]
fn marked_ir_may_be_optimised_again() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "deep.c",
        "#include <setjmp.h>
         #include <stdlib.h>
         static jmp_buf buffer;
         __attribute__((noinline)) static int deep(int n) { if (!n) longjmp(buffer, 1); return deep(n - 1) + rand(); }
         int main(int count, char **words) { return setjmp(buffer) ? 0 : deep(count); }",
    );
    sandbox.sh(
        "for source in '-xc deep.c' \"-xc $PROGRAMS/balance/jumps.c\" $PROGRAMS/balance/exceptions.cc; do
           for unit in block loop function; do
             pimcc++ -O2 --pim-granularity=$unit -emit-llvm -c $source -o marked.bc
             clang++ -O3 marked.bc; pimtool trace ./a.out
           done
         done",
    );
    // A second compile also meets the calls of `setjmp` and `getcontext` in functions with no markers.
    sandbox.sh(
        "pimcc '--pim-skip=*' -Dmain=entry -emit-llvm -c $PROGRAMS/balance/contexts.c deep.c
         for name in contexts deep; do
           pimcc '--pim-skip=*' -S -emit-llvm $name.bc
           diff <(llvm-dis < $name.bc | grep -c 'call.*@__pimcc') <(grep -c 'call.*@__pimcc' $name.ll)
         done",
    );
}

#[test]
fn user_level_threads() {
    assert_balanced("", "contexts.c", &[]);
}

#[test]
fn threads_exit_and_recursive_main() {
    assert_balanced("", "threads.c -fopenmp", &["-O2 -fexceptions"]);
}

#[test]
fn threads_end_through_destructors_at_every_granularity() {
    let settings = [
        "-O2",
        "-O2 --pim-granularity=loop",
        "-O2 --pim-granularity=function -static",
    ];
    assert_balanced_with(
        "++",
        "thread_ends.cc -x c $PROGRAMS/balance/c_cleanup.c",
        &settings,
    );
}

#[test]
fn a_child_starts_its_open_regions_again() {
    assert_balanced_with(
        "",
        "forks.c",
        &[
            "-O2",
            "-O2 --pim-granularity=loop -static",
            "-O2 --coverage",
        ],
    );
}

#[test]
fn a_child_leaves_the_end_of_the_roi_to_its_parent() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "int FORK(), wait(int *);
         int kernel(void) { if (FORK(1, 1)) wait(0); return 0; }
         int main(void) { return kernel(); }",
    );
    for flags in [
        "",
        "--pim-roi=kernel -fuse-ld=gold",
        "--pim-marker=gem5 -static",
        "--pim-marker=zsim -fuse-ld=gold",
        "-DFORK=daemon",
        // A link with a sanitizer gets no stand-ins, so the compile must catch each way to fork.
        "--coverage -fsanitize=leak",
    ] {
        let summary = sandbox.sh(&format!(
            "pimcc -w -std=c99 -DFORK=fork {flags} a.c; LSAN_OPTIONS=detect_leaks=0 pimtool trace ./a.out 2>&1"
        ));
        assert!(
            summary.contains("roi_starts=1 roi_ends=1"),
            "{flags}: {summary}"
        );
    }
}

#[test]
fn a_program_and_its_libraries_have_one_roi() {
    let sandbox = Sandbox::new();
    sandbox
        .write(
            "library.c",
            "#include <pimcc.h>
             #include <setjmp.h>
             void inner(jmp_buf *to) { INNER; }",
        )
        .write(
            "main.c",
            r#"#include <dlfcn.h>
               #include <pimcc.h>
               #include <setjmp.h>
               static jmp_buf buffer;
               void inner(jmp_buf *);
               void outer(void) {
               #ifdef LOADS
                 void *library = dlopen("./library.so", RTLD_NOW);
                 ((void (*)(jmp_buf *))dlsym(library, "inner"))(&buffer);
                 dlclose(library);
               #else
                 OUTER; inner(&buffer);
               #endif
               }
               int main(void) { for (volatile int i = 0; i < 2; i++) if (!setjmp(buffer)) outer(); }"#,
        );
    let jumps = "'-DINNER=longjmp(*to, 1)' --pim-roi=outer";
    for (flags, link) in [
        (
            "'-DINNER=PIMCC_ROI_START(); PIMCC_ROI_END()'",
            "./library.so",
        ),
        (
            "'-DINNER=PIMCC_ROI_END()' '-DOUTER=PIMCC_ROI_START()'",
            "./library.so",
        ),
        ("--pim-roi=outer,inner -Wl,-Bsymbolic", "./library.so"),
        ("--pim-roi=inner", "-DLOADS"),
        (jumps, "./library.so"),
        (jumps, "-DLOADS"),
        (
            "--pim-marker=zsim --pim-offload=*er -Wl,-Bsymbolic",
            "./library.so",
        ),
        ("--pim-marker=gem5 --pim-offload=*er", "-DLOADS"),
    ] {
        for linker in ["", "-fuse-ld=bfd", "-fuse-ld=gold"] {
            if linker.contains("gold") && flags.contains("symbolic") {
                continue;
            }
            let summary = sandbox.sh(&format!(
                "pimtool init header > pimcc.h; cc() {{ pimcc -w -I. -O1 -DINNER= -DOUTER= {flags} {linker} \"$@\"; }}
                 cc -fPIC -shared library.c -o library.so; cc main.c {link}; pimtool trace ./a.out 2>&1"
            ));
            let is_whole = summary.contains("roi_starts=1 roi_ends=1 mismatches=0");
            assert!(is_whole, "{flags} {link} {linker}: {summary}");
        }
    }
}

/// These frames have enough notes for the unwinder to get shortened entries.
#[test]
fn exceptions_leave_long_functions() {
    assert_balanced_with("++", "long_throw.cc", &["-O1", "-O1 -fno-pic -static"]);
}

#[test]
fn a_handler_jumps_out_after_a_wild_call() {
    let sandbox = Sandbox::new();
    sandbox.sh("pimcc -O1 $PROGRAMS/balance/wild.c");
    assert_eq!(sandbox.sh("pimtool trace ./a.out"), "survived\n");
    assert_eq!(sandbox.sh("./a.out with-a-corrupt-stack"), "survived\n");
}

#[test]
fn valgrind_shows_the_true_stack() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "#include <stdlib.h>
         int leaf(int *p) { int sum = 0; for (int i = 0; i <= 4; i++) sum += p[i]; return sum; }
         int main(void) { int *p = calloc(4, 4); return leaf(p) == 12345; }",
    );
    let log = sandbox
        .sh("pimcc -O1 -fno-inline -gdwarf-4 --pim-granularity=loop a.c; valgrind -q ./a.out 2>&1");
    assert!(
        log.contains("main (a.c:3)") && !log.contains("DW_OP") && !log.contains("???"),
        "{log}"
    );
}

#[test]
fn coroutines() {
    assert_balanced("++", "coroutines.cc -std=c++20", &[]);
}

#[test]
fn tail_calls_and_unusual_functions() {
    assert_balanced("", "shapes.c", &[]);
}

#[test]
fn exceptions_pass_through_c_in_any_library() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "each.c",
        "int each(void (*f)(int)) { for (int i = 0; i < 9; i++) f(i); return 0; }",
    );
    sandbox.write(
        "main.cc",
        r#"extern "C" int each(void (*)(int));
           int main() { try { each([](int i) { if (i == 3) throw i; }); } catch (int) { return 0; } }"#,
    );
    sandbox.sh(
        "pimcc -O1 -c each.c; pimcc -O1 -shared -fPIC each.c -o libeach.so; pimcc++ -c main.cc
                g++ main.o each.o -o whole; g++ main.o ./libeach.so -o split",
    );
    for program in ["./whole", "./split"] {
        let events = sandbox.events(program);
        let count = |command| {
            events
                .iter()
                .filter(|event| event.command == command)
                .count()
        };
        assert_eq!(count(1024), count(1025));
    }
}

#[test]
fn a_region_stays_open_across_its_calls() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "__attribute__((noinline)) int f(void) { return 0; } int main(void) { return f(); }",
    );
    sandbox.sh("pimcc a.c");
    let ids = sandbox.ids("a.out");
    let seen: Vec<_> = sandbox
        .events("./a.out")
        .iter()
        .map(|e| (e.command, e.rbx, e.rcx))
        .collect();
    let (main, f) = (ids["main"], ids["f"]);
    let expected = [
        (1, 0, 0),
        (1024, 1, 1),
        (1024, main, 0),
        (1024, f, 0),
        (1025, f, 0),
        (1025, main, 0),
        (1025, 1, 1),
        (2, 0, 0),
    ];
    assert_eq!(seen, expected);
}
