//! `blocks` and `asm`, against objdump, nm and llvm-symbolizer.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{build, built, id, list, named, number, text};
use crate::support::Sandbox;

/// Each instruction's address, with its row and its text.
fn instructions(rows: &[Value]) -> BTreeMap<u64, (&Value, &str)> {
    let mut all = BTreeMap::new();
    for row in rows {
        for (address, text) in list(row, "addresses").iter().zip(list(row, "instructions")) {
            let earlier = all.insert(address.as_u64().unwrap(), (row, text.as_str().unwrap()));
            assert!(earlier.is_none(), "{address} is listed twice");
        }
    }
    all
}

/// objdump's instructions within the symbols that start at one of `starts`.
fn objdump(sandbox: &Sandbox, starts: impl Fn(u64) -> bool) -> BTreeMap<u64, String> {
    let hex = |word: &str| u64::from_str_radix(word.trim(), 16).ok();
    let symbols = sandbox.sh("nm -S --defined-only shapes");
    let ranges: Vec<_> = (symbols.lines())
        .filter_map(|line| {
            let mut words = line.split(' ');
            let (start, size) = (hex(words.next()?)?, hex(words.next()?)?);
            (starts(start) && "TtWw".contains(words.next()?)).then_some(start..start + size)
        })
        .collect();
    let listing = sandbox.sh("objdump -d -C -M intel --no-show-raw-insn shapes");
    let lines = listing.lines().filter_map(|line| line.split_once(":\t"));
    lines
        .filter_map(|(address, text)| Some((hex(address)?, text.to_owned())))
        .filter(|(address, _)| ranges.iter().any(|range| range.contains(address)))
        .collect()
}

fn mnemonic(text: &str) -> &str {
    let mut words = text.split_whitespace();
    match words.find(|word| !["data16", "cs", "lock"].contains(word)) {
        _ if text.contains(" ax,ax") => "nop",
        Some("movabs") => "mov",
        word => word.unwrap(),
    }
}

#[test]
fn every_instruction_is_the_programs_or_a_markers() {
    for flags in [
        "",
        "-O0",
        "-no-pie -fno-pic -fcf-protection",
        "--pim-marker=pimprof-classic",
        "--pim-granularity=loop",
        "--pim-granularity=function",
        "--pim-marker=count",
        "--pim-marker=count --pim-loop-depth=2",
        "--pim-marker=call -shared -fPIC",
    ] {
        let sandbox = built(flags);
        let all = sandbox.rows("asm shapes --markers --syntax intel");
        let all = instructions(&all);
        let truth = objdump(&sandbox, |start| all.contains_key(&start));
        assert!(all.keys().eq(truth.keys()), "{flags}");
        let shown = sandbox.rows("asm shapes");
        assert!(
            shown.iter().all(|row| !row["block_id"].is_null()),
            "{flags}"
        );
        let markers: u64 = shown.iter().map(|row| number(row, "markers")).sum();
        let program = instructions(&shown);
        assert_eq!(program.len() + markers as usize, truth.len(), "{flags}");

        for (address, theirs) in &truth {
            let (row, ours) = all[address];
            let context = format!("{flags}: {address:x}: {theirs}");
            assert_eq!(mnemonic(ours), mnemonic(theirs), "{context}");
            if let Some((_, callee)) = theirs.split_once('<').filter(|_| ours.starts_with("call")) {
                let name = callee.split(['(', '>', '@', '<']).next().unwrap();
                assert!(ours.contains(name), "{context}, not {ours}");
            }
            let function = format!("{:#x}", id(row).0);
            let signs = [
                " bx,bx",
                "ax,0x400",
                "ax,0x401",
                "mov    r11,rbx",
                "mov    rbx,r11",
                "<__pimcc1_hook",
                "<__pimcc1_attach",
                &function,
            ];
            if signs.iter().any(|sign| theirs.contains(sign)) {
                assert!(!program.contains_key(address), "{context} is a marker's");
            } else if ["ret", "push", "pop", "imul", "addsd"].contains(&mnemonic(theirs)) {
                assert!(program.contains_key(address), "{context} is the program's");
            }
        }
    }
}

#[test]
fn a_function_without_register_pressure_reads_as_it_does_under_clang() {
    let sandbox = Sandbox::new();
    sandbox.write("f.c", "long p, q; void f(void) { p = q * 3; }");
    let plain =
        sandbox.sh("clang -O2 -c f.c && objdump -d -M intel --no-show-raw-insn f.o | grep ':\t'");
    let plain: Vec<_> = plain
        .lines()
        .map(|line| mnemonic(line.split_once('\t').unwrap().1))
        .collect();
    for marker in ["pimprof", "pimprof-classic", "count", "gem5", "zsim", "sde"] {
        sandbox.sh(&format!(
            "pimcc -O2 -c f.c --pim-marker={marker} --pim-roi=f"
        ));
        let shown = sandbox.rows("asm f.o f --syntax intel");
        let mut ours: Vec<_> = instructions(&shown)
            .values()
            .map(|it| mnemonic(it.1))
            .collect();
        ours.retain(|it| !["push", "pop"].contains(it));
        assert_eq!(ours, plain, "{marker}");
    }
}

