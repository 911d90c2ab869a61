//! Granularities, filters, the region of interest and the kinds of marker.

use super::events::Event;
use crate::support::Sandbox;

const NESTS: &str = r#"
#define KEEP __attribute__((noinline))
volatile int total;
namespace app {
KEEP void nest(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) total = total + j; }
template <class T, class U> KEEP void pair(T t, U u) { total = total + t + u; }
}
inline int small(int n) { return n * 2; }
KEEP void risky(int n) { if (n == 2) throw n; if (n > 3) risky(n - 1); total = 1; }
extern "C" KEEP void plain() { total = 0; }
int main(int n, char **) {
  app::nest(n + 4);
  for (int i = 1; i < 4; i++) { total = small(n); try { risky(6 - i * 2); } catch (int) {} }
  app::pair(n, 'x');
  plain();
}
"#;

fn build(flags: &str) -> (Sandbox, Vec<Event>) {
    let sandbox = Sandbox::new();
    sandbox
        .write("src/nests.cc", NESTS)
        .sh(&format!("pimcc++ {flags} $PWD/src/nests.cc"));
    let events = sandbox.events("./a.out");
    (sandbox, events)
}

fn region_of_interest(events: &[Event]) -> &[Event] {
    let at = |command| events.iter().position(|event| event.command == command);
    &events[at(1).unwrap() + 1..at(2).unwrap_or(events.len())]
}

#[test]
fn loops_are_marked_from_outside() {
    for (flags, starts) in [
        ("--pim-granularity=function", 1),
        ("--pim-granularity=loop", 2),
        ("--pim-loop-depth=2", 2 + 5),
        ("--pim-granularity=block", 2 + 6 + 5 * (1 + 6 + 5 * 2 + 2)),
    ] {
        let (sandbox, events) = build(flags);
        let id = sandbox.ids("a.out")["app::nest(int)"];
        let seen = events
            .iter()
            .filter(|event| event.command == 1024 && event.rbx == id);
        assert_eq!(seen.count(), starts, "{flags}");
    }
}

#[test]
fn pimprofs_variable_chooses_the_granularity() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cc", NESTS).sh(
        "same() { env $1 pimcc++ $2 -c a.cc -o x.o; pimcc++ --pim-granularity=$3 -c a.cc; cmp a.o x.o; }
         same PIMPROFINJECTMODE=SNIPER '' block; same PIMPROFINJECTMODE=SNIPER2 '' function
         same PIMPROFINJECTMODE=SNIPER2 --pim-granularity=loop loop",
    );
    assert!(
        sandbox
            .fails("PIMPROFINJECTMODE=VTUNE pimcc -c a.cc")
            .contains("--pim-marker=call")
    );
    assert!(
        sandbox
            .fails("PIMPROFINJECTMODE=other pimcc -c a.cc")
            .contains("--pim-granularity")
    );
}

#[test]
fn filters_match_names_and_files() {
    let (nest, pair) = ("app::nest(int)", "void app::pair<int, char>(int, char)");
    for (flags, expected) in [
        ("--pim-only=app::nest", &[nest][..]),
        ("--pim-only=_ZN3app4nestEi,plain", &[nest, "plain"]),
        ("'--pim-only=app::*' --pim-skip=app::nest", &[pair]),
        (
            "'--pim-only=app::pair<int, char>' --pim-only=main",
            &["main", pair],
        ),
        (
            "'--pim-only=src/*.cc' '--pim-skip=*(*)'",
            &["main", "plain"],
        ),
    ] {
        let (sandbox, events) = build(&format!("-O1 {flags}"));
        assert_eq!(sandbox.functions_in("a.out", &events), expected, "{flags}");
    }
    let (_, events) = build("--pim-skip=nests.cc");
    assert_eq!(
        events.iter().map(|event| event.command).collect::<Vec<_>>(),
        [1, 1024, 1025, 2]
    );
}

#[test]
fn the_header_selects_functions_and_marks_the_region_of_interest() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.c",
        "void work(void); int main(void) { work(); work(); }",
    );
    sandbox.write(
        "work.c",
        r#"#include "pimcc.h"
           volatile int n;
           PIMCC_ONLY static void chosen(void) { n++; }
           PIMCC_ONLY PIMCC_SKIP static void skipped(void) { n++; }
           void work(void) { chosen(); PIMCC_ROI_START(); chosen(); skipped(); PIMCC_ROI_END(); }"#,
    );
    sandbox.sh(
        "pimtool init header > pimcc.h; gcc -Wall -Werror main.c work.c; clang main.c work.c
                pimcc -O2 main.c work.c",
    );
    let events = sandbox.events("./a.out");
    assert_eq!(sandbox.functions_in("a.out", &events), ["chosen", "main"]);
    assert_eq!(region_of_interest(&events).len(), 2);
}

