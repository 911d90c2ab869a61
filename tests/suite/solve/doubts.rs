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
        "BBLSwitchCount - Thread 0\nhead = 1, count = 1 | 1 2\nfrom = 0 | 1:1\nfrom = 1 | 0:1 2:{calls}\nfrom = 2 | 1:{calls}\n"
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

#[test]
fn traced_switches_replace_those_of_a_warm_up() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "volatile int v;
        __attribute__((noinline)) void kernel(void) { v++; }
        __attribute__((noinline)) void measured(void) { kernel(); v++; }
        int main(void) { for (int i = 0; i < 50000; i++) kernel(); measured(); }",
    );
    let said = sandbox.sh(&format!(
        "pimcc -O1 --pim-granularity=function --pim-roi=measured a.c -o a
        pimtool trace --switches switches ./a
        id() {{ pimtool blocks a $1 --format csv | awk -F, 'NR == 2 {{ print $1 }}'; }}
        stats() {{ printf 'Thread 0\\n'; printf '%d %d %d 0 %s 0000000000000000\\n' \
          0 9 9 $(id main) 1 50 20 $(id measured) 2 $1 600000 $(id kernel); }}
        stats 200000 > pimprofstats.out; stats 20000 > pim
        printf 'BBLSwitchCount - Thread 0\\nfrom = 0 | 1:1 2:50000\\nfrom = 1 | 0:1 2:1\\nfrom = 2 | 0:50000 1:1\\n' > pimprofreuse.out
        ! {SOLVE} -o decisions && {SOLVE} -o decisions --switches switches --switch-cost 1000 2>&1"
    ));
    assert!(
        said.contains("go to PIM") && !said.contains("control passes"),
        "{said}"
    );
    assert_eq!(sandbox.sh("awk '$1 == 2 { print $2 }' decisions"), "P\n");
    let error = sandbox.fails(&format!(
        "sed -i '3s/[0-9a-f]\\{{16\\}}/0123456789abcdef/' pimprofstats.out pim; {SOLVE} --switches switches"
    ));
    assert!(
        error.contains("regions that the simulation lacks"),
        "{error}"
    );
}

#[test]
fn reuse_segments_can_come_from_another_run() {
    let sandbox = Sandbox::new();
    let solve =
        "pimtool solve -c stock/pimprofstats.out -p pim/pimprofstats.out -r stock/pimprofreuse.out";
    let whole = sandbox.sh(&format!(
        "cp -r $ROOT/examples/search/* .; cp -r cpu stock; {solve}"
    ));
    let without = sandbox.sh(&format!(
        "sed -i /^head/d stock/pimprofreuse.out; {solve} 2>&1"
    ));
    assert!(without.contains("has no reuse segments") && !without.ends_with(&whole));
    assert_eq!(sandbox.sh(&format!("{solve} --segments cpu 2>&1")), whole);
}
