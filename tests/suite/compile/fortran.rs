//! pimflang, beside flang.

use crate::support::Sandbox;

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh("cp $PROGRAMS/compile/fortran/* .");
    sandbox
}

#[test]
fn make_builds_modules_with_openmp_and_c_and_the_roi_ends() {
    let sandbox = project();
    sandbox.write(
        "Makefile",
        "app: main.o field.o offset.o\n\t$(FC) $(FFLAGS) $^ -o $@\nmain.o: field.o\n\
         %.o: %.f90\n\t$(FC) $(FFLAGS) -c $<\n",
    );
    let output = sandbox.sh("make -s FC=pimflang CC=pimcc FFLAGS='-O2 -g -fopenmp'; ./app");
    assert_eq!(output, "144\n");
    let ids = sandbox.ids("app");
    assert!(
        ids.contains_key("offset") && ids.keys().any(|name| name.contains("relax")),
        "{ids:?}"
    );
    assert!(sandbox.sh("pimtool blocks app").contains("field.f90:7"));
    for arguments in ["", "stop"] {
        let summary = sandbox.sh(&format!(
            "OMP_NUM_THREADS=2 pimtool trace ./app {arguments} 2>&1"
        ));
        assert!(
            summary.contains("roi_ends=1") && summary.contains("mismatches=0"),
            "{summary}"
        );
    }
}

#[test]
fn cmake_builds_and_patterns_match_the_original_file() {
    let sandbox = project();
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nproject(app Fortran C)\n\
         add_executable(app main.f90 field.f90 offset.c)\n",
    );
    let output = sandbox.sh("pimtool init cmake > pimcc.cmake
         { cmake -G Ninja --toolchain pimcc.cmake -B out -DCMAKE_Fortran_FLAGS=--pim-skip=main.f90
           ninja -C out; } >&2; out/app");
    assert_eq!(output, "144\n");
    let marked = sandbox
        .functions_in("out/app", &sandbox.events("out/app"))
        .join(" ");
    assert!(
        marked.contains("relax") && !marked.contains("QQmain"),
        "{marked}"
    );
}

#[test]
fn without_markers_the_object_is_flangs() {
    let sandbox = project();
    for flags in ["", "-O2 -fopenmp -fPIC", "-O3 -march=haswell -ffast-math"] {
        sandbox.sh(&format!(
            "flang {flags} -c field.f90 -o expected.o
             pimflang --pim-marker=none --pim-passes=verify {flags} -c field.f90; cmp expected.o field.o"
        ));
    }
}

#[test]
fn every_option_of_flangs_back_end_reaches_llc() {
    let sandbox = project();
    sandbox.write(
        "waves.f90",
        "subroutine waves(a)\n real :: a(1000)\n a = sin(a)\nend subroutine\n",
    );
    sandbox.sh(
        "for flags in '-ffast-math -fveclib=libmvec' '-g -gsplit-dwarf' -fverbose-asm -fexperimental-loop-fusion \\
                      '-mllvm -print-after=finalize-isel'; do
           for fc in flang pimflang; do
             $fc -O2 $flags -c waves.f90 2> messages
             { nm -u waves.o | grep sin; ls waves.*; wc -l < messages; } > $fc.seen; rm -f waves.dwo
           done
           diff flang.seen pimflang.seen; pimtool blocks waves.o
         done",
    );
}

#[test]
fn a_subroutine_that_ends_the_program_ends_the_roi() {
    let sandbox = project();
    sandbox.write("calls.f90", "call finish\nend\n");
    for (last, form) in [("call exit(0)", "-c"), ("stop", "-shared -fPIC")] {
        sandbox.write("finish.f90", format!("subroutine finish\n{last}\nend\n"));
        let summary = sandbox.sh(&format!(
            "pimflang -O2 {form} finish.f90 -o finish.o; pimflang calls.f90 ./finish.o; pimtool trace ./a.out 2>&1"
        ));
        assert!(summary.contains("roi_ends=1"), "{last}: {summary}");
    }
}

#[test]
fn an_openmp_body_has_a_line() {
    let sandbox = project();
    sandbox.sh("pimflang -O2 -g -fopenmp --pim-granularity=loop -c field.f90");
    let rows = sandbox.rows("blocks field.o");
    assert!(
        rows.len() > 2 && rows.iter().all(|row| row["line"].as_u64() > Some(0)),
        "{rows:?}"
    );
}

#[test]
fn early_passes_and_lto_work() {
    let sandbox = project();
    for flags in ["--pim-roi='*relax'", "-flto -fuse-ld=lld"] {
        let script =
            format!("pimcc -c offset.c; pimflang -O2 {flags} field.f90 main.f90 offset.o; ./a.out");
        assert_eq!(sandbox.sh(&script), "144\n");
        assert!(
            !sandbox
                .functions_in("a.out", &sandbox.events("./a.out"))
                .is_empty()
        );
    }
}

#[test]
fn diagnostics_are_flangs() {
    let sandbox = project();
    sandbox.write("bad.f90", "implicit none\nx = 1\nend\n");
    for arguments in [
        "-c bad.f90",
        "-bogus -c field.f90",
        "-lm -c field.f90 absent.f90",
    ] {
        let [theirs, ours] =
            ["flang", "pimflang"].map(|compiler| sandbox.fails(&format!("{compiler} {arguments}")));
        assert_eq!(ours, theirs);
    }
}
