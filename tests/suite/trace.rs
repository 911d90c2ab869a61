//! `pimtool trace`, on programs whose markers are written by hand.

use crate::support::Sandbox;

const MODES: [&str; 2] = ["pimtool trace", "pimtool trace --lockstep"];

fn build(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "clang -O1 -fno-exceptions -pthread $PROGRAMS/trace/cases.cpp -o cases {flags}"
    ));
    sandbox
}

/// The last line of the report of a check that passes.
#[track_caller]
fn summary(sandbox: &Sandbox, command: &str) -> String {
    sandbox
        .sh(&format!("{command} 2>&1 | tee /dev/stderr | tail -n 1"))
        .trim_end()
        .into()
}

fn balanced(events: u64, threads: u64, depth: u64) -> String {
    format!(
        "events={events} threads={threads} max_depth={depth} roi_starts=1 roi_ends=1 mismatches=0 status=0"
    )
}

#[test]
fn every_event_is_logged_however_the_program_is_linked() {
    let mut expected = String::new();
    let mut line =
        |command, rbx: u64, rcx: u64| expected += &format!("0 {command} {rbx:016x} {rcx:016x}\n");
    line(1, 0, 0);
    line(1024, 1, 1);
    for block in 0..1200 {
        line(1024, 0xfedc_ba98_7654_3210, block);
        line(1025, 0xfedc_ba98_7654_3210, block);
    }
    line(1025, 1, 1);
    line(2, 0, 0);
    for flags in [
        "",
        "-O0 -no-pie -fuse-ld=lld",
        "-DSTATIC -static -s",
        "-DSTATIC -static-pie",
        "&& llvm-objcopy --strip-sections cases",
    ] {
        let sandbox = build(flags);
        let program = sandbox.read("cases");
        for trace in MODES {
            assert_eq!(
                summary(&sandbox, &format!("{trace} -o log ./cases count 1200")),
                balanced(2404, 1, 2)
            );
            assert!(
                sandbox.read("log") == expected.as_bytes(),
                "{flags}, {trace}"
            );
            assert_eq!(
                summary(&sandbox, &format!("{trace} cases awkward")),
                balanced(6, 1, 2)
            );
        }
        assert!(sandbox.read("cases") == program);
    }
}

#[test]
fn data_before_a_function_with_no_symbol_hides_no_marker() {
    let sandbox = Sandbox::new();
    // Read as code, the two bytes are a load whose operand takes in the marker.
    sandbox.write(
        "prefixed.s",
        ".byte 0x48, 0xb8
         start: .cfi_startproc; mov $1,%eax; xchg %bx,%bx; ret; .cfi_endproc
         .globl main
         main: call start; mov $2,%eax; xchg %bx,%bx; xor %eax,%eax; ret",
    );
    sandbox.sh("clang -s prefixed.s");
    assert_eq!(
        summary(&sandbox, "pimtool trace ./a.out"),
        balanced(2, 1, 0)
    );
}

#[test]
fn each_fault_fails_the_check_and_is_named() {
    let sandbox = build("");
    for trace in MODES {
        for (case, expected) in [
            (
                "mismatch",
                "at event 4, in thread 0, the first mismatch of 1",
            ),
            (
                "mismatch",
                "ended:  1025 (000000000000000b, 3) in demo::closes(int)",
            ),
            (
                "mismatch",
                "on top: 1024 (000000000000000a, 3) in demo::opens(int)",
            ),
            ("empty", "the stack was empty"),
            ("fork-and-end", "in thread 1, the first mismatch of 1"),
            ("wrong-side", "mismatches=1"),
            ("wrong-kind", "mismatches=1"),
            ("unknown", "unknown command 99 in main"),
            ("two-rois", "more than once"),
            (
                "killed",
                "events=10 threads=1 max_depth=2 roi_starts=1 roi_ends=0 mismatches=0 status=-9",
            ),
            ("own-trap", "signal 5 (SIGTRAP)"),
            ("terminate-tracer", "signal 15 (SIGTERM)"),
        ] {
            let report = sandbox.fails(&format!("{trace} ./cases {case}"));
            assert!(report.contains(expected), "{case}: {report}");
        }
    }
    assert!(
        sandbox
            .fails("pimtool trace true")
            .contains("no marker ran")
    );
    assert!(
        sandbox
            .fails("pimtool trace ./absent")
            .contains("cannot run ./absent")
    );
    assert!(
        sandbox
            .fails("pimtool trace -o cases ./cases exit")
            .contains("would overwrite")
    );
    assert!(
        sandbox
            .fails("pimtool trace -o /dev/full ./cases count 9000")
            .contains("cannot write")
    );
}

#[test]
fn the_marks_of_openmps_library_do_not_pass_for_markers() {
    let report = Sandbox::new().fails(
        "clang -O2 -fopenmp $PROGRAMS/marking/pagerank.c; OMP_NUM_THREADS=2 pimtool trace ./a.out 256",
    );
    assert!(report.contains("no marker ran"), "{report}");
}

#[test]
fn the_programs_own_failure_and_output_are_its_own() {
    let sandbox = build("");
    assert_eq!(
        sandbox.sh("pimtool trace ./cases exit --lockstep 2> report"),
        "out\n"
    );
    assert!(
        sandbox
            .sh("cat report")
            .ends_with("roi_starts=1 roi_ends=0 mismatches=0 status=3\n")
    );
    let inherited = "sh -c 'ls /proc/self/fd; grep ^Sig[BI] /proc/self/status'";
    let outside = sandbox.sh(&format!("env {inherited}"));
    assert_eq!(
        sandbox.sh(&format!("pimtool trace {inherited} || true")),
        outside
    );
}

