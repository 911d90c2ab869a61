//! A large file's code is generated in two halves, which must not show in the result.

use crate::support::Sandbox;

const SYMBOLS: &str = "symbols() { nm --defined-only $1 | cut -c18- | grep -Ev 'pimcc|GCC_except| \\.L|DW\\.ref|jumps.*labels' | sort; }";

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
