//! Passes under `pimcc`.

use crate::passes::opt::{assert_has, sandbox};

const HELLO: &str = "--pim-load=$PWD/plugins/libhello_plugin.so";

#[test]
fn early_passes_come_before_inlining_and_late_ones_after() {
    let sandbox = sandbox();
    for (level, sees_square) in [("-O0", true), ("-O2", false)] {
        let report = sandbox.sh(&format!(
            "pimcc {level} {HELLO} --pim-passes=hello,trace nest.c 2>&1"
        ));
        assert_eq!(report.matches("hello, main").count(), 1, "{report}");
        assert_eq!(report.contains("hello, square"), sees_square, "{report}");
        assert_eq!(
            sandbox.sh("./a.out"),
            "enter main\nenter square\nenter nest\n288\n"
        );
    }
}

#[test]
fn passes_that_only_look_change_no_byte() {
    sandbox().sh(&format!(
        r#"compile() {{ pimcc++ -std=c++20 -O2 -g -c "$PROGRAMS/passes/awkward.cpp" "$@"; }}
         compile -o plain.o
         compile -o looked.o {HELLO} --pim-passes=hello,print-loops,list-calls,verify
         cmp plain.o looked.o"#
    ));
}

#[test]
fn dumps_and_times_go_to_stderr() {
    let sandbox = sandbox();
    sandbox.sh("pimcc -S nest.c -o - --pim-passes=list-functions --pim-print-after=list-functions --pim-time-passes >out.s 2>log");
    let log = sandbox.sh("clang out.s; cat log");
    for expected in [
        "main: parameters=2",
        "IR Dump After list-functions",
        " ms  list-functions  nest.c",
    ] {
        assert_has(&log, expected);
    }
    assert_eq!(log.matches("IR Dump").count(), 1);
}

#[test]
fn a_failed_pass_fails_the_compile_and_leaves_nothing() {
    let sandbox = sandbox();
    for (pass, expected) in [
        ("panics", "it panicked: out of ideas"),
        ("refuses", "about to refuse\n"),
        (
            "breaks",
            "pass `breaks` failed: invalid IR in function `nest`",
        ),
        ("braeks", "did you mean `breaks`?"),
    ] {
        let script = format!(
            "RUST_BACKTRACE=0 pimcc -c nest.c --pim-load=plugins/libfaulty_plugin.so --pim-passes={pass}"
        );
        assert_has(&sandbox.fails(&script), expected);
        assert!(!sandbox.path("nest.o").exists());
        assert_eq!(sandbox.temporary_files(), 0);
    }
}

#[test]
fn one_plugin_serves_several_files_at_once() {
    let sandbox = sandbox();
    let report = sandbox.sh(&format!(
        "for n in 1 2 3 4 5 6; do echo \"void f$n(void) {{}}\" >f$n.c; done
         pimcc -O2 {HELLO} --pim-passes=trace,hello nest.c f?.c 2>&1"
    ));
    assert_eq!(report.matches("hello, f").count(), 6, "{report}");
}

#[test]
fn a_cmake_project_is_built_with_a_plugin() {
    let sandbox = sandbox();
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(nest C)\nadd_executable(nest nest.c)\n",
    );
    let log = sandbox.sh(&format!(
        "cmake -B build -G Ninja -DCMAKE_C_COMPILER=pimcc -DCMAKE_C_FLAGS=\"{HELLO} --pim-passes=hello,trace\"
         cmake --build build; build/nest"
    ));
    assert_has(&log, "hello, nest: 2 loops");
    assert_has(&log, "enter nest\n288\n");
}

#[test]
fn a_cxx_plugin_runs_once_between_early_passes_and_markers() {
    let sandbox = sandbox();
    sandbox.sh(r#"clang++ $(llvm-config --cxxflags) -shared -fPIC "$PROGRAMS/passes/native_plugin.cpp" -o native.so"#);
    for level in ["-O0", "-O2"] {
        for (ours, traced) in [("", 0), ("--pim-passes=trace", 1)] {
            let report = sandbox.sh(&format!(
                "pimcc {level} -fpass-plugin=./native.so {HELLO} {ours} -S nest.c 2>&1"
            ));
            assert_eq!(
                report,
                format!("native: traced={traced} marked=0\n"),
                "{level} {ours}"
            );
            sandbox.sh("grep xchg nest.s");
        }
    }
}
