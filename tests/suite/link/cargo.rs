//! pimcc as cargo's linker.

use crate::passes::opt::assert_has;
use crate::support::Sandbox;

const PRINTED: &str = "dropped dropped dropped true true 405\n";

/// A workspace with a library, a macro, a build script and C code.
fn workspace() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(
        r#"cp -r "$PROGRAMS"/cargo/* . && mv workspace.toml Cargo.toml && mkdir .cargo
        pimtool init cargo >.cargo/config.toml"#,
    );
    sandbox
}

/// A script in which `cargo` knows nothing of the build that runs the tests.
fn script(text: &str) -> String {
    format!(
        "unset RUSTFLAGS RUSTDOCFLAGS CARGO_ENCODED_RUSTFLAGS CARGO_TARGET_DIR CARGO_INCREMENTAL
         cargo() {{ command cargo --offline --quiet \"$@\"; }}\n{text}"
    )
}

#[track_caller]
fn assert_marked_and_balanced(sandbox: &Sandbox, program: &str) {
    assert_eq!(
        sandbox.sh(&format!("pimtool trace {program} 2>verdict")),
        PRINTED
    );
    assert_has(
        &sandbox.sh("cat verdict"),
        "roi_starts=1 roi_ends=1 mismatches=0",
    );
    let blocks = sandbox.sh(&format!("pimtool blocks {program}"));
    for function in [" engine::steps\n", " app::guarded\n", " triple\n"] {
        assert_has(&blocks, function);
    }
}

#[test]
fn a_dev_build_marks_programs_libraries_and_tests() {
    let sandbox = workspace();
    sandbox.sh(&script("cargo build --workspace"));
    assert_marked_and_balanced(&sandbox, "target/debug/app");
    assert_has(
        &sandbox.sh("pimtool blocks target/debug/libshared.so"),
        " exported\n",
    );
    // llc gives the program that the shared start of clang's back end gave.
    sandbox.sh(&script("cargo rustc -- -Clink-arg=--pim-split=never"));
    assert_marked_and_balanced(&sandbox, "target/debug/app");
    let tests = sandbox.sh(&script(
        "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER='pimtool trace' cargo test -p engine 2>&1",
    ));
    assert_eq!(tests.matches("1 passed").count(), 2, "{tests}");
    assert_has(&tests, "the markers are balanced");
    assert_eq!(sandbox.temporary_files(), 0);
}

#[test]
fn every_lto_setting_is_marked() {
    let sandbox = workspace();
    for (lto, c_flags) in [("off", "-flto"), ("thin", "-flto=thin"), ("fat", "")] {
        sandbox.sh(&script(&format!(
            "CFLAGS={c_flags} CARGO_PROFILE_RELEASE_LTO={lto} cargo build --release"
        )));
        assert_marked_and_balanced(&sandbox, "target/release/app");
    }
}

#[test]
fn build_scripts_and_macros_run_whatever_the_markers() {
    let sandbox = workspace();
    let built = sandbox.sh(&script(
        "RUSTFLAGS='-Clinker-plugin-lto -Clink-arg=--pim-marker=gem5' cargo build --release
         pimtool blocks --settings target/release/app",
    ));
    assert_has(&built, "--pim-marker=gem5");
}

#[test]
fn decisions_from_one_build_fit_the_next() {
    workspace().sh(&script(
        r#"cargo build --release
        pimtool trace -o events target/release/app
        echo 'BBLID Decision Hash(hi) Hash(lo)' >decisions
        awk '$2 == 1024 { print $3, $4 }' events | sort -u | nl | while read -r row high low; do
          echo "$row P $((0x$high)) $((0x$low))"
        done >>decisions
        export CFLAGS=--pim-decisions=$PWD/decisions
        export RUSTFLAGS="-Clinker-plugin-lto -Clink-arg=$CFLAGS"
        cargo build --release
        pimtool trace -o events target/release/app
        grep -q '^0 1026 ' events"#,
    ));
}

#[test]
fn a_relink_reuses_objects_but_never_stale_ones() {
    let sandbox = workspace();
    sandbox.sh(&script(
        r#"cached() { find target/release/pimcc-cache -type f | wc -l; }
        cargo build --release
        cp target/release/app first
        count=$(cached)
        md5sum target/release/deps/*.rlib >sums
        touch src/main.rs && cargo build --release
        cmp first target/release/app
        [ "$count" -gt 2 ]; [ "$(cached)" = "$count" ]
        md5sum --check --quiet sums
        sed -i 's/fold(0/fold(1/' engine/src/lib.rs && cargo build --release
        target/release/app | grep -q ' 408$'
        cargo rustc --release -- -Clink-arg=--pim-marker=none
        pimtool blocks target/release/app >blocks
        objdump -dC target/release/app | sed -n '/<engine::sum>:/,/^$/p' >sum"#,
    ));
    assert!(!sandbox.sh("cat blocks").contains("engine::"));
    assert_has(&sandbox.sh("cat sum"), "paddd");
}

#[test]
fn a_dev_profile_optimises_the_crates_that_it_names() {
    let sandbox = workspace();
    sandbox.sh(&script(
        "cargo build --config profile.dev.package.engine.opt-level=3",
    ));
    let code_of = |function| {
        sandbox.sh(&format!(
            "objdump -dC target/debug/app | sed -n '/<{function}>:/,/^$/p'"
        ))
    };
    assert_has(&code_of("engine::sum"), "paddd");
    assert_has(&code_of("app::guarded"), "<core::hint::black_box>");
}

#[test]
fn a_missing_flag_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("main.rs", "fn main() {}");
    assert_has(
        &sandbox.fails("rustc -Clinker=pimcc main.rs"),
        "add -Clinker-plugin-lto",
    );
    sandbox.sh("rustc -Clinker=pimcc -Clink-arg=--pim-marker=none main.rs && ./main");
    for c_flags in ["", "-flto"] {
        let build = format!(
            "echo 'int f(void) {{ return 1; }}' | pimcc {c_flags} -fPIC -xc -c - -o f.o
             rustc -Clinker=pimcc -Clink-arg=f.o main.rs"
        );
        assert_has(&sandbox.fails(&build), "add -Clinker-plugin-lto");
    }
    let warning = sandbox.sh(
        "echo 'pub fn f() {}' >part.rs; rustc --crate-type=rlib part.rs
         echo 'fn main() { part::f() }' >main.rs
         rustc -Clinker=pimcc -Clinker-plugin-lto -Wlinker-messages --extern part=libpart.rlib main.rs 2>&1",
    );
    assert_has(&warning, "libpart.rlib is machine code");
}

#[test]
fn the_users_own_build_flags_still_apply() {
    let printed = Sandbox::new().sh(&script(
        r#"mkdir -p .cargo p/.cargo p/src && cd p
        printf '[build]\nrustflags = ["--cfg", "outer"]\n' >../.cargo/config.toml
        printf '[package]\nname = "p"\nedition = "2021"\n' >Cargo.toml
        echo 'fn main() { println!("{}", cfg!(all(outer, given))); }' >src/main.rs
        pimtool init cargo >.cargo/config.toml
        cargo run --config 'build.rustflags = ["--cfg", "given"]'
        pimtool blocks target/debug/p | grep -c 'p::main$'"#,
    ));
    assert!(printed.starts_with("true\n"), "{printed}");
}
