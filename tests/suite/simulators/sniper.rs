//! Stock Sniper's markers and script, and offloading in PIMProf's Sniper.

use super::{KERNELS, UNWINDING, decide, scattered, told};
use crate::support::Sandbox;

#[test]
fn command_4_carries_the_same_regions() {
    let sandbox = Sandbox::new();
    for build in UNWINDING {
        sandbox.sh(build);
        let mut expected = sandbox.events("./a.out");
        for event in expected.iter_mut().filter(|event| event.command >= 1024) {
            event.rcx = 0xb500_0000 + 2 * event.rcx + u64::from(event.command - 1024);
            event.command = 4;
        }
        sandbox.sh(&format!("{build} --pim-marker=sniper"));
        assert!(sandbox.events("./a.out") == expected, "{build}");
    }
}

#[test]
fn the_script_writes_the_forks_files_for_the_region_of_interest() {
    let sandbox = Sandbox::new();
    let replay = "python3 -B $PROGRAMS/simulators/replay.py regions.py";
    sandbox.sh(&format!(
        "pimtool init sniper > regions.py
         {KERNELS} --pim-marker=sniper --pim-roi=kernel_recursive
         pimtool trace --lockstep -o events --switches traced ./a.out thread; {replay} events"
    ));
    // The stand-in does 100 instructions in 100 ns before each event.
    let in_roi =
        sandbox.sh("awk '$2 == 1 { start = NR } $2 == 2 { print 100 * (NR - start), 100 * (NR - start) }' events");
    let charged = sandbox
        .sh("awk 'NF == 6 { time += $2; count += $3 } END { print time, count }' pimprofstats.out");
    assert_eq!(charged, in_roi);
    let by_script = sandbox.sh(
        r#"awk 'NF == 6 && FILENAME ~ /stats/ { id[$1] = $5 }
             /^BBLSwitch/ { thread = $4 }
             /^from/ { for (i = 5; i <= NF; i++) { split($i, to, ":"); print thread, id[$3], id[to[1]], to[2] } }
            ' pimprofstats.out pimprofreuse.out | sort"#,
    );
    let by_trace =
        sandbox.sh("awk '/:/ { gsub(/:[0-9]+/, \"\"); print $1, $2, $3, $4 }' traced | sort");
    assert!(by_trace.contains("\n1 "), "{by_trace}");
    assert_eq!(by_script, by_trace);
    assert!(
        sandbox
            .sh("pimtool profile a.out pimprofstats.out")
            .contains("kernel_recursive")
    );
    sandbox.sh("pimtool solve --cpu pimprofstats.out --pim pimprofstats.out --reuse pimprofreuse.out -o decisions");
    sandbox.sh(
        "pimtool report a.out pimprofstats.out -o page.html; grep -q kernel_recursive page.html",
    );

    let warning = sandbox.sh(&format!(
        "rm pimprof*; awk '$2 == 1 {{ print; getline; next }} 1' events > cut; {replay} cut 2>&1"
    ));
    assert!(warning.contains("pimtool trace"), "{warning}");
    assert!(!sandbox.path("pimprofstats.out").exists());
}

#[test]
fn an_offloaded_function_is_one_region_on_pim() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{KERNELS} --pim-only=measured --pim-offload=kernel_leaf"
    ));
    assert_eq!(
        told(&sandbox, "./a.out recursion", r#"$2 "/" ($4 + 0)"#),
        "0:1/0 0:1024/1 0:1026/1 0:1027/1 0:1026/1 0:1027/1 0:1025/1 0:2/0"
    );
}

#[test]
fn offloaded_blocks_keep_their_events_and_their_cost() {
    let sandbox = Sandbox::new();
    let build = "pimcc -O2 $PROGRAMS/simulators/sorting.c";
    let instructions = || -> f64 {
        let count =
            "valgrind --tool=callgrind --toggle-collect=main --callgrind-out-file=counted ./a.out
            sed -n 's/^summary: //p' counted";
        sandbox.sh(count).trim().parse().unwrap()
    };
    sandbox.sh(build);
    let (profiled, events) = (instructions(), sandbox.events("./a.out"));
    let by_function = |function: u64, _| function != 1 && function >> 50 & 1 == 1;
    for (is_on_pim, most) in [
        (by_function as fn(u64, u64) -> bool, 1.02),
        (scattered, 1.2),
    ] {
        sandbox.sh(build);
        decide(&sandbox, is_on_pim);
        sandbox.sh(&format!("{build} --pim-decisions=decisions"));
        let offloaded = sandbox.events("./a.out");
        let mut ids = std::collections::HashMap::new();
        assert_eq!(offloaded.len(), events.len());
        for (old, new) in events.iter().zip(&offloaded).filter(|(old, _)| old.rbx > 1) {
            assert_eq!(
                (new.command, new.rcx),
                (old.command + 2, is_on_pim(old.rbx, old.rcx).into())
            );
            assert_eq!(
                *ids.entry(new.rbx).or_insert((old.rbx, old.rcx)),
                (old.rbx, old.rcx)
            );
        }
        let ratio = instructions() / profiled;
        assert!(ratio < most, "{ratio}");
    }
}
