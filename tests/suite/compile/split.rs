//! A module's code may be generated in parts, which must not show in the result.

use crate::support::Sandbox;

/// `compare FLAG...` generates the code of marked.bc whole and in parts. The two objects must have
/// the same header, sections, symbols and branch targets. It adds a line to `log` that says how it went.
const COMPARE: &str = r#"
describe() {
  readelf -h $1 | grep -E 'ABI|Flags'
  llvm-readobj -S $1 | awk '/Name:/ { name = $2 } /Type:/ { type = $2 } /Flags/ { print name, type, $3 }' |
    grep -v '^\.rela' | sort -u
  llvm-objdump -t $1 | cut -c18- | awk -F'\t' 'NF > 1 && $1 !~ /^l    d /' |
    sed -E '/^.{6}F/ s/\t[0-9a-f]+//' | grep -Ev ' \.L|GCC_except_table' | sort
  llvm-objdump -d $1 | grep -c endbr64 || true
}
compare() {
  opt -passes=verify -disable-output marked.bc
  pimcc "$@" --pim-split=never -c marked.bc -o whole.o
  pimcc "$@" --pim-split=always --pim-time-passes -c marked.bc -o parts.o 2>&1 | grep 'code was' >> log
  diff <(describe whole.o) <(describe parts.o)
}
behaviour() { timeout 20 "$@" 2>&1 && echo 0 || echo $?; }
"#;

const SYMBOLS: &str = "symbols() { nm --defined-only $1 | cut -c18- | grep -Ev 'pimcc|GCC_except| \\.L|DW\\.ref|jumps.*labels' | sort; }";

fn times_split(sandbox: &Sandbox) -> usize {
    String::from_utf8_lossy(&sandbox.read("log"))
        .matches(" parts\n")
        .count()
}

