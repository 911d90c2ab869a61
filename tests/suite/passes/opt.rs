//! `pimtool opt`, and plugins.

use std::path::Path;
use std::process::Command;
use std::sync::Once;

use crate::support::{ROOT, Sandbox};

/// A sandbox with nest.c, its unoptimised nest.ll, and the example plugins in `plugins/`.
pub fn sandbox() -> Sandbox {
    let built = Path::new(env!("CARGO_BIN_EXE_pimtool")).parent().unwrap();
    static BUILD: Once = Once::new();
    // `cargo test` builds examples only when it is given no filter.
    BUILD.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["test", "--quiet", "--no-run"])
            .current_dir(ROOT);
        cargo.args(built.ends_with("release").then_some("--release"));
        assert!(cargo.status().unwrap().success());
    });
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(built.join("examples"), sandbox.path("plugins")).unwrap();
    sandbox.sh(r#"cp "$PROGRAMS/passes/nest.c" .; clang -S -emit-llvm -g -Xclang -disable-O0-optnone nest.c"#);
    sandbox
}

#[track_caller]
pub fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected:?} in:\n{text}");
}

#[test]
fn listing_passes_report_and_write_no_ir() {
    let sandbox = sandbox();
    let report = sandbox.sh("pimtool opt --passes=list-functions,list-calls,opcode-counts nest.ll");
    assert_has(&report, "square: parameters=1 blocks=1 instructions=6\n");
    assert_has(&report, "main: call square at nest.c:14\n");
    let loads = sandbox.sh("grep -c ' = load ' nest.ll");
    assert_has(&report, &format!(" {} load\n", loads.trim()));
    assert_eq!(sandbox.sh("ls"), "nest.c\nnest.ll\nplugins\n");
    let list = sandbox.sh("pimtool opt --list --load plugins/libhello_plugin.so | tr -s ' '");
    assert_has(&list, "print-postdomtree late Print");
    assert_has(
        &list,
        "trace early Print each function's name when it is entered (libhello_plugin.so)",
    );
}

#[test]
fn llvm_passes_mix_in_and_give_what_opt_gives() {
    let sandbox = sandbox();
    let report = sandbox.sh(
        "pimtool opt --passes='opcode-counts, mem2reg,function(instcombine<no-verify-fixpoint>,dce),globaldce' \
             -p 'print<loops>,opcode-counts' nest.ll -o ours.bc
         opt -passes='function(mem2reg,instcombine<no-verify-fixpoint>,dce),globaldce' nest.ll -o theirs.bc
         diff <(llvm-dis <ours.bc) <(llvm-dis <theirs.bc)",
    );
    assert_eq!(report.matches(" alloca\n").count(), 1);
    assert_has(&report, "Loop at depth 2");
    assert_eq!(sandbox.temporary_files(), 0);
}

#[test]
fn ir_flows_through_pipes_with_reports_on_stderr() {
    let sandbox = sandbox();
    sandbox.sh("llvm-as <nest.ll | pimtool opt - -p list-functions,verify --print-after=verify --time-passes -S -o - >out.ll 2>log");
    assert_eq!(sandbox.sh("clang out.ll -o out; ./out"), "288\n");
    let log = sandbox.sh("cat log");
    for expected in [
        "nest: parameters=2",
        "; *** IR Dump After verify ***\n",
        " ms  list-functions  nest.c\n",
    ] {
        assert_has(&log, expected);
    }
    assert_eq!(
        sandbox.sh("pimtool opt -p sroa,verify --print-after=all nest.ll 2>&1 | grep -c 'IR Dump'"),
        "2\n"
    );
}

