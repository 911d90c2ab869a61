//! The way from a number to the user's own line, and the names on that way.

use serde_json::Value;

use super::{list, named, number, text};
use crate::support::{ROOT, Sandbox};

/// A sandbox in which a copy of reading.cc has been built as `reading`, and counted.
fn counted() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir src; cp $PROGRAMS/inspect/reading.cc src
        pimcc++ -std=c++20 -O2 -g -fopenmp --pim-marker=count src/reading.cc -o reading
        OMP_NUM_THREADS=2 PIMCC_PROFILE=counts ./reading");
    sandbox
}

/// The line of reading.cc that ends in this comment.
fn line_of(comment: &str) -> u64 {
    let source = std::fs::read_to_string(format!("{ROOT}/tests/programs/inspect/reading.cc"));
    let found = (source.unwrap().lines()).position(|it| it.ends_with(&format!("// {comment}")));
    found.unwrap() as u64 + 1
}

#[track_caller]
fn at_line<'a>(rows: &'a [Value], comment: &str) -> &'a Value {
    let line = line_of(comment);
    let is_own = |row: &&Value| row["line"] == line && text(row, "file").ends_with("reading.cc");
    (rows.iter().find(is_own)).unwrap_or_else(|| panic!("no {comment} in {rows:?}"))
}

#[test]
fn loops_heat_and_names_lead_to_the_users_own_lines() {
    let sandbox = counted();
    let loops = sandbox.rows("profile reading counts --show loops");
    assert_eq!(number(at_line(&loops, "inner loop"), "count"), 301 * 301);
    assert_eq!(number(at_line(&loops, "outer loop"), "count"), 301);
    assert!(text(at_line(&loops, "inlined loop"), "written_in").contains("inlined_sum("));
    assert_eq!(at_line(&loops, "product")["function"], "main");
    assert_eq!(
        named(&loops, "(anonymous namespace)::copy")["callee"],
        "memcpy"
    );

    // All of the library's heat lands on the user's lines, whether it was inlined or not.
    let lines = sandbox.rows("profile reading counts --show lines");
    assert!(
        lines
            .iter()
            .all(|row| text(row, "file").ends_with("reading.cc"))
    );
    let percent = |row: &Value| row["percent"].as_f64().unwrap();
    assert!((lines.iter().map(percent).sum::<f64>() - 100.0).abs() < 0.01);
    let functions = sandbox.rows("profile reading counts --show functions");
    let sorting = at_line(&lines, "sorting");
    assert!(percent(sorting) > percent(named(&functions, "void std::__introsort_loop")));
    assert!(text(sorting, "text").starts_with("std::sort("));

    let short = sandbox.sh("pimtool profile reading counts --top 99");
    for name in [
        "  rows\n",
        "  rows [OpenMP]\n",
        "  inlined_sum in main\n",
        "  scaled<unsigned long, 7>\n",
        "  std::__introsort_loop\n",
    ] {
        assert!(short.contains(name), "{name} in {short}");
    }
    assert!(short.lines().all(|line| line.len() < 160), "{short}");
    let full = sandbox.sh("pimtool profile reading counts --full-names");
    assert!(full.contains("(anonymous namespace)::rows(int volatile*, int) [clone .omp_outlined]"));
    let listing = sandbox.sh("pimtool asm reading main; pimtool asm reading 'rows [OpenMP]'");
    assert!(listing.contains(&format!(" < reading.cc:{}\n", line_of("product"))));

    let symbols = sandbox.sh("llvm-nm --demangle --just-symbol-name reading");
    for row in functions
        .iter()
        .filter(|it| !text(it, "function").contains("[clone"))
    {
        assert!(symbols.lines().any(|it| row["function"] == it), "{row}");
    }
    assert_frames_are_those_of_llvm_symbolizer(&sandbox, "reading");
}

#[track_caller]
fn assert_frames_are_those_of_llvm_symbolizer(sandbox: &Sandbox, binary: &str) {
    let shown = sandbox.rows(&format!("asm {binary}"));
    let column = |key| shown.iter().flat_map(move |row| list(row, key));
    let addresses: String = column("addresses").map(|it| format!("{it}\n")).collect();
    sandbox.write("addresses", addresses);
    let truth = sandbox.sh(&format!(
        "llvm-symbolizer -e {binary} --functions=none <addresses"
    ));
    let truth: Vec<_> = truth.trim_end().split("\n\n").collect();
    assert_eq!(truth.len(), column("lines").count());
    let base = |place: &str| place.rsplit('/').next().unwrap().to_owned();
    for ((line, callers), theirs) in column("lines").zip(column("inlined_at")).zip(truth) {
        let ours = [line].into_iter().chain(callers.as_array().unwrap());
        let ours: Vec<_> = ours.flat_map(Value::as_str).map(base).collect();
        let theirs = theirs
            .lines()
            .map(|it| base(it.rsplit_once(':').unwrap().0));
        let theirs: Vec<_> = theirs.filter(|it| !it.ends_with(":0")).collect();
        assert_eq!(ours, theirs);
    }
}

#[test]
fn a_large_function_that_the_linker_dropped_hides_no_lines() {
    let sandbox = Sandbox::new();
    let filler = "v = v * 3;\n".repeat(600);
    let source = format!(
        "volatile int v; void dropped(void) {{\n{filler}}}\nint main(void) {{ return v; }}"
    );
    sandbox.write("f.c", source);
    sandbox.sh("pimcc -g -ffunction-sections -Wl,--gc-sections f.c -o f");
    let shown = sandbox.rows("asm f main");
    let lines: Vec<_> = list(&shown[0], "lines")
        .iter()
        .flat_map(Value::as_str)
        .collect();
    assert!(
        !lines.is_empty() && lines.iter().all(|&it| it == "f.c:603"),
        "{lines:?}"
    );
}

