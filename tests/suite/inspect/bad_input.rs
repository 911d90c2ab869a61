//! Files that are not what they should be, closed pipes and terminals.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use super::built;
use crate::support::Sandbox;

#[test]
fn each_kind_of_bad_file_is_named() {
    let sandbox = built("");
    let mut newer = sandbox.read("shapes");
    let map = memchr::memmem::find(&newer, b"PIMCCMAP").unwrap();
    newer[map + 8] = 77;
    sandbox.write("newer", newer).write("f.c", "int main() {}");
    let cases = [
        ("clang f.c -o bad", "not marked"),
        ("clang -c f.c; ar rc bad f.o", "not marked"),
        ("llvm-strip shapes -o bad", "stripped"),
        ("llvm-objcopy --strip-sections shapes bad", "stripped"),
        ("objcopy --only-keep-debug shapes bad", "debug information"),
        ("head -c 9000 shapes >bad", "truncated"),
        ("head -c 5 shapes >bad", "truncated"),
        ("ar rc whole shapes; head -c 9000 whole >bad", "truncated"),
        (
            "clang --target=aarch64-linux-gnu -c f.c -o bad",
            "another machine",
        ),
        ("clang -m32 -c f.c -o bad", "another machine"),
        ("clang -flto -c f.c -o bad", "bitcode"),
        ("cp newer bad", "version 77"),
        ("cp f.c bad", "not an ELF"),
        ("echo '#!/bin/sh' >bad", "script"),
        ("touch bad", "empty"),
        ("mkfifo bad", "not a regular file"),
        ("true", "No such file"),
    ];
    for (make, cause) in cases {
        sandbox.sh(&format!("rm -f bad; {make}"));
        for command in [
            "blocks bad",
            "asm bad",
            "cfg bad main",
            "profile bad f.c",
            "report bad",
        ] {
            let error = sandbox.fails(&format!("pimtool {command}"));
            assert!(
                error.contains(cause) && error.contains("bad"),
                "{make}: {error}"
            );
        }
    }
    assert!(!sandbox.path("report.html").exists());
}

#[test]
fn damaged_files_never_cause_a_panic() {
    let sandbox = Sandbox::new();
    // The files hold no folder's name, so that the damage hits the same bytes in every run.
    sandbox.sh("cp $PROGRAMS/inspect/shapes.cc .
        build='pimcc++ -O2 -gline-tables-only -ffile-compilation-dir=. shapes.cc'
        $build -o shapes; $build -c");
    let cases = std::env::var("PROPTEST_CASES").map_or(50, |it| it.parse().unwrap());
    for name in ["shapes", "shapes.o"] {
        let whole = sandbox.read(name);
        let read_everything = format!("pimtool asm damaged && pimtool diff damaged {name}");
        sandbox.sh(&format!("cp {name} damaged; {read_everything}"));
        let mut runner = TestRunner::new(ProptestConfig {
            cases,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        });
        let damage = prop::collection::vec((any::<Index>(), any::<u8>(), 1..9usize), 1..6);
        let outcome = runner.run(&damage, |damage| {
            let mut bytes = whole.clone();
            for (at, byte, length) in damage {
                let at = at.index(whole.len() - length);
                bytes[at..at + length].fill(if byte > 200 { 0xff } else { byte });
            }
            sandbox.write("damaged", bytes);
            let outcome = sandbox.output(&read_everything);
            prop_assert!(matches!(outcome.status.code(), Some(0 | 1)), "{outcome:?}");
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_only_a_terminal_sees_progress() {
    let sandbox = built("--pim-marker=count");
    sandbox.sh("./shapes");
    for command in [
        "blocks shapes",
        "asm shapes",
        "asm shapes --format csv",
        "cfg shapes grid",
        "profile shapes pimcc.counts",
    ] {
        let script =
            format!("exec 3> >(true); wait $!; pimtool {command} 2>errors >&3; cat errors");
        assert_eq!(sandbox.sh(&script), "", "{command}");
    }
    assert_eq!(sandbox.sh("pimtool report shapes 2>&1"), "");
    let terminal = sandbox.sh("TERM=xterm script -qec 'pimtool report shapes' /dev/null");
    assert!(terminal.contains("Writing the report"), "{terminal:?}");
}

#[test]
fn an_error_that_nobody_reads_is_no_panic() {
    let output = Sandbox::new().output("pimtool blocks missing 2>/dev/full");
    assert_eq!(output.status.code(), Some(1));
}