#[test]
fn ir_on_stdout_keeps_its_place_among_other_output() {
    sandbox().sh("pimtool opt nest.ll -p verify -o alone.ll
         { echo before; pimtool opt nest.ll -p verify -S -o -; echo after; } > all
         cat <(echo before) alone.ll <(echo after) | cmp - all");
}

#[test]
fn bad_requests_and_inputs_are_explained() {
    let sandbox = sandbox();
    sandbox.write("typo.ll", "define void @f() {\n  rett void\n}");
    sandbox.write("invalid.ll", "define i32 @f() { %a = add i32 %a, 1 ret i32 %a }\n!llvm.module.flags = !{!0}\n!0 = !{i32 2, !\"Debug Info Version\", i32 3}");
    sandbox.sh("llvm-as nest.ll; head -c 400 nest.bc >cut.bc; clang -c nest.c");
    for (arguments, expected) in [
        ("-p print-lops nest.ll", "did you mean `print-loops`?"),
        ("-p mem2regs nest.ll", "did you mean `mem2reg`?"),
        (
            "-p 'function(nonsense)' nest.ll",
            "unknown function pass 'nonsense'",
        ),
        (
            "-p verify --print-after=verfy nest.ll",
            "did you mean `verify`?",
        ),
        ("absent.ll", "cannot read absent.ll"),
        ("typo.ll", "typo.ll:2:3: expected instruction opcode"),
        ("invalid.ll", "invalid.ll: invalid IR in function `f`"),
        ("-", "<stdin> is empty"),
        ("cut.bc", "cut.bc: invalid bitcode"),
        ("nest.o", "neither bitcode nor text IR"),
    ] {
        assert_has(
            &sandbox.fails(&format!("pimtool opt {arguments} -o out.bc")),
            expected,
        );
        assert!(!sandbox.path("out.bc").exists());
    }
    assert_has(
        &sandbox.fails("pimtool opt nest.ll -o ./nest.ll"),
        "would overwrite the input",
    );
    assert_has(
        &sandbox.sh(
            r"{ printf '\xef\xbb\xbf'; sed 's/$/\r/' nest.ll; } | pimtool opt -p list-functions -",
        ),
        "main:",
    );
}

#[test]
fn two_plugins_look_and_edit() {
    let sandbox = sandbox();
    let report = sandbox.sh("cp plugins/libhoist.so .
         pimtool opt --load plugins/libhello_plugin.so --load libhoist.so --load ./libhoist.so \
             -p hello,mem2reg,hoist,trace nest.ll -o out.ll
         clang out.ll -o out; ./out");
    assert_has(&report, "hello, nest: 2 loops\n");
    assert_has(
        &report,
        "hoist: 3 moves\nenter main\nenter square\nenter nest\n288\n",
    );
}

#[test]
fn a_plugin_that_goes_wrong_leaves_no_output() {
    let sandbox = sandbox();
    let command = |pass| {
        format!(
            "RUST_BACKTRACE=0 pimtool opt --load plugins/libfaulty_plugin.so -p {pass} nest.ll -o out.ll"
        )
    };
    for (pass, expected) in [
        (
            "panics",
            "pass `panics` failed: in function `nest`: it panicked: out of ideas (tests/",
        ),
        (
            "refuses",
            "pass `refuses` failed: in function `nest`: not today",
        ),
        (
            "breaks",
            "pass `breaks` failed: invalid IR in function `nest`",
        ),
    ] {
        assert_has(&sandbox.fails(&command(pass)), expected);
        assert!(!sandbox.path("out.ll").exists());
    }
    sandbox.sh(&format!(
        "{}; grep 'edited in secret' out.ll",
        command("fibs")
    ));
}

#[test]
fn foreign_libraries_are_refused() {
    let sandbox = sandbox();
    sandbox.write(
        "stub.c",
        "static const unsigned plugin[8] = {FIELDS};\nconst void *ENTRY(void) { return plugin; }",
    );
    for (flags, expected) in [
        (
            "-DENTRY=pimcc_plugin -DFIELDS=99,22",
            "built for plugin ABI 99",
        ),
        ("-DENTRY=pimcc_plugin -DFIELDS=2,17", "built for LLVM 17"),
        ("-DENTRY=llvmGetPassPluginInfo -DFIELDS=0", "-fpass-plugin="),
    ] {
        let script = format!(
            "clang -shared -fPIC {flags} stub.c -o stub.so; pimtool opt --load stub.so --list"
        );
        assert_has(&sandbox.fails(&script), expected);
    }
    assert_has(
        &sandbox.fails("pimtool opt --load absent.so --list"),
        "cannot load plugin absent.so: No such file",
    );
    assert_has(
        &sandbox.fails("pimtool opt --load nest.c --list"),
        "invalid ELF header",
    );
    let twice = "cp plugins/libhoist.so copy.so; pimtool opt --load plugins/libhoist.so --load copy.so --list";
    assert_has(&sandbox.fails(twice), "two passes are named `hoist`");
}

#[test]
fn a_plugins_options_are_listed_and_checked() {
    let sandbox = sandbox();
    let opt = "pimtool opt --load plugins/libtracer.so";
    assert_has(
        &sandbox.sh(&format!("{opt} --list")),
        "<loads=true>  Report loads too",
    );
    for (options, expected) in [
        ("lines=64", "did you mean `line`?"),
        ("line=-1", "cannot be `-1`"),
    ] {
        assert_has(
            &sandbox.fails(&format!("{opt} -p 'trace<{options}>' nest.ll")),
            expected,
        );
    }
}

/// scripts/check-examples builds and tests such a crate.
#[test]
fn init_makes_a_crate_and_overwrites_nothing_of_the_users() {
    let sandbox = Sandbox::new();
    assert_has(
        &sandbox.sh("pimtool init pass my-pass"),
        "libmy_pass.so --pim-passes=my-pass",
    );
    sandbox.sh(
        "echo mine >my-pass/src/lib.rs; touch my-pass/pimcc/src/stale.rs; mkdir -p other/pimcc/src",
    );
    for (arguments, expected) in [
        ("my-pass", "exists already"),
        ("'a\"b'", "cannot name a pass"),
        ("verify", "already uses the name"),
        ("other --update", "is not a crate that"),
    ] {
        assert_has(
            &sandbox.fails(&format!("pimtool init pass {arguments}")),
            expected,
        );
    }
    sandbox.sh(r#"pimtool init pass my-pass --update; grep -q mine my-pass/src/lib.rs; test -d other/pimcc/src
        test ! -e my-pass/pimcc/src/stale.rs; diff -r my-pass/pimcc/src/ir "$ROOT/src/ir""#);
}
