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
    sandbox.fails("./a.out recursion");
    sandbox.sh("truncate -s $((0xffff6000)) device; ./a.out recursion");
}

#[test]
fn chosen_regions_get_ids_that_pimtool_maps_back() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{KERNELS} --pim-marker=count; ./a.out recursion
         pimtool choose a.out pimcc.counts -o regions
         {KERNELS} --pim-regions=regions; pimtool trace -o sniper ./a.out recursion
         {KERNELS} --pim-regions=regions --pim-marker=gem5"
    ));
    let rows = sandbox.rows("blocks a.out");
    let mut ids: Vec<_> = rows
        .iter()
        .filter_map(|it| it["work_id"].as_u64())
        .collect();
    ids.sort_unstable();
    assert!(
        ids.len() > 1 && ids.iter().copied().eq(0..rows.len() as u64),
        "{ids:?}"
    );
    let region_of = |work_id| {
        let row = rows.iter().find(|it| it["work_id"] == work_id).unwrap();
        format!(
            "{} {:016x}\n",
            row["function_id"].as_str().unwrap(),
            row["block_id"].as_u64().unwrap()
        )
    };
    let begun = sandbox.events("--num-work-ids=99 ./a.out recursion");
    let begun = begun.iter().filter(|event| event.command == 90);
    let begun: std::collections::BTreeSet<_> = begun.map(|event| region_of(event.rbx)).collect();
    let started = sandbox.sh("awk '$2 == 1024 && $3 !~ /^0*1$/ { print $3, $4 }' sniper | sort -u");
    assert_eq!(String::from_iter(begun), started);
}