#[test]
fn every_test_program_gives_the_same_object_in_parts() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        r#"{COMPARE}
        for source in $(grep -rL 'include "llvm/' $PROGRAMS --include='*.c' --include='*.cc' --include='*.cpp'); do
          echo $source >&2; flags="-O1 -w -fopenmp -I$ROOT/wrappers -c -emit-llvm $source -o marked.bc"
          [[ $source = *.c ]] || flags+=' -std=c++20'
          ! grep -q immintrin $source || flags+=' -mavx2'
          if ! pimcc $flags 2> errors; then
            # It needs headers or macros that only its own test supplies.
            if clang $flags 2>/dev/null; then cat errors >&2; exit 1; fi
            continue
          fi
          compare -O1
          if [[ $source = */balance/* ]] && clang++ -fopenmp whole.o -o whole 2>/dev/null; then
            clang++ -fopenmp parts.o -o parts; diff <(behaviour ./whole) <(behaviour ./parts)
          fi
        done"#
    ));
    assert!(times_split(&sandbox) >= 15, "{}", sandbox.sh("cat log"));
}

#[test]
fn addresses_names_and_sections_survive_with_either_back_end() {
    let sandbox = Sandbox::new();
    let sets = [
        "-O2",
        "-O0 -g",
        "-O2 -g -ffunction-sections -fdata-sections -fcf-protection",
        "-O2 -falign-loops=32",
        "-O1 --pim-marker=count",
    ];
    for flags in sets {
        let plain = flags.split(" --pim").next().unwrap();
        sandbox.sh(&format!(
            "{COMPARE}
             clang -w {plain} $PROGRAMS/compile/ties.c -o plain
             pimcc -w {flags} -c -emit-llvm $PROGRAMS/compile/ties.c -o marked.bc; compare {flags}
             clang parts.o -Wl,--gc-sections -o by_gnu; clang parts.o -fuse-ld=lld -Wl,--icf=safe -o by_lld
             for program in by_gnu by_lld; do diff <(behaviour ./plain) <(behaviour ./$program); done"
        ));
    }
    assert_eq!(
        sandbox.sh("uniq -c log"),
        "      5 pimcc: code was generated in 3 parts\n"
    );
}

#[test]
fn random_programs_behave_as_with_clang() {
    let sandbox = Sandbox::new();
    // Many other seeds give programs that never end.
    for (seed, level) in [
        (2, "-O0"),
        (2, "-O2"),
        (4, "-O0"),
        (4, "-O1"),
        (8, "-O0"),
        (8, "-Os"),
    ] {
        sandbox.sh(&format!(
            "{COMPARE}
             csmith --seed {seed} --max-funcs 5 --max-block-depth 3 > a.c; flags='{level} -w -I/usr/include/csmith'
             clang $flags a.c -o plain; timeout 20 ./plain > expected
             pimcc $flags -c -emit-llvm a.c -o marked.bc; compare {level}
             for way in whole parts; do clang $way.o -o $way; timeout 20 ./$way | cmp - expected; done"
        ));
    }
    assert!(times_split(&sandbox) >= 3, "{}", sandbox.sh("cat log"));
}

#[test]
fn what_is_not_known_to_be_safe_stays_whole() {
    let sandbox = Sandbox::new();
    let cases = [
        (
            r#"void a(void) { __asm__(".lcomm scratch,8"); }"#,
            "",
            "may define names",
        ),
        (
            r#"__asm__(".macro ret\n.endm");"#,
            "",
            "file-scope assembly",
        ),
        (
            r#"__attribute__((target_clones("avx2,default"))) void a(void) {}"#,
            "",
            "ifunc",
        ),
        (
            r#"void a(void) __asm__("a@V1"); void a(void) {}"#,
            "",
            "unusual",
        ),
        ("", "-fPIC -fno-semantic-interposition", "bind its exports"),
        (
            "",
            "-fpatchable-function-entry=2",
            "-fpatchable-function-entry",
        ),
        ("", "-fprofile-generate", "instrumented"),
        ("", "-g -gsplit-dwarf", "split-dwarf"),
    ];
    for (source, flags, reason) in cases {
        sandbox.write(
            "a.c",
            format!("{source} void b(void) {{}} void c(void) {{}}"),
        );
        let told = sandbox.sh(&format!(
            "pimcc --pim-split=always --pim-time-passes {flags} -c a.c 2>&1"
        ));
        assert!(
            told.contains("generated whole") && told.contains(reason),
            "{told}"
        );
    }
}

#[test]
fn the_object_has_clangs_symbols_and_behaviour() {
    let sandbox = Sandbox::new();
    sandbox.write("strong.cc", "extern const int replaced = 7;");
    for flags in [
        "",
        "-fPIC -ffunction-sections -fdata-sections",
        "-fno-pic --pim-marker=count",
    ] {
        let clang_flags = flags.split(" --pim").next().unwrap();
        sandbox.sh(&format!(
            "{SYMBOLS}
             clang++ -O1 -g {clang_flags} -c $PROGRAMS/large.cc -o plain.o
             pimcc++ -O1 -g {flags} -c $PROGRAMS/large.cc
             [ $(llvm-dwarfdump large.o | grep -c DW_TAG_compile_unit) -ge 2 ]
             llvm-dwarfdump --verify large.o; diff <(symbols plain.o) <(symbols large.o)
             g++ -no-pie plain.o strong.cc -o plain; g++ -no-pie large.o strong.cc -Wl,--gc-sections
             pimcc++ -no-pie large.o strong.cc -Wl,--icf=safe -fuse-ld=lld -Wl,--fatal-warnings -o by_lld
             diff <(./plain) <(./a.out); diff <(./plain) <(./by_lld)"
        ));
        if !flags.contains("count") {
            let events = sandbox.events("./a.out");
            assert!(sandbox.functions_in("a.out", &events).len() > 61);
        }
    }
}

#[test]
fn the_number_of_cores_changes_nothing() {
    Sandbox::new().sh("core=$(taskset -cp $$ | grep -oE '[0-9]+$')
         taskset -c $core pimcc++ -O1 -c $PROGRAMS/large.cc -o one.o
         pimcc++ -O1 -c $PROGRAMS/large.cc -o all.o; cmp one.o all.o");
}

#[test]
fn the_back_ends_errors_are_still_clangs() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.h", "void f() { __asm__(\"nonsense\"); }");
    let errors = ["clang++", "pimcc++"]
        .map(|cxx| sandbox.fails(&format!("{cxx} -O1 -include bad.h -c $PROGRAMS/large.cc")));
    assert_eq!(errors[0], errors[1]);
}