#[test]
fn threads_and_processes_are_followed() {
    let sandbox = build("");
    for trace in MODES {
        assert_eq!(
            summary(&sandbox, &format!("{trace} -o log ./cases threads")),
            balanced(9004, 4, 1)
        );
        let own_ids =
            sandbox.sh("awk '$1 > 0 && $1 == $3 + 0' log | wc -l; tail -n 1 log | cut -c 1-4");
        assert_eq!(own_ids, "9000\n0 2 \n");
        assert_eq!(
            summary(&sandbox, &format!("{trace} ./cases cancel")),
            balanced(24, 3, 1)
        );
        assert_eq!(
            summary(&sandbox, &format!("{trace} ./cases fork")),
            balanced(6, 3, 1)
        );
        assert_eq!(
            summary(&sandbox, &format!("{trace} sh -c './cases count 1 &'")),
            balanced(6, 2, 2)
        );
        let report = sandbox.fails(&format!("{trace} ./cases exec"));
        assert!(
            report.contains(
                "events=16 threads=2 max_depth=2 roi_starts=2 roi_ends=1 mismatches=0 status=0"
            ),
            "{report}"
        );
    }
}

#[test]
fn libraries_are_traced_from_their_constructors_on() {
    let sandbox = build("");
    sandbox.sh(
        "clang -O1 -shared -fPIC $PROGRAMS/trace/library.c -o 'a library.so'; cp a*.so linked.so",
    );
    for trace in MODES {
        assert_eq!(
            summary(
                &sandbox,
                &format!("{trace} ./cases dlopen './a library.so'")
            ),
            balanced(16, 1, 2)
        );
        let report = sandbox.sh(&format!("{trace} env LD_PRELOAD=./linked.so true 2>&1"));
        assert!(
            report.contains("the ROI never started") && report.contains("events=2 "),
            "{report}"
        );
    }
}

#[test]
fn a_signal_in_mid_marker_loses_and_repeats_nothing() {
    let sandbox = build("");
    let counted = sandbox.sh("pimtool trace ./cases signals 2> report");
    assert!(
        sandbox
            .sh("cat report")
            .contains(&format!("events={} ", counted.trim()))
    );
}

#[test]
fn the_program_is_stopped_at_the_limit() {
    let sandbox = build("");
    for (limit, case) in [
        (1, "hang"),
        (1500, "hang"),
        (4002, "hang"),
        (5000, "threads"),
    ] {
        let last = summary(
            &sandbox,
            &format!("pimtool trace --stop-after {limit} -o log ./cases {case}"),
        );
        assert!(
            last.starts_with(&format!("events={limit} ")) && last.ends_with("status=0"),
            "{last}"
        );
        assert_eq!(sandbox.sh("wc -l < log"), format!("{limit}\n"));
    }
}

#[test]
fn a_correct_program_ends_as_it_does_alone() {
    let sandbox = Sandbox::new();
    sandbox.sh(
        "clang -O1 -shared -fPIC -DLIBRARY $PROGRAMS/trace/undisturbed.c -o library.so
         clang -O1 -pthread -rdynamic $PROGRAMS/trace/undisturbed.c -o undisturbed",
    );
    for (case, events) in [
        ("blocked-trap", Some(4010)),
        ("ignored-trap", Some(4010)),
        ("pending-trap", Some(4010)),
        ("own-commands", Some(14)),
        ("many-threads", Some(4402)),
        ("fork-during-dlopen", None),
    ] {
        sandbox.sh(&format!("./undisturbed {case}"));
        for trace in MODES {
            let last = summary(&sandbox, &format!("{trace} ./undisturbed {case}"));
            assert!(last.ends_with("mismatches=0 status=0"), "{case}: {last}");
            assert!(
                events.is_none_or(|events| last.starts_with(&format!("events={events} "))),
                "{case}: {last}"
            );
        }
    }
    sandbox.sh("echo 'int main(void) {}' | pimcc -fsanitize=address -xc - -o sanitized");
    assert!(summary(&sandbox, "pimtool trace ./sanitized").ends_with("status=0"));
}

#[test]
fn switches_are_the_pushes_and_pops_within_the_roi() {
    let sandbox = build("");
    for trace in MODES {
        sandbox.sh(&format!("{trace} --switches counted ./cases switches"));
        assert_eq!(
            sandbox.sh("tr -s ' ' < counted | sed 's/0\\{15\\}//g'"),
            "pimcc switches version 1\nThread From To Count\n\
             0 0:0 1:1 1\n0 1:1 0:0 1\n0 1:1 5:0 2\n0 1:1 6:0 1\n0 5:0 1:1 2\n0 6:0 1:1 1\n\
             0 6:0 7:3 1\n0 7:3 6:0 1\nEnd\n"
        );
    }
    sandbox.fails("pimtool trace --switches failed ./cases mismatch");
    assert!(!sandbox.path("failed").exists());
}

#[test]
fn a_process_with_no_room_for_buffers_is_still_traced() {
    let command = "pimtool trace sh -c 'ulimit -v 100000; exec ./cases count 5'";
    assert_eq!(summary(&build(""), command), balanced(14, 1, 2));
}
