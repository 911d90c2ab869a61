//! Files that are not what they should be, closed pipes and terminals.

use pimcc::binary::{Binary, Contents, Listing, ScopeKind, Syntax};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use super::{build, built};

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

/// Reads all that the commands read, and returns how many instructions there are.
fn read_everything(path: &std::path::Path) -> anyhow::Result<usize> {
    let contents = Contents::open(path)?;
    let mut binary = Binary::parse(&contents)?;
    binary.read_lines()?;
    let mut listing = Listing::new(&binary, Syntax::Att);
    let mut total = 0;
    for function in binary.functions() {
        let code = binary.code(function);
        assert!(function.scopes(ScopeKind::Loop).len() <= function.graph().len());
        for instruction in code.by_region().into_iter().flatten() {
            assert!(!listing.text(function, &code, instruction).is_empty());
            assert!(binary.source(instruction).is_none_or(|it| it.line > 0));
            total += 1;
        }
    }
    Ok(total)
}

#[test]
fn damaged_files_never_cause_a_panic() {
    let sandbox = built("-gline-tables-only");
    build(&sandbox, "shapes.o", "-c -gline-tables-only");
    let cases = std::env::var("PROPTEST_CASES").map_or(400, |it| it.parse().unwrap());
    for name in ["shapes", "shapes.o"] {
        let whole = sandbox.read(name);
        assert!(read_everything(&sandbox.path(name)).unwrap() > 300);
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
            _ = read_everything(&sandbox.path("damaged"));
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
