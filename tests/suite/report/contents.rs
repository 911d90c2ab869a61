//! What the page says of its inputs.

use super::browser::Browser;
use super::counted;
use crate::support::Sandbox;

const SOLVE: &str = "solve -c cpu/pimprofstats.out -p pim/pimprofstats.out -r cpu/pimprofreuse.out";

/// The example that Sniper has simulated, built with debug information, and its profiles.
fn simulated() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh("cp -r $ROOT/examples/search/* .
        pimcc -O2 -g -fopenmp --pim-granularity=loop search.c -o search");
    sandbox
}

/// The numbers in the table's column with this title. An empty cell is 0.
fn column(page: &mut Browser, title: &str) -> Vec<f64> {
    let at = page
        .texts("th")
        .iter()
        .position(|it| it == title)
        .expect(title);
    let cells = page.texts(&format!("#rows td:nth-child({})", at + 1));
    (cells.iter().map(|cell| {
        format!("0{cell}")
            .replace("0-", "-")
            .replace(',', "")
            .parse()
            .unwrap()
    }))
    .collect()
}

#[test]
fn two_simulations_stand_side_by_side_with_what_solve_says() {
    let sandbox = simulated();
    sandbox.sh("pimtool report search pim/pimprofstats.out cpu/pimprofstats.out");
    let mut page = Browser::open(&sandbox);
    let summary = page.text("#summary dd");
    assert_eq!(summary, "3 of 12|40.0 ms|16.2 ms|6.25 ms|6.40x");
    assert!(
        page.text("#inputs")
            .contains("CPU run: cpu/pimprofstats.out")
    );
    assert_eq!(page.text("#warnings li"), "");

    page.click("th button", "Saved");
    let [cpu, pim, gain, saved, cost] = [
        "CPU (ns)",
        "PIM (ns)",
        "Gain (ns)",
        "Saved (ns)",
        "Switch cost (ns)",
    ]
    .map(|title| column(&mut page, title));
    let solved = sandbox.rows(&format!("{SOLVE} --binary search"));
    assert_eq!(solved.len(), 2);
    for (at, row) in solved.iter().enumerate() {
        assert_eq!(saved[at], row["gain_ns"].as_f64().unwrap().round());
        assert_eq!(row["switch_ns"], cost[at]);
        assert!((cpu[at] - pim[at] - gain[at]).abs() <= 1.0);
    }
    assert!(!page.text(".node.PIM").is_empty());
}

#[test]
fn decisions_are_judged_and_gaps_are_named() {
    let sandbox = simulated();
    sandbox.sh(&format!(
        "pimtool {SOLVE} -o all; sed -i 's/ P / C /' all; pimtool report search . -d all"
    ));
    let mut page = Browser::open(&sandbox);
    assert!(page.text("#summary dd").ends_with("|1.00x") && page.text(".PIM").is_empty());

    for (command, expected) in [
        ("pimtool report search", "No profile was given"),
        (
            "mv search.c gone.c; pimtool report search cpu",
            "search.cnot found",
        ),
        (
            "rm cpu/pimprofreuse.out; pimtool report search cpu pim",
            "name it with --reuse",
        ),
        (
            "llvm-strip -g search; pimtool report search cpu",
            "no debug information. Build it",
        ),
    ] {
        sandbox.sh(command);
        page.load("");
        assert!(
            page.text("#warnings, #source").contains(expected),
            "{command}"
        );
    }
    for (arguments, expected) in [
        ("cpu pim cpu", "pimtool diff"),
        ("cpu -o cpu/pimprofstats.out", "overwrite"),
        ("-o report.pdf", ".html"),
    ] {
        let error = sandbox.fails(&format!("pimtool report search {arguments}"));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn names_and_source_stay_text() {
    let sandbox = counted("$PROGRAMS/inspect/shapes.cc");
    let mut page = Browser::open(&sandbox);
    assert!(
        page.text("h2").starts_with("grid") && page.text("#assembly .chosen").contains("8,700×")
    );
    page.filter("operator<");
    page.click("#rows tr", "");
    assert!(
        page.text("h2")
            .contains("operator<(Key const&, Key const&)")
    );
    let source = page.text("#source");
    assert!(source.contains("// </script><!-- <img src=x") && source.contains("&amp;"));
    page.filter("<b>");
    assert_eq!(page.text("#rows .name"), r"=1+1 <b>\N&lt;");
    assert_eq!(
        page.text("title, img, #rows b, [src], [href]"),
        "program · pimcc report"
    );
}

#[test]
fn a_librarys_heat_shows_on_the_line_that_led_there() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.cc",
        "#include <algorithm>\n#include <numeric>\nunsigned a[9999];\nint main() {\n\
         std::iota(a, a + 9999, 7);\nstd::sort(a, a + 9999, [](auto x, auto y) { return x * 77777777 < y * 77777777; });\n}",
    );
    sandbox.sh("pimcc++ -O2 -g --pim-marker=count a.cc -o a; ./a; pimtool report a pimcc.counts");
    let mut page = Browser::open(&sandbox);
    page.filter("main");
    page.click("#rows tr", "");
    let weights = page.texts("#source section:first-child [data-key] .weight");
    let percent = |line: usize| {
        weights[line - 4]
            .trim_end_matches('%')
            .parse::<f64>()
            .unwrap()
    };
    assert!(percent(5) > 0.0 && percent(6) > 50.0, "{weights:?}");
}

