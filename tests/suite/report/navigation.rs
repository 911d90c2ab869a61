//! Moving through the page, by mouse, by keyboard and by link.

use super::browser::Browser;
use super::counted;
use crate::support::Sandbox;

const STENCIL: &str = "-xc $ROOT/examples/stencil/stencil.c";

#[test]
fn the_hottest_line_is_whole_and_the_panes_follow_each_other() {
    let sandbox = counted(STENCIL);
    let mut page = Browser::open(&sandbox);
    assert!(page.shows("#source .current") && page.shows("#assembly .current"));
    let hottest = &sandbox.rows("profile program pimcc.counts --show lines")[0]["line"];
    assert_eq!(page.texts("#source .current span")[1], hottest.to_string());
    let is_cut =
        "all('.line, .line code, td.name, h2').some((it) => it.scrollWidth > it.clientWidth + 1)";
    assert_eq!(page.eval(is_cut), false);

    // Every line with code leads to its instructions, and each of those back to the line.
    for line in page.texts("#source .line[data-key]").iter().skip(1) {
        page.click("#source .line[data-key]", line);
        assert!(
            page.shows("#source .current") && page.shows("#assembly .current"),
            "{line}"
        );
        let block = page.eval("one('#assembly .current').closest('.chunk').dataset.block");
        assert!(
            block == "null" || block == page.text(".node.current"),
            "{line}"
        );
        page.click("#assembly .current", "");
        assert!(page.texts("#source .chosen").contains(line) && page.shows("#assembly .current"));
    }

    let width = "one('#source').clientWidth";
    let before = page.eval(&format!("one('main .splitter').focus(); {width}"));
    page.press("ArrowRight");
    assert!(page.eval(width).as_u64() > before.as_u64());
}

#[test]
fn a_loop_is_marked_with_all_its_blocks_and_lines() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "volatile int v; int main(void) {\nfor (int i = 0; i < 9; i++) {\nv++;\n\
         for (int j = 0; j < 9; j++)\nfor (int k = 0; k < 9; k++)\nv--;\n}\nreturn 0; }",
    );
    sandbox.sh("pimcc -g a.c -o a; pimtool report a");
    let blocks = sandbox.rows("blocks a");
    let inside = blocks.iter().filter(|it| it["loop_depth"] != 0);
    let mut expected: Vec<_> = inside.map(|it| it["block_id"].to_string()).collect();
    let mut page = Browser::open(&sandbox);
    page.click("#tabs button", "Loops");
    page.click("#rows tr", "a.c:2");
    let mut marked = page.texts(".node.chosen");
    marked.sort();
    expected.sort();
    assert_eq!(marked, expected);
    assert_eq!(page.texts("#assembly .chunk.chosen").len(), expected.len());
    assert_eq!(page.text("#source .chosen span"), "2|3|4|5|6");
}

#[test]
fn the_filter_finds_what_the_command_line_does_and_back_undoes_a_choice() {
    let sandbox = counted("$PROGRAMS/inspect/shapes.cc");
    let grid = &sandbox.rows("blocks program grid")[0];
    let id = grid["function_id"].as_str().unwrap();
    let number = u64::from_str_radix(id, 16).unwrap();
    let mut page = Browser::open(&sandbox);
    let (all, first) = (page.texts("#rows .name"), page.text("h2"));
    let [hex, signed] = [format!("0x{id}"), number.cast_signed().to_string()];
    for query in ["_Z4gridii", "grid(int, int)", "GRID", id, &hex, &signed] {
        let listed = sandbox.sh(&format!("pimtool blocks program -- '{query}'"));
        assert!(
            listed.lines().skip(1).all(|row| row.starts_with(id)),
            "{query}"
        );
        page.filter(query);
        assert_eq!(page.text("#rows .name"), "grid", "{query}");
    }
    page.filter("./inspect/shapes.cc");
    assert!(page.texts("#rows .name").contains(&"main".into()));
    page.filter("absent");
    assert!(page.text("#empty").contains("No functions match") && all.len() > 5);

    page.filter("main");
    page.click("#rows tr", "main");
    assert!(page.text("h2").starts_with("main"));
    page.back();
    assert_eq!(
        (page.text("h2"), page.text("#rows .name")),
        (first, "main".into())
    );

    page.load(&format!("{}0123456789:1", &id[..6]));
    assert!(page.text("#message").contains("grid has changed"));
    assert_eq!(page.text(".chunk.chosen, .node.chosen"), "");
    page.load("00000000deadbeef:1");
    assert!(page.text("#message").contains("not in this build"));
    page.load(&format!("{id}:999"));
    assert!(page.text("#message").contains("no such block"));
}

#[test]
fn the_keyboard_reaches_rows_lines_and_nodes() {
    let sandbox = counted(STENCIL);
    let mut page = Browser::open(&sandbox);
    let tab_to = |page: &mut Browser, selector: &str| {
        let is_there = format!("document.activeElement.matches({selector:?})");
        assert!(
            (0..40).any(|_| {
                page.press("Tab");
                page.eval(&is_there) == true
            }),
            "{selector}"
        );
    };
    tab_to(&mut page, "th.name button");
    page.press("Enter");
    assert_eq!(
        page.text("th[aria-sort=ascending] button:focus"),
        "Function"
    );
    assert!(page.texts("#rows .name").is_sorted());
    tab_to(&mut page, "#rows tr");
    page.press("End");
    page.press("ArrowUp");
    assert!(page.text("h2").starts_with(&page.text("tr:focus .name")));
    assert_eq!(
        page.eval("one('tr:focus') === all('#rows tr').at(-2)"),
        true
    );
    for pane in ["#source", "#assembly", "#graph"] {
        tab_to(&mut page, pane);
        let current = format!("{pane}:focus .current");
        page.press("Home");
        let first = page.text(&current);
        page.press("ArrowDown");
        assert!(
            page.shows(&current) && page.text(&current) != first,
            "{pane}"
        );
    }
}

#[test]
fn a_large_function_is_drawn_in_part_and_lists_return_to_their_top() {
    let sandbox = Sandbox::new();
    let steps: String = (0..3000).map(|n| format!("if (v == {n}) v++;\n")).collect();
    sandbox.write(
        "long.c",
        format!("volatile int v; int main() {{\n{steps}}}"),
    );
    sandbox.sh("pimcc -g ./long.c -o long; pimtool report long");
    let id = &sandbox.rows("blocks long")[0]["function_id"];
    let mut page = Browser::open(&sandbox);
    page.load(&format!("{}:5998?tab=blocks", id.as_str().unwrap()));
    assert_eq!(page.text("#source .chosen"), "3001if (v == 2999) v++;");
    assert_eq!(page.text("#assembly .chosen b"), "block 5998");
    assert_eq!(page.text("#source .heading"), "long.c");
    assert!(page.shows("#source .heading") && page.shows("#source .chosen"));
    for drawn in ["#assembly .heading", ".node"] {
        assert!((10..100).contains(&page.texts(drawn).len()), "{drawn}");
    }

    let changes: [fn(&mut Browser); 3] = [
        |page| page.click("th button", "Block"),
        |page| page.filter("long"),
        |page| page.click("#tabs button", "Functions"),
    ];
    for change in changes {
        assert_eq!(
            page.eval("one('#table').scrollTop = 900; one('#table').scrollTop"),
            900
        );
        change(&mut page);
        assert!(page.shows("#rows tr"));
    }
}
