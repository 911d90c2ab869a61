//! gem5's work items, as instructions and as loads.

use super::{KERNELS, told};
use crate::support::Sandbox;

/// Shows a work item's begin as `+ID` and its end as `-ID`.
const WORK: &str = r#"($2 < 90 ? $2 : ($2 == 90 ? "+" : "-") ($3 + 0))"#;
const OFFLOAD: &str = "--pim-offload=kernel_leaf,kernel_recursive";

#[test]
fn the_outermost_entry_of_each_thread_is_a_work_item() {
    let sandbox = Sandbox::new();
    let unwound = "0:64 0:+1 0:-1 0:+0 0:-0 0:65";
    for flags in [
        "gem5 -static",
        "gem5-kvm -Wl,--gc-sections",
        "gem5-kvm-se -fPIC",
    ] {
        sandbox.sh(&format!("{KERNELS} {OFFLOAD} --pim-marker={flags}"));
        for (case, expected) in [
            ("recursion", "0:64 0:+1 0:+0 0:-0 0:-1 0:+0 0:-0 0:65"),
            ("exception", unwound),
            ("longjmp", unwound),
            ("thread", "0:64 0:+1 1:+1 1:+0 1:-0 1:-1 0:-1 0:65"),
            ("fork", "0:64 0:+1 1:+1 1:-1 0:-1 0:65"),
        ] {
            let seen = told(&sandbox, &format!("./a.out {case}"), WORK);
            assert_eq!(seen, expected, "{flags} {case}");
        }
    }
    let report = sandbox.fails("pimtool trace --num-work-ids=1 ./a.out recursion");
    assert!(report.contains("num_work_ids to 2"), "{report}");
}

#[test]
fn without_named_regions_there_is_only_the_region_of_interest() {
    let sandbox = Sandbox::new();
    for (kind, expected) in [
        ("gem5", "0:64 0:65"),
        ("gem5-kvm", "0:64 0:65"),
        ("zsim", "0:1025 0:1026"),
        ("sde", "0:64206 0:57005"),
    ] {
        sandbox.sh(&format!(
            "{KERNELS} --pim-only=kernel_leaf --pim-marker={kind}"
        ));
        assert_eq!(told(&sandbox, "./a.out recursion", "$2"), expected);
    }
}

#[test]
fn the_kvm_form_reads_the_operations_range_of_the_device() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "clang -c $PROGRAMS/simulators/mock_device.c; {KERNELS} {OFFLOAD} mock_device.o --pim-marker=gem5-kvm"
    ));
    assert!(sandbox.fails("./a.out").contains("cannot map /dev/mem"));
    // A load past the end of the file faults. The ROI's operations lie below the work items'.
    sandbox.sh("truncate -s $((0xffff5000)) device; ./a.out");
    sandbox.fails("ulimit -c 0; ./a.out recursion");
    sandbox.sh("truncate -s $((0xffff6000)) device; ./a.out recursion");
}
