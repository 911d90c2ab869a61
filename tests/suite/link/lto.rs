//! `-flto`: bitcode objects, marked by their link.

use crate::passes::opt::assert_has;
use crate::support::Sandbox;

const KINDS: [&str; 2] = ["full", "thin"];

/// `small` is inlined only by link-time optimisation, and `large` never.
fn sandbox() -> Sandbox {
    with_sources(Sandbox::new())
}

fn with_sources(sandbox: Sandbox) -> Sandbox {
    sandbox.write("small.c", "int small(int x) { return 3 * x; }\n");
    sandbox.write(
        "large.c",
        "volatile int sink;
         __attribute__((noinline)) int large(int n) {
           for (int i = 0; i < n; i++) sink = i;
           return n;
         }\n",
    );
    sandbox.write(
        "main.c",
        "int small(int), large(int);
         int main(int count, char **words) { return large(small(count)) - 3; }\n",
    );
    sandbox.write(
        "unused.c",
        "#include <stdio.h>
         __attribute__((constructor)) static void greet(void) { puts(\"linked\"); }\n",
    );
    sandbox
}

/// The marked functions of `a.out`, after a balanced run of it. `small` counts only if it is
/// called, since ThinLTO keeps a copy of what it has inlined.
#[track_caller]
fn marked(sandbox: &Sandbox, build: &str) -> String {
    let listed = sandbox.sh(&format!(
        "rm -f a.out *.a\n{build}\npimtool trace ./a.out 2>verdict
         pimtool blocks a.out | awk 'NR > 1 {{ print $NF }}' | sort -u"
    ));
    assert_has(
        &sandbox.sh("cat verdict"),
        "roi_ends=1 mismatches=0 status=0",
    );
    assert_eq!(sandbox.temporary_files(), 0);
    let calls_small = sandbox.sh("objdump -d a.out").contains(" <small>\n");
    let names = listed.split_whitespace();
    Vec::from_iter(names.filter(|&name| name != "small" || calls_small)).join(" ")
}

#[test]
fn every_linker_gives_optimised_and_marked_code() {
    let sandbox = sandbox();
    for kind in KINDS {
        sandbox.sh(&format!("pimcc -O2 -flto={kind} -c small.c large.c main.c"));
        assert!(sandbox.read("main.o").starts_with(b"BC"));
        for link in [
            "",
            "-fuse-ld=lld -Wl,--color-diagnostics",
            "-flto -fuse-ld=bfd -Wl,--reduce-memory-overheads",
            "-flto -fuse-ld=gold -no-pie",
        ] {
            let build = format!("pimcc {link} small.o large.o main.o");
            assert_eq!(marked(&sandbox, &build), "large main", "{kind} {link}");
        }
        sandbox.fails("pimcc -fuse-ld=bfd small.o large.o main.o");
    }
}

#[test]
fn each_file_keeps_its_own_settings() {
    let sandbox = sandbox();
    for kind in KINDS {
        let compile = format!("pimcc -O2 -flto={kind} -c");
        let build = format!(
            "{compile} main.c --pim-granularity=function
             {compile} small.c large.c --pim-marker=none
             pimcc main.o small.o large.o --pim-granularity=loop"
        );
        assert_eq!(marked(&sandbox, &build), "main");
        let settings = sandbox.sh("pimtool blocks --settings a.out");
        assert!(settings.contains("=function") && !settings.contains("=loop"));

        let build =
            format!("{compile} main.c small.c large.c --pim-skip=large.c; pimcc ma*.o sm*.o la*.o");
        assert_eq!(marked(&sandbox, &build), "main");
        let build =
            format!("{compile} main.c small.c large.c --pim-roi=small; pimcc ma*.o sm*.o la*.o");
        assert_eq!(marked(&sandbox, &build), "large main small");

        let counted = sandbox.sh(&format!(
            "rm -f pimcc*; {compile} main.c small.c large.c --pim-marker=count --coverage
             pimcc --coverage main.o small.o large.o; ./a.out; ls pimcc*
             pimtool blocks --settings a.out"
        ));
        assert!(!counted.contains("pimprof"), "{counted}");
    }
}

#[test]
fn a_choice_in_the_source_holds_for_its_file_alone() {
    let build = r#"echo '__attribute__((annotate("pimcc_only"))) void chosen(void) {}' >>large.c
        pimcc -O2 -flto -fno-inline main.c small.c large.c"#;
    assert_eq!(marked(&sandbox(), build), "chosen main small");
}

#[test]
fn archives_give_only_what_is_needed() {
    let sandbox = sandbox();
    sandbox.sh(
        "pimcc -O2 -flto=thin -c main.c small.c; pimcc -O2 -flto -c unused.c; pimcc -O2 -c large.c",
    );
    for (flags, link, expected) in [
        ("rcs", "libx.a libx.a", "large main"),
        ("rcsT", "-flto -fuse-ld=bfd -L. -lx", "large main"),
        (
            "rcs",
            "-Wl,--whole-archive -L . -l:libx.a -Wl,--no-whole-archive",
            "linked greet large main",
        ),
    ] {
        let build = format!(
            "llvm-ar {flags} libx.a small.o large.o unused.o; md5sum libx.a >sum
             pimcc main.o {link}; md5sum --check --quiet sum"
        );
        assert_eq!(marked(&sandbox, &build), expected, "{link}");
    }
}

#[test]
fn bitcode_is_marked_however_it_was_made() {
    let sandbox = sandbox();
    for compile in [
        "clang -O2 -flto=thin -c main.c small.c; clang -O2 -flto -c large.c",
        "pimcc -O2 -flto=thin -save-temps -c main.c small.c large.c",
        "pimcc -O2 -flto -ffat-lto-objects -c main.c small.c large.c",
        "clang -O2 -S -emit-llvm main.c small.c large.c; pimcc -O2 -flto=thin -c *.ll",
    ] {
        let build = format!("{compile}\npimcc -O2 -flto main.o small.o large.o");
        assert_eq!(marked(&sandbox, &build), "large main", "{compile}");
    }
    let build = "pimcc -O2 -flto -c *.ll --pim-skip=large; pimcc main.o small.o large.o";
    assert_eq!(marked(&sandbox, build), "main");
    let build =
        "pimcc -O2 -flto -ffat-lto-objects main.c small.c large.c -c; pimcc main.o small.o large.o";
    assert_eq!(marked(&sandbox, build), "large main small");
}

#[test]
fn libraries_and_partial_links_are_marked() {
    let sandbox = sandbox();
    for kind in KINDS {
        let lto = format!("pimcc -O2 -fPIC -flto={kind}");
        let build = format!("{lto} -r small.c large.c -o both.o; pimcc main.c both.o");
        assert_eq!(marked(&sandbox, &build), "large main small");
        let build = format!("{lto} -shared small.c large.c -o x.so; {lto} main.c ./x.so");
        assert_eq!(marked(&sandbox, &build), "main");
        assert_has(&sandbox.sh("pimtool blocks x.so"), " large\n");
    }
}

#[test]
fn another_target_stays_what_it_is() {
    let sandbox = sandbox();
    for (target, machine) in [("--target=aarch64-linux-gnu", "AArch64"), ("-m32", "80386")] {
        let header = sandbox.sh(&format!(
            "pimcc {target} -O2 -flto=thin --pim-marker=none -fuse-ld=lld -r main.c small.c large.c
             readelf -h a.out"
        ));
        assert_has(&header, machine);
    }
}

#[test]
fn exceptions_stay_balanced() {
    let sandbox = sandbox();
    for flags in ["-flto -O2", "-flto=thin -O2 -g -fwhole-program-vtables"] {
        sandbox.sh(&format!(
            r#"pimcc++ {flags} "$PROGRAMS/balance/exceptions.cc" && pimtool trace ./a.out"#
        ));
    }
}

#[test]
fn early_passes_run_in_the_compile_and_late_ones_once_in_the_link() {
    let sandbox = with_sources(crate::passes::opt::sandbox());
    for kind in KINDS {
        let flags = "--pim-load=plugins/libhello_plugin.so --pim-passes=hello,trace";
        let compile = format!("pimcc -O2 -flto={kind} {flags} -c small.c large.c main.c 2>&1");
        assert_eq!(sandbox.sh(&compile), "");
        assert_has(&sandbox.fails("pimcc *.o"), "add --pim-load=/");
        for link in [
            "mkdir -p sub; cd sub; pimcc ../*.o -o ../a.out --pim-load=../plugins/libhello_plugin.so".to_owned(),
            format!("pimcc {flags} *.o"),
        ] {
            let report = sandbox.sh(&format!("{link} 2>&1"));
            assert_eq!(report.matches("hello, main").count(), 1, "{report}");
            assert_eq!(
                sandbox.sh("./a.out"),
                "enter main\nenter small\nenter large\n"
            );
        }
    }
}

#[test]
fn the_output_depends_on_neither_jobs_nor_the_cache() {
    let sandbox = sandbox();
    sandbox.sh(r#"pimcc -O2 -g -flto=thin -c main.c small.c large.c
        link() { pimcc -flto=thin -fuse-ld=lld main.o small.o large.o "$@"; }
        link -flto-jobs=1 -o one
        for round in cold warm; do link -flto-jobs=3 -Wl,--thinlto-cache-dir=kept; cmp one a.out; done
        sed -i s/3/4/ small.c && pimcc -O2 -flto=thin -c small.c
        link -Wl,--thinlto-cache-dir=kept
        ./a.out || [ $? = 1 ] && ! cmp -s one a.out"#);
    assert_eq!(sandbox.sh("./a.out || echo $?"), "1\n");
}

#[test]
fn the_cache_sees_a_change_in_a_file_that_the_settings_name() {
    let sandbox = sandbox();
    sandbox.sh("pimcc -O2 -flto=thin main.c small.c large.c");
    let ids = sandbox.ids("a.out");
    for (compile, link) in [
        ("clang", "--pim-regions=chosen"),
        ("pimcc --pim-regions=chosen", ""),
    ] {
        let build = |function: &str| {
            let id = ids[function];
            format!(
                "printf 'Region Hash(hi) Hash(lo)\\nfunction {id:#x} 0\\n' >chosen
                 {compile} -O2 -flto=thin -c main.c small.c large.c
                 pimcc -flto=thin -Wl,--thinlto-cache-dir=kept {link} main.o small.o large.o"
            )
        };
        assert_eq!(marked(&sandbox, &build("large")), "large");
        assert_eq!(marked(&sandbox, &build("main")), "main");
    }
}

#[test]
fn a_shared_start_of_the_back_end_gives_llcs_code() {
    sandbox().sh(
        r#"for flags in -O0 '-O2 -g' '-O3 -march=haswell -fno-pie -no-pie'; do
          pimcc++ -w $flags -flto=thin -c "$PROGRAMS/balance/exceptions.cc" -xc large.c small.c
          pimcc++ $flags -flto=thin -flto-jobs=1 exceptions.o large.o small.o -rdynamic -o shared
          pimcc++ $flags -flto=thin --pim-split=never exceptions.o large.o small.o -rdynamic
          cmp shared a.out
        done"#,
    );
}

#[test]
fn a_head_start_gives_the_same_bitcode() {
    // An `-o` that is joined to its value takes the general way.
    sandbox().sh("for kind in full thin; do
           pimcc -O2 -g -flto=$kind --pim-granularity=loop -MD -c large.c -o quick.o
           pimcc -O2 -g -flto=$kind --pim-granularity=loop -c large.c -oplain.o
           cmp quick.o plain.o; grep -q '^quick.o: large.c' quick.d
         done");
}

#[test]
fn a_split_at_link_time_changes_nothing() {
    let sandbox = sandbox();
    for kind in KINDS {
        let build = format!("pimcc -O2 -flto={kind} --pim-split=always main.c small.c large.c");
        assert_eq!(marked(&sandbox, &build), "large main");
    }
}

#[test]
fn another_linker_fails_with_a_name_that_says_why() {
    let sandbox = sandbox();
    sandbox.sh("clang -O2 -c main.c small.c; clang -O2 -S -emit-llvm large.c");
    for (compile, link) in [
        ("-flto large.c", ""),
        ("-flto=thin large.c", "-fuse-ld=lld -Wl,--gc-sections"),
        ("-flto=thin large.ll", "-fuse-ld=gold -shared"),
        (
            "-flto -ffat-lto-objects large.c",
            "-fuse-ld=lld -ffat-lto-objects",
        ),
    ] {
        let build = format!("pimcc -O2 -c {compile}; clang -flto {link} main.o small.o large.o");
        assert_has(&sandbox.fails(&build), "must_be_linked_by_pimcc");
    }
    // The machine code of a fat object is marked already, and `none` asks for no markers.
    sandbox.sh("clang main.o small.o large.o; pimtool blocks a.out | grep -w large");
    sandbox.sh("pimcc -O2 -flto --pim-marker=none -c large.c; clang -flto main.o small.o large.o");
}

#[test]
fn bitcode_of_the_first_release_keeps_its_settings() {
    let sandbox = sandbox();
    for kind in KINDS {
        let build = format!(r#"pimcc -O2 -flto main.c small.c "$PROGRAMS/link/released-{kind}.o""#);
        assert_eq!(marked(&sandbox, &build), "large main");
        assert_has(&sandbox.sh("pimtool blocks --settings a.out"), "=loop");
    }
}

#[test]
fn a_member_stays_when_its_only_reference_is_optimised_away() {
    let sandbox = sandbox();
    sandbox.sh(
        "echo 'void anchor(void) {}' >>unused.c; pimcc -c unused.c; llvm-ar rcs kept.lib unused.o
         echo 'void anchor(void); void dead(void) { anchor(); }' >>main.c",
    );
    for link in ["-flto", "-flto=thin -fuse-ld=lld"] {
        let run = |compiler| {
            sandbox.sh(&format!(
                "{compiler} -O2 {link} main.c small.c large.c kept.lib; ./a.out"
            ))
        };
        assert_eq!([run("clang"), run("pimcc")], ["linked\n"; 2]);
    }
}

#[test]
fn a_link_needs_no_proc() {
    let build = "pimcc -O2 -flto=thin -c main.c small.c; pimcc -O2 -flto -c large.c
        unshare -rm sh -c 'mount -t tmpfs none /proc &&
          pimcc -flto=thin -Wl,--thinlto-cache-dir=kept main.o small.o large.o'";
    assert_eq!(marked(&sandbox(), build), "large main");
}

#[test]
fn cmake_builds_once_with_interprocedural_optimization() {
    let sandbox = sandbox();
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)
         project(demo C)
         set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
         add_library(parts small.c large.c)
         add_executable(a.out main.c)
         target_link_libraries(a.out parts)\n",
    );
    let build = "CC=pimcc cmake -GNinja -DCMAKE_BUILD_TYPE=Release . >log; ninja >log; ninja >log";
    assert_eq!(marked(&sandbox, build), "large main");
    assert_has(&sandbox.sh("cat log"), "no work to do");
}

#[test]
fn a_depfile_names_the_bitcode() {
    let listed = sandbox().sh(
        "pimcc -flto=thin -c main.c small.c large.c; llvm-ar rcs 'a b.a' small.o large.o
         pimcc main.o 'a b.a' -Wl,--dependency-file=deps; cat deps; make -qf deps a.out",
    );
    assert!(listed.contains(" main.o \\\n a\\ b.a \\\n") && !listed.contains("pimcc-"));
}

#[test]
fn what_cannot_be_marked_is_refused() {
    let sandbox = sandbox();
    sandbox.sh("pimcc -O2 -flto=thin -c main.c small.c large.c; echo 'INPUT(main.o small.o large.o)' >all.ld");
    for (link, expected) in [
        ("main.o large.o", "undefined reference to `small'"),
        ("main.o small.o small.o large.o", ">>> defined in small.o"),
        ("-fuse-ld=lld all.ld", "a linker script brings in bitcode"),
        ("-flto all.ld", "file format not recognized"),
        (
            "-fuse-ld=lld *.o -Wl,--lto-emit-asm",
            "emit-asm would leave bitcode unmarked",
        ),
    ] {
        assert_has(&sandbox.fails(&format!("pimcc {link}")), expected);
        assert!(!sandbox.path("a.out").exists());
    }

    // The lowest bit of the second digit in "LLVM22", six bits a letter.
    let (mut bitcode, bit) = (sandbox.read("main.o"), 96 + 27 + 5 + 6 + 5 * 6);
    bitcode[bit / 8] ^= 1 << (bit % 8);
    sandbox.write("newer.o", bitcode);
    let error = sandbox.fails("pimcc newer.o -flto");
    assert!(
        error.contains("from LLVM 23.") && error.contains("LLVM 22"),
        "{error}"
    );
}
