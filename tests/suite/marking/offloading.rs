//! Decisions reach the regions that they name, or the link fails.

use crate::support::Sandbox;

const MAIN: &str = "int kernel(int); int main(int n, char **v) { return kernel(n) == 12345; }";
const KERNEL: &str =
    "int kernel(int n) { int s = 0; for (int i = 0; i < 9; i++) s += n * i; return s; }";

/// Writes `decisions`, which puts all of `binary`'s functions on PIM but `main`.
fn decide(sandbox: &Sandbox, binary: &str) {
    let mut text = "BBLID Decision Hash(hi) Hash(lo)\n0 C 0 0\n1 P 1 1\n".to_owned();
    for (rank, row) in sandbox.rows(&format!("blocks {binary}")).iter().enumerate() {
        let id = u64::from_str_radix(row["function_id"].as_str().unwrap(), 16).unwrap();
        let side = if row["function"] == "main" { 'C' } else { 'P' };
        text += &format!(
            "{} {side} {} {}\n",
            rank + 2,
            id.cast_signed(),
            row["block_id"]
        );
    }
    sandbox.write("decisions", text);
}

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("main.c", MAIN)
        .write("kernel.c", KERNEL)
        .sh("pimcc main.c kernel.c -o app");
    decide(&sandbox, "app");
    sandbox
}

#[test]
fn decided_regions_get_balanced_offload_markers() {
    use pimcc::passes::RegionId;
    let sandbox = Sandbox::new();
    for granularity in ["block", "loop", "function"] {
        let build =
            format!("pimcc++ -O1 --pim-granularity={granularity} $PROGRAMS/balance/exceptions.cc");
        sandbox.sh(&build);
        decide(&sandbox, "a.out");
        let (main, mut expected) = (sandbox.ids("a.out")["main"], sandbox.events("./a.out"));
        for event in expected.iter_mut().filter(|event| event.command >= 1024) {
            let id = RegionId::new(event.rbx, event.rcx).offload_id();
            (event.command, event.rcx, event.rbx) =
                (event.command + 2, (event.rbx != main).into(), id);
        }
        sandbox.sh(&format!("PIMPROFDECISION=decisions {build}"));
        assert_eq!(sandbox.events("./a.out"), expected, "{granularity}");
    }
}

#[test]
fn a_file_that_does_not_fit_fails_the_link() {
    let sandbox = project();
    let link = |script: &str| {
        let message = sandbox.fails(&format!("D=--pim-decisions=decisions; {script} -o app"));
        assert!(
            !sandbox.path("app").exists() && message.contains("--pim-program"),
            "{message}"
        );
        message
    };
    let changed =
        link("pimcc $D -Ds=s,t=1 -c main.c; sed s/9/8/ kernel.c > k.c; pimcc $D main.o k.c");
    assert!(
        changed.contains("only in part") && changed.contains("granularity: kernel"),
        "{changed}"
    );
    let forgotten = link("pimcc -c kernel.c; pimcc main.o kernel.o");
    assert!(forgotten.contains("rebuild them: kernel"), "{forgotten}");
    assert!(
        link("pimcc $D --pim-granularity=loop main.c kernel.c").contains("does not fit app at all")
    );
}

#[test]
fn other_programs_of_the_build_still_link() {
    let sandbox = project();
    sandbox.write("probe.c", "int main(void) { return 0; }");
    let cc = "pimcc --pim-decisions=decisions --pim-program=app";
    sandbox.sh(&format!(
        "{cc} probe.c -o probe; {cc} main.c kernel.c -o app"
    ));
    assert!(
        sandbox
            .fails(&format!("{cc} probe.c -o app"))
            .contains("at all")
    );
    sandbox.sh("cc='pimcc --pim-decisions=decisions'
                $cc -shared -fPIC kernel.c -o libkernel.so; $cc main.c -L. -lkernel");
}

#[test]
fn editing_the_file_rebuilds_under_make_ninja_and_ccache() {
    let compile = "pimcc --pim-decisions=decisions -MD -MF kernel.d -c kernel.c";
    let make = format!("kernel.o: kernel.c\n\t{compile}\n-include kernel.d\n");
    let ninja = format!(
        "rule cc\n command = {compile}\n depfile = kernel.d\n deps = gcc\nbuild kernel.o: cc kernel.c\n"
    );
    let cached = "CCACHE_DIR=$PWD/cache ccache pimcc --pim-decisions=decisions -c kernel.c";
    for build in ["make", "ninja", cached] {
        project().write("Makefile", &make).write("build.ninja", &ninja).sh(&format!(
            "touch -d '1 minute ago' *; {build}; cp kernel.o before.o; touch -d '1 second ago' kernel.o
             sed -i 's/ P / C /' decisions; {build}
             cp kernel.o after.o; {compile}; cmp after.o kernel.o; ! cmp before.o after.o"
        ));
    }
}