#[test]
fn the_region_of_interest_spans_whole_calls() {
    // risky(4) recurses once, risky(2) throws, and risky(0) returns.
    for (calls, regions, ends) in [("1", 2, 1), ("2", 3, 1), ("3", 4, 1), ("all", 4, 0)] {
        let flags = "--pim-granularity=function --pim-only=risky --pim-roi=risky --pim-roi-calls";
        let (_, events) = build(&format!("{flags}={calls}"));
        let inside = region_of_interest(&events)
            .iter()
            .filter(|event| event.command == 1024);
        assert_eq!(inside.count(), regions, "{calls}");
        assert_eq!(
            events.iter().filter(|event| event.command == 2).count(),
            ends
        );
    }
    let (sandbox, events) = build("-O3 --pim-roi=small");
    assert_eq!(
        sandbox.functions_in("a.out", region_of_interest(&events)),
        ["small(int)"]
    );
    let warnings = sandbox
        .sh("pimcc++ --pim-roi=small src/nests.cc 2>&1; pimcc++ --pim-roi=smal src/nests.cc 2>&1");
    assert!(
        warnings.lines().count() == 1 && warnings.contains("no marked function smal,"),
        "{warnings}"
    );
    let (_, events) = build("--pim-roi=none");
    assert!(events.iter().all(|event| event.command > 2));
}

#[test]
fn classic_markers_give_the_same_events_in_thirty_bytes() {
    assert_eq!(build("-O2 --pim-marker=pimprof-classic").1, build("-O2").1);
    let listing = Sandbox::new().sh(
        "pimcc -O2 --pim-marker=pimprof-classic $ROOT/examples/stencil/stencil.c
         objdump -d --insn-width=16 a.out | sed '/<__pimcc.*>:$/,/^$/d' | grep -B3 'xchg *%bx,%bx' | grep -v '^--'",
    );
    let lines: Vec<_> = listing.lines().collect();
    assert!(lines.len() > 40);
    for marker in lines.chunks(4) {
        let bytes = marker
            .iter()
            .map(|line| line.split('\t').nth(1).unwrap().split_whitespace().count());
        assert_eq!(bytes.collect::<Vec<_>>(), [7, 10, 10, 3], "{marker:?}");
    }
}

#[test]
fn other_simulators_get_their_own_bytes_and_no_regions() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cc", NESTS);
    for (kind, start, end) in [
        (
            "gem5",
            &b"\x31\xff\x31\xf6\x0f\x04\x40\x00"[..],
            &b"\x31\xff\x31\xf6\x0f\x04\x41\x00"[..],
        ),
        (
            "zsim",
            b"\xb9\x01\x04\0\0\x48\x87\xc9",
            b"\xb9\x02\x04\0\0\x48\x87\xc9",
        ),
        (
            "sde",
            b"\xbb\xce\xfa\0\0\x64\x67\x90",
            b"\xbb\xad\xde\0\0\x64\x67\x90",
        ),
    ] {
        sandbox.sh(&format!(
            "pimcc++ -O2 --pim-marker={kind} a.cc; objcopy -O binary -j .text a.out code"
        ));
        let code = sandbox.read("code");
        let count = |bytes| memchr::memmem::find_iter(&code, bytes).count();
        assert!(
            count(start) == 1 && count(end) > 0 && count(b"\x66\x87\xdb") == 0,
            "{kind}"
        );
        assert_eq!(sandbox.output("./a.out").status.success(), kind != "gem5");
    }
}

#[test]
fn unoptimised_markers_that_name_no_registers_change_nothing() {
    let sandbox = Sandbox::new();
    for build in [
        "pimcc $PROGRAMS/balance/shapes.c",
        "pimcc -g --pim-marker=pimprof-classic $PROGRAMS/balance/jumps.c",
        "pimcc++ -fPIC $PROGRAMS/balance/exceptions.cc",
    ] {
        // Any option for LLVM turns the short cut off.
        let [quick, plain] = ["", "-mllvm -regalloc=fast"].map(|option| {
            let bare = sandbox.sh(&format!(
                "{build} {option} --pim-print-after=markers 2> ir; grep -cE 'call void asm.*(quad|movabs)' ir || true"
            ));
            (bare.trim() != "0", sandbox.sh("./a.out"), sandbox.events("./a.out"))
        });
        assert!(quick.0 && !plain.0, "{build}");
        assert!(quick.1 == plain.1 && quick.2 == plain.2, "{build}");
    }
}

