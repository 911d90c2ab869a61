//! DAMOV's and MultiPIM's offload operations.

use super::{KERNELS, UNWINDING, decide, scattered, told};
use crate::support::Sandbox;

#[test]
fn offloads_never_nest_and_never_end_without_a_start() {
    let sandbox = Sandbox::new();
    let twice = "0:1025 0:1031 0:1032 0:1031 0:1032 0:1026";
    let on_two_threads = "0:1025 0:1031 1:1031 1:1032 0:1032 0:1026";
    for link in ["", "-static", "-fPIC -fuse-ld=gold -Wl,--gc-sections"] {
        sandbox.sh(&format!(
            "{KERNELS} {link} --pim-marker=zsim --pim-offload='kernel_*'"
        ));
        for (case, expected) in [
            ("recursion", twice),
            ("exception", twice),
            ("longjmp", twice),
            ("thread", on_two_threads),
            ("fork", on_two_threads),
        ] {
            let seen = told(&sandbox, &format!("./a.out {case}"), "$2");
            assert_eq!(seen, expected, "{link} {case}");
        }
    }
}

#[test]
fn inspection_tells_the_markers_from_the_program() {
    let sandbox = Sandbox::new();
    for kind in ["zsim", "gem5"] {
        sandbox.sh(&format!(
            "{KERNELS} --pim-marker={kind} --pim-offload=kernel_leaf"
        ));
        let listing = sandbox.sh("pimtool asm a.out kernel_leaf");
        assert!(
            listing.contains("sink") && !listing.contains("mov") && !listing.contains("call"),
            "{listing}"
        );
    }
}

#[test]
fn an_offload_waits_for_the_region_of_interest() {
    let sandbox = Sandbox::new();
    let build = format!("{KERNELS} --pim-marker=zsim --pim-offload='kernel_*'");
    for (roi, expected) in [
        ("measured", "0:1025 0:1031 0:1026 0:1032"),
        ("none", "0:1031 0:1032 0:1031 0:1032"),
    ] {
        sandbox.sh(&format!("{build} --pim-roi={roi}"));
        assert_eq!(told(&sandbox, "./a.out roi-inside", "$2"), expected);
    }
}

#[test]
fn a_program_and_its_libraries_share_the_state() {
    let sandbox = Sandbox::new();
    sandbox.write("inner.c", "void kernel_inner(void) {}").write(
        "main.c",
        r#"#include <dlfcn.h>
           void kernel_outer(void) { ((void (*)(void))dlsym(dlopen("./inner.so", RTLD_NOW), "kernel_inner"))(); }
           int main(void) { kernel_outer(); }"#,
    );
    sandbox.sh("F='--pim-marker=zsim --pim-offload=kernel_*'
        pimcc $F -shared -fPIC inner.c -o inner.so
        pimcc $F main.c ./inner.so -Wl,--no-as-needed -o linked; pimcc $F main.c -o loading");
    for program in ["./linked", "./loading"] {
        assert_eq!(told(&sandbox, program, "$2"), "0:1025 0:1031 0:1032 0:1026");
    }
}

#[test]
fn decisions_put_the_thread_where_snipers_stack_would() {
    let sandbox = Sandbox::new();
    for build in UNWINDING {
        sandbox.sh(build);
        decide(&sandbox, scattered);
        let (mut sides, mut expected) = (vec![false], Vec::new());
        for event in sandbox.events("./a.out") {
            let was_on_pim = sides[sides.len() - 1];
            match event.command {
                1024 => sides.push(scattered(event.rbx, event.rcx)),
                1025 => _ = sides.pop(),
                roi => expected.push(1024 + roi),
            }
            if sides[sides.len() - 1] != was_on_pim {
                expected.push(1031 + u32::from(was_on_pim));
            }
        }
        sandbox.sh(&format!(
            "{build} --pim-marker=zsim --pim-decisions=decisions"
        ));
        let seen = sandbox.events("./a.out").into_iter().map(|it| it.command);
        assert!(expected.len() > 10 && seen.eq(expected), "{build}");
    }
}

#[test]
fn decisions_may_name_an_ifunc_resolver() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        r#"static int zero(void) { return 0; }
           static void *choose(void) { return zero; }
           static void *resolve(void) { return choose(); }
           int chosen(void) __attribute__((ifunc("resolve")));
           int main(void) { return chosen(); }"#,
    );
    sandbox.sh("pimcc -static a.c");
    decide(&sandbox, |_, _| true);
    sandbox.sh("pimcc -static a.c --pim-marker=zsim --pim-decisions=decisions");
    assert_eq!(
        told(&sandbox, "./a.out", "$2"),
        "0:1025 0:1031 0:1032 0:1026"
    );
}

#[test]
fn trace_applies_multipims_rules() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        r#"#include <stdlib.h>
           int main(int, char **word) { while (*++word) __asm__ volatile("xchg %%rcx,%%rcx" : : "c"(atol(*word))); }"#,
    );
    sandbox.sh("clang -std=c23 a.c; pimtool trace ./a.out 1025 1033 1028 1034 1026 1025 1026");
    for (operations, expected) in [
        ("1025 1031 1031", "offloads nest"),
        ("1025 1032", "would abort at event 2"),
        ("1031 1025 1032", "ignores an offload's start"),
        ("1025 1024", "unknown command 1024"),
    ] {
        let report = sandbox.fails(&format!("pimtool trace ./a.out {operations}"));
        assert!(report.contains(expected), "{report}");
    }
}
