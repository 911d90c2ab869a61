//! Profiles that would mislead are named as such, and true ones are not.

use crate::support::Sandbox;

const SOLVE: &str = "pimtool solve -c pimprofstats.out -p pim -r pimprofreuse.out";

/// A caller that enters a kernel `calls` times, which runs 600,000 instructions within the region
/// of interest and is ten times faster on PIM. The caller runs `between` instructions in all.
fn caller_and_kernel(calls: u64, between: u64) -> Sandbox {
    let stats = |kernel_ns: u64| {
        format!(
            "Thread 0\n0 0 0 0 {0:016x} {0:016x}\n1 500 {between} 0 {1:016x} {0:016x}\n\
             2 {kernel_ns} 600000 0 {2:016x} {0:016x}\n",
            0, 0x77, 0x99
        )
    };
    let reuse = format!(
        "BBLSwitchCount - Thread 0\nfrom = 0 | 1:1\nfrom = 1 | 0:1 2:{calls}\nfrom = 2 | 1:{calls}\n"
    );
    let sandbox = Sandbox::new();
    (sandbox.write("pimprofstats.out", stats(200_000)))
        .write("pim", stats(20_000))
        .write("pimprofreuse.out", reuse);
    sandbox
}

#[test]
fn real_loop_profiles_raise_no_doubt() {
    let said = Sandbox::new().sh(
        "cd $ROOT/examples/search
        pimtool solve -c cpu/pimprofstats.out -p pim/pimprofstats.out -r cpu/pimprofreuse.out 2>&1",
    );
    assert!(
        said.contains("6.40x over CPU only") && !said.contains("warning"),
        "{said}"
    );
}

#[test]
fn short_regions_and_markers_get_their_shares() {
    let said = caller_and_kernel(30_000, 200_000).sh(&format!("{SOLVE} -o decisions 2>&1"));
    for expected in [
        "100.0% of the time",
        "15.0% of the instructions",
        "pimtool choose",
    ] {
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn switches_from_before_the_region_of_interest_give_no_decisions() {
    let sandbox = caller_and_kernel(50_001, 9);
    let error = sandbox.fails(&format!("{SOLVE} -o decisions"));
    assert!(
        error.contains("50002 times, but it ran only 9 instructions"),
        "{error}"
    );
    assert!(error.contains("--switches") && !sandbox.path("decisions").exists());
    let said = sandbox.sh(&format!("{SOLVE} 2>&1"));
    assert!(
        said.contains("warning: pimprofstats.out: control passes"),
        "{said}"
    );
}

#[test]
fn code_that_ran_only_before_the_region_of_interest_does_no_harm() {
    let sandbox = caller_and_kernel(1, 9);
    let said = sandbox.sh(&format!(
        "for n in 3 4; do printf '%d 0 0 0 %016x %016x\\n' $n 55 $n | tee -a pim >> pimprofstats.out; done
        printf 'from = 0 | 3:1\\nfrom = 3 | 0:1 4:90000\\nfrom = 4 | 3:90000\\n' >> pimprofreuse.out
        {SOLVE} -o decisions 2>&1"
    ));
    assert!(!said.contains("warning"), "{said}");
}
