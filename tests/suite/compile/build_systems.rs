//! Real build tools, with pimcc as their compiler.

use crate::support::Sandbox;

/// A C library and a C++ program that prints its answer.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("answer.h", "#define ANSWER 41\n");
    sandbox.write(
        "answer.c",
        "#include \"answer.h\"\nint answer(void) { return ANSWER; }\n",
    );
    sandbox.write(
        "main.cc",
        "#include <cstdio>\nextern \"C\" int answer();\nint main() { std::printf(\"%d\\n\", answer()); }\n",
    );
    sandbox
}

/// Builds, does nothing when nothing has changed, and follows an edit of a header.
fn assert_builds(sandbox: &Sandbox, setup: &str, build: &str, program: &str) {
    let stamp = format!("stat -c %y {program}");
    let built = sandbox.sh(&format!("{{ {setup}; {build}; }} >&2; {stamp}"));
    assert_eq!(sandbox.sh(&format!("{build} >&2; {stamp}")), built);
    assert_eq!(
        sandbox.sh(&format!("sed -i s/41/42/ answer.h; {build} >&2; {program}")),
        "42\n"
    );
    assert_eq!(
        sandbox.functions_in(program, &sandbox.events(program)),
        ["answer", "main"]
    );
}

#[test]
fn make() {
    let sandbox = project();
    sandbox.write(
        "Makefile",
        "CPPFLAGS = -MMD\napp: main.o answer.o\n\t$(CXX) $^ -o $@\n-include *.d\n",
    );
    assert_builds(
        &sandbox,
        "true",
        "make -j4 CC='pimcc --pim-granularity=loop' CXX=pimcc++",
        "./app",
    );
}

#[test]
fn cmake_with_ninja() {
    let sandbox = project();
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(app C CXX)\nadd_library(answer answer.c)\n\
         add_executable(app main.cc)\ntarget_link_libraries(app answer)\n\
         target_precompile_headers(app PRIVATE <cstdio>)\n",
    );
    // Installed under a name that needs quoting, and without pimcc++, as `cargo install` leaves it.
    let setup = "mkdir 'my tools'; cp $(command -v pimcc pimcxx pimflang pimtool) 'my tools'
                 'my tools/pimtool' init cmake > pimcc.cmake; cmake -G Ninja --toolchain pimcc.cmake -B out";
    assert_builds(&sandbox, setup, "ninja -C out", "out/app");
}

#[test]
fn meson() {
    let sandbox = project();
    sandbox.write(
        "meson.build",
        "project('app', 'c', 'cpp')\n\
         executable('app', 'main.cc', link_with: static_library('answer', 'answer.c'))\n",
    );
    let setup = "pimtool init meson > pimcc.ini; meson setup --native-file pimcc.ini out";
    assert_builds(&sandbox, setup, "ninja -C out", "out/app");
}

