//! A broken installation, a full disk, a crash or Ctrl-C leaves a message and nothing else.

use crate::support::Sandbox;

/// A file that this process wrote may be too busy to run, since another test's child can still
/// have it open. So a copy runs.
fn install_llc(sandbox: &Sandbox, text: &str) {
    sandbox.write("llc.sh", text).sh("install llc.sh bin/llc");
}

/// A folder of LLVM's tools in which llc is `script`, an old a.o, and its source.
fn with_llc(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("src/a.c", "int f(void) { return 0; }")
        .write("src/a.o", "old")
        .sh("mkdir bin; ln -s $(command -v clang ld.lld) bin");
    let llc = format!("#!/bin/bash\n[ \"$1\" != --version ] || exec llc --version\n{script}\n");
    install_llc(&sandbox, &llc);
    sandbox
}

#[track_caller]
fn assert_clean_failure(sandbox: &Sandbox, script: &str, expected: &str) {
    let message = sandbox.fails(&format!("export PIMCC_LLVM_BIN=$PWD/bin; cd src; {script}"));
    assert!(message.contains(expected), "{message}");
    assert_eq!(sandbox.sh("ls -A src"), "a.c\n");
    assert_eq!(sandbox.temporary_files(), 0);
}

#[test]
fn a_crashed_back_end() {
    assert_clean_failure(
        &with_llc("cat >/dev/null; kill -SEGV $$"),
        "pimcc -c a.c",
        "SIGSEGV",
    );
}

#[test]
fn an_interruption() {
    for signal in ["INT", "TERM", "HUP"] {
        let sandbox = with_llc(&format!(
            "cat >/dev/null; kill -{signal} $PPID; exec sleep 60"
        ));
        let script = format!("env --default-signal pimcc -c a.c || [ $(kill -l $?) != {signal} ]");
        assert_clean_failure(&sandbox, &script, &format!("interrupted by SIG{signal}"));
    }
}

#[test]
fn a_full_disk() {
    let sandbox = with_llc("exec llc \"$@\"");
    assert_clean_failure(
        &sandbox,
        "trap '' XFSZ; seq -f 'int v%.0f;' 999 > ../big.h; ulimit -f 8; pimcc -include ../big.h -c a.c",
        "too large",
    );
    sandbox.sh("ln -s /dev/full full.o");
    assert!(
        sandbox
            .fails("pimcc -c src/a.c -o full.o")
            .contains("No space left")
    );
}

#[test]
fn a_missing_or_mismatched_llvm() {
    let sandbox = with_llc("");
    install_llc(&sandbox, "#!/bin/sh\necho 'LLVM version 14.0.6'");
    for command in ["pimcc -c src/a.c", "pimtool doctor"] {
        let message = sandbox.fails(&format!("PIMCC_LLVM_BIN=bin {command}"));
        assert!(
            message.contains("14.0.6") && message.contains("install llvm-22"),
            "{message}"
        );
        let message = sandbox.fails(&format!("PIMCC_LLVM_BIN=absent {command}"));
        assert!(message.contains("install clang-22"), "{message}");
    }
}

#[test]
fn a_bad_temporary_folder_does_not_stop_a_compile() {
    assert_eq!(
        with_llc("").sh("cd src; TMPDIR=absent pimcc -c a.c; ls -A"),
        "a.c\na.o\n"
    );
}

#[test]
fn a_tool_that_was_started_early_has_none_of_the_users_streams() {
    let sandbox =
        with_llc("echo \"$(readlink /proc/$$/fd/[012])\" | cat > ../streams; exec llc \"$@\"");
    let streams = sandbox.sh(
        "export PIMCC_LLVM_BIN=$PWD/bin; cd src; touch in; pimcc -c a.c < in > out 2> err; cat ../streams",
    );
    assert!(
        !streams.is_empty() && !streams.contains("/src/"),
        "{streams}"
    );
}

#[test]
fn a_conda_prefix_is_found_from_within() {
    let plan = Sandbox::new().sh(
        "mkdir -p env/{bin,conda-meta,pimcc/bin}; ln -s $(command -v clang llc) env/bin; ln -s llc env/bin/llc-22
         cp $(command -v pimcc) env/pimcc/bin; touch a.c; env/pimcc/bin/pimcc --pim-explain -c a.c",
    );
    assert!(plan.contains("/env/bin/llc\""), "{plan}");
}
