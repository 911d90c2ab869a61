//! With a pass that changes nothing, the pipeline must give the object that clang gives.

use crate::support::Sandbox;

const FLAG_SETS: &[&str] = &[
    "",
    "-O1",
    "-O2",
    "-O3 -fPIC",
    "-Os -fno-pic",
    "-Oz -fvisibility=hidden",
    "-Og -fno-omit-frame-pointer",
    "-O2 -ffunction-sections -fdata-sections",
    "-O2 -march=haswell",
    "-O3 -mavx2 -ffast-math",
    "-O2 -fstack-protector-strong -fcf-protection",
    "-O2 -fno-builtin -fwrapv -fno-strict-aliasing",
    "-O2 -mcmodel=large",
    "-O2 -fno-use-init-array -fno-addrsig -fcommon",
    "-O2 -fPIC -mtls-dialect=gnu2 -Wa,-mrelax-relocations=no",
    "-O1 -fsanitize=address,undefined",
    "-O2 -fprofile-generate",
    "-O2 -fopenmp -mllvm -align-all-functions=6",
    "-O2 -fno-integrated-as",
    "-O2 -S",
    "-O0 -S -fno-verbose-asm",
    "-O0 -g",
    "-O2 -g",
    "-O2 -gdwarf-4 -gsplit-dwarf",
    "-O3 -gline-tables-only",
];

fn assert_identical<'a>(
    compiler: &str,
    source: &str,
    flag_sets: impl Iterator<Item = &'a &'a str>,
) {
    let sandbox = Sandbox::new();
    for flags in flag_sets {
        let compared = if flags.contains(" -g") {
            "objdump -dr out"
        } else {
            "cat out"
        };
        let compile = format!("{flags} -w -c {source} -o out; {compared}");
        sandbox.sh(&format!(
            "clang{compiler} {compile} > expected
             pimcc{compiler} --pim-marker=none --pim-passes=verify {compile} > seen
             cmp expected seen"
        ));
    }
}

#[test]
fn c() {
    assert_identical(
        "",
        "$($ROOT/scripts/fetch-sources)/lua/ltable.c",
        FLAG_SETS.iter(),
    );
}

#[test]
fn cxx() {
    assert_identical(
        "++",
        "$PROGRAMS/balance/exceptions.cc",
        FLAG_SETS.iter().step_by(2),
    );
}

#[test]
fn numerical_flags_go_through_llc() {
    let sets = [
        "-O3 -march=znver4 -ffast-math",
        // Like -march=native in a virtual machine, it names a processor and takes features away.
        "-O3 -march=sapphirerapids -mno-amx-tile -mno-avx512fp16 -mno-sgx -ffast-math",
        "-O2 -mavx2 -mfma -ffp-contract=fast -mprefer-vector-width=128 -fno-plt",
        "-O2 -mavx2 -mno-avx512f -ffinite-math-only -fcf-protection -ffile-prefix-map=/=x -fPIC",
        "-O2 -mfma -frounding-math -fstack-clash-protection -fno-builtin-sqrt -fsanitize=address",
    ];
    let source = "$PROGRAMS/compile/numerical.c";
    assert_identical("", source, sets.iter());
    for flags in sets {
        let plan = Sandbox::new().sh(&format!("pimcc --pim-explain {flags} -c {source}"));
        assert!(plan.contains("generate code with llc"), "{plan}");
        // A warning from llc would send the file through clang once more.
        let said = Sandbox::new().sh(&format!(
            "pimcc --pim-split=always --pim-time-passes {flags} -c {source} 2>&1"
        ));
        assert!(!said.contains("something to say"), "{said}");
    }
    let plan = Sandbox::new().sh(&format!("pimcc --pim-explain -march=native -c {source}"));
    assert!(plan.contains("generate code with llc"), "{plan}");
}

#[test]
fn other_targets() {
    let sets = [
        "--target=aarch64-linux-gnu -O2",
        "-m32 -O2",
        "--target=riscv64 -O1",
    ];
    assert_identical(
        "",
        "-xc - <<< 'int f(int x) { return x ? x * f(x - 1) : 1; }'",
        sets.iter(),
    );
}

#[test]
fn ordinary_flags_go_through_llc() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cc", "");
    let flags = "-O2 -g -fPIC -Wall -MD -std=c++20 -pthread -fopenmp -ffunction-sections";
    let plan = sandbox.sh(&format!("pimcc++ --pim-explain {flags} a.cc; ls"));
    assert!(
        plan.contains("/llc\" -O2") && plan.contains("ld.lld"),
        "{plan}"
    );
    assert!(plan.ends_with("\na.cc\n"), "something was written: {plan}");
    let plan = sandbox.sh("pimcc++ --pim-explain -femulated-tls -c a.cc");
    assert!(plan.contains("only it honours -femulated-tls"), "{plan}");
}
