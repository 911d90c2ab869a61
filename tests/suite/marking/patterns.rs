//! Patterns hold against inlining, and the link reports those that match nothing.

use crate::support::Sandbox;

const KERNELS: &str = "
volatile int total;
static void kernel_a(int n) { total += n; }
inline void kernel_b(int n) { total -= n; }
static inline __attribute__((always_inline)) void kernel_c(int n) { total ^= n; }
static void helper(int n) { total *= n; }
int main(int n, char **v) {
  for (int i = 0; i < 3; i++) { kernel_a(n); helper(n); kernel_b(n); }
  kernel_c(n);
}";

#[test]
fn a_named_function_is_not_inlined() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", KERNELS);
    for (flags, expected) in [
        ("'--pim-only=kern*'", &["kernel_a", "kernel_b"][..]),
        ("--pim-only=kernel_c,helper -flto", &["helper", "kernel_c"]),
        ("'--pim-only=kern*' --pim-skip=kernel_b", &["kernel_a"]),
        ("'--pim-only=*'", &["main"]),
        ("--pim-only=a.c", &["main"]),
    ] {
        sandbox.sh(&format!("pimcc -O2 {flags} a.c"));
        let events = sandbox.events("./a.out");
        assert_eq!(sandbox.functions_in("a.out", &events), expected, "{flags}");
    }
}

#[test]
fn the_link_reports_each_pattern_that_matches_nothing_in_any_file() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.c", KERNELS)
        .write("b.c", "void other(void) {}");
    let warnings = sandbox.sh(
        "pimcc -O2 --pim-only=kernel_a,kernle,other --pim-skip=b.c,c.c --pim-roi=helper,halper -c a.c b.c
         pimcc a.o b.o --pim-only=late 2>&1",
    );
    let lines: Vec<_> = warnings.lines().collect();
    let expected = [
        "matches --pim-only=kernle;",
        "no file that was compiled with --pim-only=late",
        "matches --pim-skip=c.c;",
        "no marked function halper,",
    ];
    assert_eq!(lines.len(), expected.len(), "{warnings}");
    for (line, part) in lines.iter().zip(expected) {
        assert!(line.contains("warning") && line.contains(part), "{line}");
    }
    assert_eq!(sandbox.sh("pimcc a.o b.o --pim-program=another 2>&1"), "");
}

#[test]
fn the_region_of_interest_takes_a_glob_and_skips_calls() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", KERNELS);
    // kernel_a and kernel_b take turns, three times each.
    for (flags, before, inside, ends) in [
        ("", 0, 1, 1),
        ("--pim-roi-skip=3", 3, 1, 1),
        ("--pim-roi-skip=1 --pim-roi-calls=4", 1, 4, 1),
        ("--pim-roi-skip=2 --pim-roi-calls=all", 2, 4, 0),
        ("--pim-roi-skip=6", 6, 0, 0),
    ] {
        sandbox.sh(&format!(
            "pimcc -O2 '--pim-only=kernel_[ab]' '--pim-roi=kernel_?' {flags} a.c"
        ));
        let events = sandbox.events("./a.out");
        let at =
            |command| (events.iter().position(|it| it.command == command)).unwrap_or(events.len());
        let calls = |from, to| {
            let starts = events[from..to].iter().filter(|it| it.command == 1024);
            starts.filter(|it| it.rbx != 1).count()
        };
        let end_count = events.iter().filter(|it| it.command == 2).count();
        assert_eq!(
            (calls(0, at(1)), calls(at(1), at(2)), end_count),
            (before, inside, ends),
            "{flags}"
        );
    }
}

#[test]
fn the_region_of_interest_may_have_a_version_for_each_processor() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        r#"volatile int x;
           __attribute__((target_clones("avx2", "sse4.2", "default"))) void kernel(void) { x++; }
           int main(void) { kernel(); }"#,
    );
    assert_eq!(sandbox.sh("pimcc -O2 --pim-roi=kernel a.c 2>&1"), "");
    let commands = Vec::from_iter(sandbox.events("./a.out").iter().map(|it| it.command));
    assert!(
        commands.windows(4).any(|it| it == [1, 1024, 1025, 2]),
        "{commands:?}"
    );
}

#[test]
fn the_region_of_interest_starts_once_under_every_linker() {
    let sandbox = Sandbox::new();
    sandbox
        .write("main.c", "void work(void); int main(void) { work(); }")
        .write("work.c", "#include \"pimcc.h\"\nvoid work(void) { START; }")
        .sh(
            "pimcc -O1 -fPIE -c main.c; cc='pimcc -O1 -fPIE -c work.c -I'$ROOT/wrappers
             $cc -DSTART= -o plain.o; $cc '-DSTART=PIMCC_ROI_START()' -o manual.o",
        );
    for linker in ["bfd", "gold", "lld"] {
        for (rest, position) in [("plain.o", 0), ("plain.o -no-pie", 0), ("manual.o", 3)] {
            sandbox.sh(&format!("pimcc -fuse-ld={linker} main.o {rest}"));
            let events = sandbox.events("./a.out").into_iter().enumerate();
            let starts = events.filter_map(|(at, event)| (event.command == 1).then_some(at));
            assert_eq!(Vec::from_iter(starts), [position], "{linker} {rest}");
        }
    }
}