#[test]
fn autotools_with_libtool() {
    let sandbox = project();
    sandbox.write(
        "configure.ac",
        "AC_INIT([app],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_PROG_CXX\nLT_INIT\n\
         AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    );
    sandbox.write(
        "Makefile.am",
        "lib_LTLIBRARIES = libanswer.la\nlibanswer_la_SOURCES = answer.c\nbin_PROGRAMS = app\n\
         app_SOURCES = main.cc\napp_LDADD = libanswer.la\napp_LDFLAGS = -static\n",
    );
    assert_builds(
        &sandbox,
        "autoreconf -i; ./configure CC=pimcc CXX=pimcc++",
        "make -j2",
        "./app",
    );
    assert!(sandbox.ids(".libs/libanswer.so").contains_key("answer"));
}

#[test]
fn ccache_hits_until_a_setting_changes() {
    let outcomes = project().sh(
        "export CCACHE_DIR=$PWD/cache CCACHE_STATSLOG=$PWD/log; touch -d '1 minute ago' *
         for granularity in block block loop; do
           ccache pimcc --pim-granularity=$granularity -c answer.c -o cached.o
           pimcc --pim-granularity=$granularity -c answer.c; cmp answer.o cached.o
         done
         grep -E '^(cache_miss|direct_cache_hit)' log",
    );
    assert_eq!(outcomes, "cache_miss\ndirect_cache_hit\ncache_miss\n");
}

#[test]
fn bear_records_the_users_command() {
    let sandbox = project();
    sandbox.sh(
        "bear -- sh -c 'pimcc --pim-granularity=loop -O2 -c answer.c -o one.o; pimcc++ -S main.cc'",
    );
    let entries: Vec<serde_json::Value> =
        serde_json::from_slice(&sandbox.read("compile_commands.json")).unwrap();
    let mut commands: Vec<_> = (entries.iter())
        .map(|entry| {
            let words = entry["arguments"].as_array().unwrap()[1..].iter();
            let mut words: Vec<_> = words.map(|word| word.as_str().unwrap()).collect();
            words.sort_unstable();
            words.join(" ")
        })
        .collect();
    commands.sort();
    assert_eq!(commands[0], "-O2 -c -o answer.c one.o");
    assert!(
        commands.len() == 2 && commands[1].ends_with("-S main.cc"),
        "{commands:?}"
    );
}

/// sccache hashes what `-E -P` prints, and make reads the depfile.
#[test]
fn caches_and_make_see_the_decision_file() {
    let sandbox = project();
    let preprocessed = ["P", "C"].map(|side| {
        sandbox.write(
            "in/decisions",
            format!("====\nDecision Hash(hi) Hash(lo)\n{side} 5 0\n"),
        );
        sandbox.sh("pimcc --pim-decisions=in/decisions -E -P answer.c")
    });
    assert_ne!(preprocessed[0], preprocessed[1]);
    assert_eq!(
        preprocessed[0].trim_end(),
        sandbox.sh("clang -E -P answer.c").trim_end()
    );
    let depfile = sandbox.sh("pimcc --pim-decisions=in/decisions -MMD -c answer.c; cat answer.d");
    assert_eq!(depfile, "answer.o: in/decisions answer.c answer.h\n");
}

/// This is the command that CMake 3.28 and later run on every C++20 file.
#[test]
fn the_scanner_of_modules_does_not_see_pimccs_flags() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.cc",
        "module;\n#include <stddef.h>\nexport module m;\nimport other;\n",
    );
    sandbox.sh(
        r#"scanner=$(pimtool init cmake | sed -n 's/.*CLANG_SCAN_DEPS "\([^"]*\)".*/\1/p')
           "$scanner" -format=p1689 -- pimcc++ --pim-granularity=loop -std=c++20 m.cc -c -o m.o > ours
           clang-scan-deps -format=p1689 -- $(command -v clang++) -std=c++20 m.cc -c -o m.o | cmp - ours
           grep -q other ours"#,
    );
}

#[test]
fn a_pass_plugin_of_llvms_gets_its_option() {
    let sandbox = project();
    sandbox.sh(
        "clang++ $(llvm-config --cxxflags) -fPIC -shared $PROGRAMS/compile/plugin_with_option.cc -o plugin.so
         pimcc -O1 -fpass-plugin=./plugin.so -mllvm -demo-level=3 -c answer.c",
    );
    assert!(sandbox.ids("answer.o").contains_key("answer"));
}

#[test]
fn distcc_gives_the_ids_of_a_local_build() {
    let sandbox = Sandbox::new();
    sandbox.sh(
        r#"# distccd gives up root, so it gets a copy of the compiler that anyone can reach.
           export TMPDIR=$(mktemp -d -p /tmp); chmod 777 $TMPDIR; cp $(command -v pimcc) $TMPDIR
           trap 'rm -rf $TMPDIR' EXIT
           # With this for ssh, distcc starts the server on a pipe and waits for its end.
           printf '#!/bin/sh\nshift; exec "$@" --log-stderr 2> server.log\n' > ssh; chmod +x ssh
           export DISTCC_DIR=$PWD DISTCC_SSH=$PWD/ssh DISTCC_HOSTS=@server DISTCC_FALLBACK=0
           distcc $TMPDIR/pimcc --pim-granularity=loop -O2 -c $PROGRAMS/balance/jumps.c -o remote.o
           pimcc --pim-granularity=loop -O2 -c $PROGRAMS/balance/jumps.c -o local.o"#,
    );
    assert!(String::from_utf8_lossy(&sandbox.read("server.log")).contains("COMPILE_OK"));
    assert_eq!(sandbox.ids("remote.o"), sandbox.ids("local.o"));
}

#[test]
fn the_doctor_finds_this_installation_healthy() {
    let report = Sandbox::new().sh("pimtool doctor");
    assert!(
        report.lines().all(|line| line.starts_with("ok")) && report.contains("C++"),
        "{report}"
    );
}