#[test]
fn markers_that_pimcc_assembles_are_those_that_it_prints() {
    Sandbox::new().sh(
        "# The assembler pads with other no-ops than the compiler.
         code() { objdump -d --no-show-raw-insn $1 | grep -vE 'format|nop|%ax,%ax'; }
         for flags in '-O0 -mno-relax-all' -O2 '-O2 --pim-marker=sniper' '-O2 --pim-offload=*' '-O1 --pim-granularity=loop'; do
           pimcc $flags --pim-split=never -c $PROGRAMS/marking/kernels.c -o direct.o
           pimcc $flags -S $PROGRAMS/marking/kernels.c
           grep -q 'xchgw*.%bx, *%bx' kernels.s
           clang -c kernels.s
           code direct.o > direct; code kernels.o | diff direct -
         done",
    );
}

#[test]
fn the_syntax_of_the_users_assembly_changes_no_marker() {
    Sandbox::new().sh(
        "for kind in pimprof pimprof-classic sniper gem5 gem5-kvm gem5-kvm-se zsim sde call count memory; do
           case $kind in gem5*|zsim) kind+=' --pim-offload=*' ;; esac
           for syntax in att intel; do
             pimcc -O1 -fPIC -masm=$syntax --pim-marker=$kind --pim-split=never -c $PROGRAMS/balance/uses_library.c
             objdump -dr uses_library.o > $syntax
           done
           diff att intel
         done",
    );
}

#[test]
fn hooks_are_called_with_the_same_events() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "hooks.cc",
        r#"#include <cstdio>
           #include <string>
           #include "pimcc.h"
           static void log(int command, uint64_t a, uint64_t b) {
             std::fprintf(stderr, "0 %s %016lx %016lx\n", std::to_string(command).c_str(), a, b);
           }
           void pimcc_region_start(uint64_t a, uint64_t b) { log(1024, a, b); }
           void pimcc_region_end(uint64_t a, uint64_t b) { log(1025, a, b); }"#,
    );
    sandbox.sh(
        "pimcc++ -O2 --pim-marker=call -I$ROOT/wrappers -c hooks.cc
         for source in jumps.c exceptions.cc; do
           [ $source = jumps.c ] && cc=pimcc || cc=pimcc++
           $cc -O2 --pim-roi=none $PROGRAMS/balance/$source -o marked; pimtool trace -o expected ./marked
           $cc -O2 --pim-marker=call $PROGRAMS/balance/$source hooks.o -lstdc++; ./a.out 2> seen
           cmp expected seen
         done
         pimcc --pim-marker=call -I$ROOT/wrappers $ROOT/examples/{stencil/stencil,hooks/tracer}.c
         ./a.out 1 2>&1 | grep '^0000000000000001:1$'",
    );
}

#[test]
fn loops_are_still_vectorised() {
    let listing =
        Sandbox::new().sh("pimcc -O2 -c $ROOT/examples/stencil/stencil.c; objdump -d stencil.o");
    assert!(listing.contains("addps") && listing.contains("%bx,%bx"));
}

#[test]
fn a_one_block_loop_pays_four_instructions() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.c", "void f(volatile int *p) { do; while (*p); }")
        .sh("pimcc -O2 -c a.c");
    let listing = sandbox.sh("objdump -d --no-show-raw-insn a.o | cut -f2 | tr -s ' \\n' ' '");
    let body = "mov $0x400,%eax xchg %bx,%bx cmpl $0x0,(%rdi) mov $0x401,%eax xchg %bx,%bx jne";
    let jump = listing
        .split_once(body)
        .unwrap_or_else(|| panic!("{listing}"))
        .1;
    let target = jump.split_whitespace().next().unwrap();
    assert!(
        sandbox
            .sh(&format!("objdump -d a.o | grep ' {target}:'"))
            .contains("$0x400")
    );
}

#[test]
fn bad_settings_are_explained() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int f(void) { return 0; }");
    for (flags, expected) in [
        ("--pim-granularty=loop", "--pim-granularity"),
        ("--pim-marker=pimprf", "'pimprof'"),
        ("--pim-passes=verfy", "`verify`"),
        ("--pim-loop-depth=0", "--pim-loop-depth"),
        (
            "--pim-loop-depth=2 --pim-granularity=block",
            "needs --pim-granularity=loop",
        ),
        ("'--pim-only=[a'", "unclosed"),
        ("--target=aarch64-linux-gnu", "--pim-marker=none"),
        ("-m32", "--pim-marker=none"),
    ] {
        let message = sandbox.fails(&format!("pimcc {flags} -c a.c"));
        assert!(message.contains(expected), "{flags}: {message}");
        assert!(!sandbox.path("a.o").exists());
    }
    assert!(sandbox.sh("pimcc --pim-help").contains("--pim-roi-calls"));
    sandbox.sh(
        "echo '--pim-marker=none -c a.c' > flags; pimcc @flags; clang -c a.c -o b.o; cmp a.o b.o",
    );
}