#[test]
fn moved_and_changed_sources_are_noticed() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "src/f.c",
        "\u{feff}int main(void) {\r\n  return 0; // kept\r\n}\r\n",
    );
    sandbox.sh("pimcc -g --pim-marker=count ./src/f.c -o f; ./f");
    let lines = |more: &str| {
        sandbox.sh(&format!(
            "pimtool profile f pimcc.counts --show lines {more} 2>&1"
        ))
    };
    // The checksum decides, and not the time of the last change.
    sandbox.sh("touch -d tomorrow src/f.c");
    assert!(lines("").contains("return 0; // kept") && !lines("").contains("warning"));
    sandbox.sh("mv src moved");
    assert!(lines("").contains("src/f.c: not found"));
    let map = "--source-map $(pwd -P)/src=moved";
    assert!(lines(map).contains("return 0; // kept") && !lines(map).contains("warning"));
    sandbox.sh("sed -i s/kept/lost/ moved/f.c; touch -d 2001-01-01 moved/f.c");
    assert!(lines(map).contains("changed since the build"));

    let error = sandbox.fails(&format!(
        "pimtool profile f pimcc.counts --show lines {map} --format text -o moved/f.c"
    ));
    assert!(error.contains("would overwrite the input"), "{error}");
    assert!(sandbox.sh("cat moved/f.c").contains("// lost"));
    assert!(
        sandbox
            .fails("pimtool profile f pimcc.counts --source-map a=b")
            .contains("not a folder")
    );
}

#[test]
fn equal_static_functions_are_shown_under_both_files() {
    let sandbox = Sandbox::new();
    sandbox.sh(r#"for x in a b; do
            mkdir $x; [ $x = a ] || echo >$x/util.c
            echo "extern int s; static void step(void) { s++; } void $x(int n) { while (n--) step(); }" >>$x/util.c
        done
        echo 'int s; void a(int), b(int); int main(void) { a(1); b(9); }' >m.c
        pimcc -g --pim-marker=count m.c a/util.c b/util.c -o p; ./p"#);
    let functions = sandbox.rows("profile p pimcc.counts --show functions");
    let step = named(&functions, "step");
    assert_eq!(number(step, "calls"), 10);
    assert!(text(step, "file").ends_with("/a/util.c"));
    assert!(
        list(step, "also_at")[0]
            .as_str()
            .unwrap()
            .ends_with("/b/util.c:2")
    );
    assert!(
        sandbox
            .sh("pimtool blocks p step")
            .contains(" a/util.c:1, b/util.c:2  step")
    );
}

#[test]
fn namesakes_get_distinct_short_names() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "static void f(void) {} void a(void) { f(); }");
    sandbox.write(
        "b.c",
        "static int f(void) { return 1; } int b(void) { return f(); }",
    );
    sandbox.write(
        "m.cppm",
        "export module geo; export int area(int x) { return x; }",
    );
    sandbox.write(
        "o.cc",
        "struct S { S(); virtual ~S(); int g() const; int g(); }; S::S() {} S::~S() {}
        int S::g() const { return 1; } int S::g() { return 2; } void h(int) {} void h(long) {}",
    );
    sandbox.sh("pimcc -g -c a.c b.c o.cc; pimcc++ -std=c++20 -g -c m.cppm; ar rc all.a *.o");
    let table = sandbox.sh("pimtool blocks all.a --format markdown | cut -d'|' -f2,11 | sort -u");
    let names: Vec<_> = table
        .lines()
        .map(|it| it.split_once('|').unwrap().1.trim())
        .collect();
    for name in [
        "f at a.c:1",
        "f at b.c:1",
        "S::g() const",
        "S::g()",
        "h(int)",
        "h(long)",
        "area",
    ] {
        assert!(names.contains(&name), "{name} in {names:?}");
    }
    assert_eq!(
        std::collections::BTreeSet::from_iter(&names).len(),
        names.len(),
        "{names:?}"
    );
}

#[test]
fn rusts_iterators_are_charged_to_the_line_that_uses_them() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "dot.rs",
        "#[inline(never)] fn dot(a: &[f64], b: &[f64]) -> f64 {
            a.iter().zip(b).map(|(x, y)| x * y).sum()
        }
        fn main() { let a = std::hint::black_box(vec![1.0; 9999]); assert!(dot(&a, &a) > 0.0); }",
    );
    sandbox.sh("rustc -O -g -Clinker-plugin-lto -Clinker=pimcc -Clink-arg=--pim-marker=count dot.rs; ./dot");
    let hottest = &sandbox.rows("profile dot pimcc.counts --show lines")[0];
    assert!(
        text(hottest, "file").ends_with("dot.rs") && hottest["line"] == 2,
        "{hottest}"
    );
    let loops = sandbox.rows("profile dot pimcc.counts --show loops");
    assert_eq!(
        [&loops[0]["file"], &loops[0]["line"]],
        [&hottest["file"], &hottest["line"]]
    );
    assert_frames_are_those_of_llvm_symbolizer(&sandbox, "dot");

    // A stand-in for a toolchain that has the rust-src component.
    sandbox.sh(r#"mkdir -p bin sysroot/lib/rustlib/src/rust/library/core/src/iter/traits
        seq -f 'line %g of accum' 999 >sysroot/lib/rustlib/src/rust/library/core/src/iter/traits/accum.rs
        printf '#!/bin/sh\n[ "$1" = -vV ] && exec %s -vV\necho %s/sysroot' "$(which rustc)" "$PWD" >bin/rustc
        chmod +x bin/rustc; PATH=$PWD/bin:$PATH pimtool report dot pimcc.counts
        grep -q 'of accum' report.html"#);
}