#[test]
fn one_scale_shades_everything_and_warnings_take_no_room() {
    let sandbox = counted("-xc $ROOT/examples/stencil/stencil.c");
    let mut page = Browser::open(&sandbox);
    assert_eq!(page.text("#legend span"), "≥ 0.1%|≥ 1%|≥ 5%|≥ 20%");
    let height = page.eval("one('#source').clientHeight");
    for row in page.texts("#rows .name") {
        page.click("#rows .name", &row);
        let is_by_legend = "all('td.share, #source .weight').filter((it) => it.textContent).every((it) => {
            const [share, step] = [parseFloat(it.textContent), Number(it.closest('[data-heat]').dataset.heat)];
            return share + 0.05 >= [0, 0.1, 1, 5, 20][step] && share - 0.05 <= [0.1, 1, 5, 20, 100][step]; })";
        assert_eq!(page.eval(is_by_legend), true, "{row}");
    }
    // WCAG asks for a contrast of 4.5 in small text.
    let least_contrast = "const light = (colour) => colour.match(/\\d+/g).slice(0, 3)
            .reduce((sum, it, at) => sum + [0.2126, 0.7152, 0.0722][at] * ((it / 255 + 0.055) / 1.055) ** 2.4, 0.05);
        Math.min(...all('#legend span').flatMap((swatch) => ['--text', '--faint'].map((name) => {
            swatch.style.color = `var(${name})`;
            const { color, backgroundColor } = getComputedStyle(swatch), ratio = light(color) / light(backgroundColor);
            return Math.max(ratio, 1 / ratio); })))";
    for scheme in ["light", "dark"] {
        page.prefer_colours(scheme);
        assert!(
            page.eval(least_contrast).as_f64().unwrap() >= 4.5,
            "{scheme}"
        );
    }

    sandbox.sh(
        "echo 'int main(void) { return 0; }' > b.c; pimcc --pim-marker=count b.c -o b
        PIMCC_PROFILE=b.counts ./b; cat pimcc.counts b.counts > both
        pimtool report program $(yes both | head -n 30 || true)",
    );
    page.load("");
    assert!(page.text("#warnings summary").starts_with("30 warnings"));
    page.click("#warnings summary", "");
    assert!(page.shows("#warnings li") && page.eval("one('#source').clientHeight") == height);
}

#[test]
fn an_estimate_adds_memory_columns_and_a_roofline() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "double a[1 << 19];\nint main(int n, char **v) {\nfor (int i = 0; i < 1 << 19; i++) a[i] = a[i] * n + i;\n}",
    );
    sandbox.sh("pimcc -O2 -g --pim-marker=memory --pim-granularity=loop a.c -o a");
    let estimated = sandbox.sh("pimtool estimate --format json ./a");
    let estimated: Vec<serde_json::Value> = serde_json::from_str(&estimated).unwrap();
    sandbox.sh("pimtool report a estimate");
    let mut page = Browser::open(&sandbox);
    assert!(page.text("#summary").contains("estimated speed-up"));
    assert!(
        page.text("#warnings")
            .contains("an estimate, not a simulation")
    );
    page.click("#tabs button", "Loops");
    let on_cpu = |it: &&serde_json::Value| it["machine"] == "cpu" && it["line"] == 3;
    let expected = estimated.iter().find(on_cpu).unwrap();
    for (title, field) in [("Loads", "loads"), ("DRAM", "dram_accesses")] {
        assert_eq!(Some(column(&mut page, title)[0]), expected[field].as_f64());
    }
    page.click("#pictures button", "Roofline");
    assert_eq!(page.texts(".roof").len(), 2);
    assert!(page.texts(".point").len() >= 2 && page.shows("#roofline svg"));
}

#[test]
fn statistics_are_read_once_and_a_stale_estimate_beside_them_is_not() {
    let sandbox = simulated();
    sandbox.sh(
        "echo stale > cpu/estimate.json; pimtool report search cpu pim -o files.html
         pimtool report search -c <(cat cpu/pimprofstats.out) -p <(cat pim/pimprofstats.out) \\
           -r cpu/pimprofreuse.out",
    );
    assert!(
        Browser::open(&sandbox)
            .text("#summary dd")
            .ends_with("6.40x")
    );
}