#[test]
fn a_load_of_ecx_ahead_of_a_one_block_loop_is_its_markers() {
    let sandbox = Sandbox::new();
    sandbox.write("f.c", "void f(volatile int *p) { while (*p) {} }");
    // Wherever the back end put the load, it goes just above the loop's label.
    sandbox.sh(r"pimcc -O2 -S f.c
        sed -E '/movl\s+\$1, %ecx/d; s/^.LBB0_1:/movl $1, %ecx\n&/' f.s >hoisted.s; clang -c hoisted.s");
    let entry = sandbox.sh("pimtool asm hoisted.o f --markers --block 0");
    let load = entry.lines().find(|line| line.contains("mov $1,%ecx"));
    assert!(load.is_some_and(|it| it.ends_with("# marker")), "{entry}");
}

/// The classic form loads rcx at each marker, so objdump's text tells which block it belongs to.
#[test]
fn code_between_two_markers_belongs_to_their_block() {
    let sandbox = built("--pim-marker=pimprof-classic");
    let all = sandbox.rows("asm shapes --markers");
    let all = instructions(&all);
    let truth: Vec<_> = objdump(&sandbox, |start| all.contains_key(&start))
        .into_iter()
        .collect();
    let mut checked = 0;
    for (at, marker) in truth.windows(4).enumerate() {
        if !marker[0].1.ends_with("rax,0x400") || marker[1].1.ends_with("rbx,0x1") {
            continue;
        }
        let block = u64::from_str_radix(marker[2].1.split_once("rcx,0x").unwrap().1, 16).unwrap();
        let is_end = |text: &str| {
            text.starts_with('j') || text.ends_with("rax,0x401") || text.starts_with("call")
        };
        for (address, text) in truth[at..].iter().take_while(|(_, text)| !is_end(text)) {
            assert_eq!(
                number(all[address].0, "block_id"),
                block,
                "{address:x}: {text}"
            );
            checked += 1;
        }
    }
    assert!(checked > 100, "{checked}");
}

#[test]
fn terminators_stay_with_their_block_and_lead_to_its_successors() {
    let sandbox = built("");
    let blocks = sandbox.rows("blocks shapes");
    let listings = sandbox.rows("asm shapes");
    assert_eq!(blocks.len(), listings.len());
    for (block, listing) in blocks.iter().zip(&listings) {
        let code: Vec<_> = list(listing, "instructions")
            .iter()
            .flat_map(Value::as_str)
            .collect();
        assert_eq!(code.len() as u64, number(block, "instructions"));
        let successors = list(block, "successors");
        let branches = code
            .iter()
            .any(|it| it.starts_with('j') || it.starts_with("call"));
        assert!(successors.len() < 2 || branches, "{listing}");
        assert!(successors.is_empty() || !code.contains(&"ret"), "{listing}");
        for (_, target) in code.iter().filter_map(|it| it.split_once("<block ")) {
            let target = Value::from(target.trim_end_matches('>').parse::<u64>().unwrap());
            assert!(
                successors.contains(&target) || block["block_id"] == target,
                "{listing}"
            );
        }
    }
    let inner = blocks.iter().find(|row| row["loop_depth"] == 2).unwrap();
    assert_eq!(text(inner, "function"), "grid(int, int)");
    assert!(inner["parent_loop"].is_u64() && number(inner, "loads") == 1);
    assert_eq!(named(&blocks, "guarded")["callees"][0], "risky(int)");
}

#[test]
fn lines_are_those_of_llvm_symbolizer() {
    for flags in [
        "",
        "-gdwarf-4 -gz",
        "-c",
        "-ffunction-sections -Wl,--gc-sections",
    ] {
        let sandbox = built(flags);
        let shown = sandbox.rows("asm shapes");
        let column = |key| shown.iter().flat_map(move |row| list(row, key));
        let addresses: String = column("addresses").map(|it| format!("{it}\n")).collect();
        sandbox.write("addresses", addresses);
        let truth = sandbox.sh("llvm-symbolizer -e shapes -s --functions=none --no-inlines --output-style=GNU <addresses");
        assert_eq!(truth.lines().count(), column("lines").count());
        for (ours, theirs) in column("lines").zip(truth.lines()) {
            // Despite -s, it prints a path whole if the line table holds it so, as for a checkout
            // that shares no folder with the sandbox.
            let theirs = theirs.rsplit('/').next().unwrap();
            let theirs = theirs.split(' ').next().filter(|it| !it.ends_with(":0"));
            assert_eq!(ours.as_str(), theirs, "{flags}");
        }
    }
}

#[test]
fn objects_archives_and_libraries_hold_the_same_regions() {
    let sandbox = Sandbox::new();
    build(&sandbox, "a.o", "-c -fPIC -ffunction-sections");
    sandbox.sh(
        "echo 'int plain;' | clang -xc -c - -o plain.o; echo text >notes.txt
        mkdir lib; ar rc lib/full.a plain.o notes.txt a.o; ar rcT lib/thin.a plain.o a.o
        ld -r a.o plain.o -o joined.o
        pimcc++ -shared a.o -o lib/shared.so
        pimcc++ a.o -o bfd -fuse-ld=bfd; pimcc++ a.o -o lld -fuse-ld=lld; strip bfd -o stripped",
    );
    let summary = |file: &str| -> BTreeSet<_> {
        let blocks = sandbox.rows(&format!("blocks {file}"));
        (blocks
            .iter()
            .map(|row| (id(row), number(row, "instructions"), row["line"].as_u64())))
        .collect()
    };
    let expected = summary("a.o");
    for file in [
        "lib/full.a",
        "lib/thin.a",
        "joined.o",
        "lib/shared.so",
        "bfd",
        "lld",
        "stripped",
    ] {
        assert_eq!(summary(file), expected, "{file}");
        let listing = sandbox.sh(&format!("pimtool asm {file} guarded --full-names"));
        assert!(listing.contains("call risky(int)"), "{listing}");
        assert!(listing.contains("call __cxa_begin_catch"), "{listing}");
    }
    assert_eq!(sandbox.rows("blocks lib/full.a")[0]["member"], "a.o");
    assert!(
        sandbox
            .sh("pimtool asm a.o pick")
            .contains("table@GOTPCREL(%rip)")
    );
    build(&sandbox, "fixed.o", "-c -fno-pic");
    assert!(
        sandbox
            .sh("pimtool asm fixed.o pick")
            .contains("$1,table+0x18(%rip)")
    );

    for linker in ["bfd", "lld"] {
        sandbox.sh(&format!(
            "pimcc++ a.o -o small -fuse-ld={linker} -Wl,--gc-sections"
        ));
        let dropped: Vec<_> = expected
            .difference(&summary("small"))
            .map(|it| it.0)
            .collect();
        assert_eq!(
            dropped,
            [id(named(&sandbox.rows("blocks a.o"), "never_called"))]
        );
    }
}

#[test]
fn an_inline_function_of_two_objects_has_one_row() {
    let sandbox = Sandbox::new();
    sandbox.sh("echo 'inline int twice(int x) { return 2 * x; }' >h.h
        echo 'int g() { return twice(1); }' >a.cc; echo 'int main() { return twice(0); }' >b.cc
        pimcc++ -include h.h -c a.cc b.cc; pimcc++ a.o b.o -o both; ar rc both.a a.o b.o");
    let [linked, archived] =
        ["both", "both.a"].map(|it| sandbox.rows(&format!("blocks {it} twice")));
    assert_eq!([linked.len(), list(&linked[0], "ranges").len()], [1, 1]);
    assert_eq!([archived.len(), list(&archived[0], "ranges").len()], [1, 2]);
}

#[test]
fn functions_are_chosen_by_name_or_id_and_tables_stay_text() {
    let sandbox = built("");
    let grid = sandbox.rows("blocks shapes grid");
    let id = text(&grid[0], "function_id");
    let decimal = format!("-- {}", super::id(&grid[0]).0.cast_signed());
    for query in ["gri", "GRID", "_Z4gridii", "'grid(int, int)'", id, &decimal] {
        let listing = sandbox.sh(&format!("pimtool asm shapes {query}"));
        assert!(listing.starts_with(&format!("{id}  grid\n")), "{query}");
    }
    assert_eq!(sandbox.rows("asm shapes grid --block 1").len(), 1);
    let several = sandbox.fails("pimtool asm shapes ed");
    assert!(several.contains("guarded") && several.contains("aligned"));
    assert!(
        sandbox
            .fails("pimtool asm shapes absent")
            .contains("no marked function")
    );
    assert!(
        sandbox
            .fails("pimtool asm shapes grid -b 99")
            .contains("no region 99")
    );
    assert!(
        sandbox
            .sh("pimtool blocks shapes --settings")
            .contains("--pim-marker=pimprof")
    );
    for command in ["blocks", "asm"] {
        let table = sandbox.sh(&format!("pimtool {command} shapes --format csv"));
        assert!(
            table.contains(",'=1+1 <b>") && !table.contains(",=1"),
            "{table}"
        );
    }
}

#[test]
fn estimates_are_those_of_llvm_mca_on_the_block_alone() {
    let sandbox = built("");
    let blocks = sandbox.rows("asm shapes --mca --mcpu skylake");
    let has_code = |row: &&Value| number(row, "markers") > 0 && list(row, "instructions").len() > 1;
    assert!(
        blocks
            .iter()
            .filter(has_code)
            .all(|row| row["cycles"].is_f64())
    );
    let compare = named(&blocks, "operator<");
    let code: Vec<_> = list(compare, "instructions")
        .iter()
        .flat_map(Value::as_str)
        .collect();
    sandbox.write("block.s", code.join("\n"));
    let cycles = sandbox.sh("llvm-mca -mcpu=skylake block.s | sed -n 's/^Total Cycles: *//p'");
    assert_eq!(
        compare["cycles"],
        cycles.trim().parse::<f64>().unwrap() / 100.0
    );
    assert!(
        sandbox
            .fails("pimtool asm shapes --mca --mcpu abacus")
            .contains("abacus")
    );
}
