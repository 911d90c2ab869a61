//! `diff`, and the forms in which tables and charts are written.

use serde_json::Value;

use super::{built, named, text};
use crate::support::Sandbox;

const SIZED: &str = "volatile int sink;
template <int N> __attribute__((noinline)) void kernel() {
#pragma nounroll
  for (int i = 0; i < N; i++) sink = i;
}
__attribute__((noinline)) void same(int n) { while (n--) sink = n; }
#ifdef MORE
__attribute__((noinline)) void added() { sink = 1; }
#else
#define added()
#endif
int main(int argc, char **) { kernel<SIZE>(); same(argc); added(); }";

fn outline(row: &Value) -> (&str, Option<f64>) {
    (text(row, "matched"), row["ratio"].as_f64().map(f64::round))
}

#[test]
fn builds_are_matched_by_id_and_else_by_name_and_line() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a/k.cc", SIZED)
        .write("b/k.cc", format!("// Two more\n// lines.\n{SIZED}"));
    for (debug, by) in [("-g", "line"), ("", "name")] {
        sandbox.sh(&format!(
            "rm -f *.counts; pimcc++ -O1 {debug} --pim-marker=count -DSIZE=1000 a/k.cc -o small
            pimcc++ -O1 {debug} --pim-marker=count -DSIZE=3000 -DMORE b/k.cc -o large
            PIMCC_PROFILE=a.counts ./small; PIMCC_PROFILE=b.counts ./large"
        ));
        let functions = sandbox.rows("diff small a.counts large b.counts");
        assert_eq!(functions[0]["function"], "void kernel<1000>()");
        assert_eq!(outline(&functions[0]), (by, Some(3.0)));
        assert_eq!(outline(named(&functions, "same")), ("id", Some(1.0)));
        assert_eq!(outline(named(&functions, "added")), ("only b", None));
        let loops = sandbox.rows("diff small a.counts large b.counts --show loops");
        assert_eq!(outline(&loops[0]), (by, Some(3.0)));

        // Nothing is lost or counted twice.
        let totals = sandbox.rows("diff small a.counts large b.counts --show totals");
        for (total, side) in totals.iter().zip(["a", "b"]) {
            let sum: f64 = functions.iter().flat_map(|row| row[side].as_f64()).sum();
            assert_eq!(total["instructions"], sum);
        }
    }
    sandbox.sh("PIMCC_PROFILE=c.counts ./small $(seq 500)");
    assert_eq!(
        sandbox.rows("diff small a.counts c.counts")[0]["function"],
        "same(int)"
    );
    assert_eq!(
        named(&sandbox.rows("diff small large"), "same")["change"],
        0.0
    );
    for (files, cause) in [
        ("small a.counts", "two profiles"),
        ("small a.counts large", "two profiles"),
        ("small absent a.counts", "cannot read absent"),
        (
            "small a.counts c.counts --by time",
            "do not both tell nanoseconds",
        ),
    ] {
        assert!(
            sandbox
                .fails(&format!("pimtool diff {files}"))
                .contains(cause),
            "{files}"
        );
    }
}

#[test]
fn two_machines_are_compared_on_real_statistics() {
    let sandbox = Sandbox::new();
    let sums = sandbox.sh("cp -r $ROOT/examples/search/* .
        pimcc -O2 -fopenmp --pim-granularity=loop search.c -o search
        for side in cpu pim; do
            awk 'NF == 6 && $2 > most[$1] { most[$1] = $2 + 0 } END { for (r in most) sum += most[r]; printf \"%.0f\\n\", sum }' $side/pimprofstats.out
        done");
    let totals = sandbox.rows("diff search cpu pim --show totals");
    for (row, sum) in totals.iter().zip(sums.lines()) {
        assert!((row["time_ns"].as_f64().unwrap() - sum.parse::<f64>().unwrap()).abs() < 1.0);
    }
    let loops = sandbox.rows("diff search cpu pim --show loops");
    assert!(loops[0]["ratio"].as_f64() < Some(1.0) && loops[0]["matched"] == "id");
    let functions = sandbox.rows("profile search cpu --show functions --sort callees");
    assert!(
        functions[0]["function"] == "main" && functions[0]["with_callees"].as_f64() > Some(99.0)
    );
}

#[test]
fn a_suffix_chooses_the_format_and_names_stay_text_in_each() {
    let sandbox = built("--pim-marker=count");
    sandbox.sh("./shapes");
    for command in [
        "blocks shapes",
        "asm shapes",
        "profile shapes pimcc.counts --top 99",
        "diff shapes shapes --top 99",
    ] {
        for (suffix, format) in [
            ("txt", "text"),
            ("JSON", "json"),
            ("csv", "csv"),
            ("md", "markdown"),
            ("tex", "latex"),
        ] {
            sandbox.sh(&format!(
                "pimtool {command} -o out.{suffix}; pimtool {command} --format {format} | cmp - out.{suffix}"
            ));
        }
        assert!(
            sandbox.sh("cat out.md").contains(r"| =1+1 \<b\>\\N\&lt;"),
            "{command}"
        );
        let latex = sandbox.sh("cat out.tex");
        assert!(latex.contains(r"& =1+1 \textless{}b\textgreater{}\textbackslash{}N\&lt;"));
        assert!(latex.contains(r"function\_id & block\_id") && latex.ends_with("\\end{tabular}\n"));
        for wrong in ["-o out.xlsx", "-o out.csv --format json"] {
            assert!(
                sandbox
                    .fails(&format!("pimtool {command} {wrong}"))
                    .contains("suffix")
            );
        }
        assert!(
            sandbox
                .fails(&format!("pimtool {command} -o ./shapes"))
                .contains("overwrite")
        );
    }
    sandbox.fails("pimtool profile shapes pimcc.counts --format text -o pimcc.counts");
    sandbox.fails("pimtool blocks shapes -o out.svg");
    sandbox.fails("pimtool cfg shapes grid -o out.png");
    assert_eq!(
        sandbox.sh("ls -A | grep -cE 'xlsx|svg|png|tmp' || true"),
        "0\n"
    );

    let texts = |command: &str| {
        sandbox.sh(&format!(
            "pimtool {command} --top 99 -o chart.svg
            python3 -c 'import xml.etree.ElementTree as t; print(*t.parse(\"chart.svg\").getroot().itertext())'"
        ))
    };
    let chart = texts("profile shapes pimcc.counts --show functions");
    let hottest = &sandbox.rows("profile shapes pimcc.counts --show functions")[0];
    assert!(
        chart.contains(&format!("{:.1}%", hottest["percent"].as_f64().unwrap())),
        "{chart}"
    );
    assert!(
        chart.contains("grid, shapes.cc:") && chart.contains(r"=1+1 <b>\N&lt;"),
        "{chart}"
    );
    assert!(texts("diff shapes pimcc.counts pimcc.counts").contains("a counting run"));
}
