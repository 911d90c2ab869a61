//! The kinds of marker for other simulators, offloading, and MPI.

mod gem5;
pub mod mpi;
mod sniper;
mod zsim;

use crate::support::Sandbox;

/// Programs that run the same markers every time, and drop frames in every way.
const UNWINDING: [&str; 2] = [
    "pimcxx -O1 $PROGRAMS/balance/exceptions.cc",
    "pimcc -O0 $PROGRAMS/balance/contexts.c",
];

const KERNELS: &str = "pimcxx -O2 $PROGRAMS/simulators/kernels.cc";

/// Each event of a run that passes the check, in order, as its thread, a colon and `awk_value`.
#[track_caller]
fn told(sandbox: &Sandbox, program: &str, awk_value: &str) -> String {
    let script = format!(
        "pimtool trace --lockstep -o events {program} 2>&1 | tee /dev/stderr | grep -q mismatches=0
         awk '{{ print $1 \":\" {awk_value} }}' events | xargs"
    );
    sandbox.sh(&script).trim_end().to_owned()
}

/// Writes the file `decisions` for the regions of a.out, with those on PIM that `is_on_pim` takes.
fn decide(sandbox: &Sandbox, is_on_pim: impl Fn(u64, u64) -> bool) {
    let mut text = "Decision Hash(hi) Hash(lo)\nC 0 0\nC 1 1\n".to_owned();
    for row in sandbox.rows("blocks a.out") {
        let function = u64::from_str_radix(row["function_id"].as_str().unwrap(), 16).unwrap();
        let block = row["block_id"].as_u64().unwrap();
        let side = if is_on_pim(function, block) { 'P' } else { 'C' };
        text += &format!("{side} {function:#x} {block}\n");
    }
    sandbox.write("decisions", text);
}

/// Puts about half of all regions on PIM, with no pattern.
fn scattered(function: u64, block: u64) -> bool {
    function != 1 && (function ^ block).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63 == 1
}

#[test]
fn flags_that_a_kind_cannot_follow_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int main(void) {}").write("file", "");
    for (flags, expected) in [
        ("--pim-marker=count --pim-offload=f", "--pim-offload needs"),
        (
            "--pim-marker=sniper --pim-decisions=file",
            "need --pim-marker",
        ),
        ("--pim-offload=f --pim-decisions=file", "leave one out"),
        (
            "--pim-marker=gem5 --pim-offload=f --pim-regions=file",
            "leave one out",
        ),
    ] {
        let message = sandbox.fails(&format!("pimcc {flags} a.c"));
        assert!(message.contains(expected), "{message}");
    }
    let warning = sandbox.sh("pimcc --pim-marker=zsim --pim-offload=absent a.c 2>&1");
    assert!(warning.contains("--pim-offload=absent"), "{warning}");
}
