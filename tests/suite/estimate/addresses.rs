//! Address traces, read as their simulators read them.

use super::rows::{BUILD, BUILD_WAYS};
use crate::support::Sandbox;

const LINES: usize = 1 << 16;

fn number(word: &str) -> u64 {
    match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
        None => word.parse().unwrap(),
    }
}

#[test]
fn each_format_has_what_passes_its_caches() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD} --pim-roi=write_once $PROGRAMS/estimate/patterns.c -o patterns"
    ));
    let trace = |format: &str| -> Vec<Vec<String>> {
        let text = sandbox.sh(&format!("pimtool addresses --format {format} ./patterns"));
        text.lines()
            .map(|line| line.split(' ').map(String::from).collect())
            .collect()
    };
    // The stores go through 4 MB in order, so each line is written back one cache's size later.
    let first = number(&trace("ramulator2 --stop-after 1")[0][1]);
    let expected = |kept: usize| {
        let address = move |line: usize| first + 64 * line as u64;
        (0..LINES).map(move |line| (address(line), line.checked_sub(kept).map(address)))
    };
    for (format, (address, kind), names) in [
        ("ramulator-dram", (0, 1), ["R", "W"]),
        ("ramulator2", (1, 0), ["LD", "ST"]),
        ("dramsim3", (0, 1), ["READ", "WRITE"]),
    ] {
        let lines = trace(format);
        let wanted = expected(LINES / 2).flat_map(|(read, written)| {
            [Some((read, names[0])), written.map(|it| (it, names[1]))]
                .into_iter()
                .flatten()
        });
        assert!(
            lines
                .iter()
                .map(|line| (number(&line[address]), &*line[kind]))
                .eq(wanted),
            "{format}"
        );
        let cycles: Vec<_> = lines
            .iter()
            .filter_map(|line| Some(number(line.get(2)?)))
            .collect();
        assert!(cycles.is_sorted() && cycles.last().is_none_or(|&last| last > LINES as u64 / 2));
    }
    for (format, kept) in [("ramulator-cpu", LINES / 2), ("ramulator2-o3", 4096)] {
        let lines = trace(format);
        let found = lines
            .iter()
            .map(|line| (line[1].parse().unwrap(), line.get(2).map(|it| number(it))));
        assert!(found.eq(expected(kept)), "{format}");
        let others: u64 = lines.iter().map(|line| number(&line[0])).sum();
        assert!((2..8).contains(&(others / LINES as u64)), "{others}");
    }
}

#[test]
fn a_trace_without_times_has_the_same_accesses() {
    Sandbox::new().sh(&format!(
        "{BUILD} $PROGRAMS/estimate/workloads.c -o program
         for options in '--region gather ./program gather 0x80000 2' '--machine pim ./program sort 0x8000 1'; do
           pimtool addresses --format dramsim3 $options | sed -E 's/(EAD|RITE) .*//' > timed
           pimtool addresses --format ramulator-dram $options | cmp - timed
         done"
    ));
}

#[test]
fn a_functions_trace_has_the_inlined_copies_of_its_loops() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "copies.c",
        "volatile int cell;
         void work(void) { for (int i = 0; i < 1000; i++) cell = i; }
         int main(void) { work(); [[clang::noinline]] work(); }",
    );
    let lines = sandbox.sh(&format!(
        "{BUILD} -g --pim-granularity=loop copies.c; pimtool addresses --format ramulator-cpu-all --region work env ./a.out | wc -l"
    ));
    assert_eq!(lines, "2000\n");
}

#[test]
fn a_trace_can_be_of_one_region_and_can_stop_a_program_that_never_ends() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WAYS);
    let all = "pimtool addresses --format ramulator-cpu-all";
    let id =
        sandbox.sh("pimtool blocks --format csv ways touch | tail -1 | cut -d, -f1,2 | tr , :");
    for (region, stores) in [
        ("touch", "2000\n"),
        (id.trim(), "2000\n"),
        ("main", "2000\n"),
    ] {
        assert_eq!(
            sandbox.sh(&format!(
                "{all} --region {region} ./ways openmp | grep -c ' W$'"
            )),
            stores
        );
    }
    assert_eq!(
        sandbox.sh(&format!(
            "{all} --stop-after 5000 -o trace ./ways endless; wc -l < trace"
        )),
        "5000\n"
    );
    assert_eq!(
        sandbox.sh(&format!("{all} ./ways endless | head -7 | wc -l")),
        "7\n"
    );
    assert!(
        sandbox
            .fails(&format!("{all} --region child -o trace ./ways"))
            .contains("the trace is empty")
    );
    assert!(
        sandbox
            .fails(&format!("{all} -o ways ./ways"))
            .contains("would overwrite")
    );
    assert_eq!(sandbox.sh("wc -l < trace"), "5000\n");
}
