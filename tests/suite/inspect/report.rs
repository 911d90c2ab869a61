//! `report`, in headless Chromium.

use super::profiles::simulate;
use super::{built, id, named, rows};
use crate::support::Sandbox;

/// Loads report.html at `fragment`, runs `actions` in it, and returns the text of the elements that
/// each selector then finds, with `|` between them.
fn browse(sandbox: &Sandbox, fragment: &str, actions: &str, selectors: &[&str]) -> Vec<String> {
    let probe = format!(
        "<script>{{ const find = (it) => [...document.querySelectorAll(it)]; {actions};
        const texts = {selectors:?}.map((it) => find(it).map((found) => found.textContent).join('|'));
        document.documentElement.textContent = JSON.stringify(texts).replace(/[<>&]/g,
            (it) => '\\\\u00' + it.charCodeAt(0).toString(16)); }}</script>"
    );
    sandbox.write(
        "probed.html",
        [sandbox.read("report.html"), probe.into()].concat(),
    );
    let page = sandbox.sh(&format!(
        "[ $(id -u) != 0 ] || as_root=--no-sandbox
        chromium --headless $as_root --disable-gpu --disable-quic --no-first-run --disable-sync \
          --disable-background-networking --disable-component-update --user-data-dir=$(mktemp -d) \
          --dump-dom \"file://$PWD/probed.html#{fragment}\""
    ));
    let json = &page[page.find('[').unwrap()..=page.rfind(']').unwrap()];
    serde_json::from_str(json).unwrap_or_else(|_| panic!("the script failed: {page}"))
}

#[test]
fn the_page_opens_on_the_hottest_code_and_sorts() {
    let sandbox = built("--pim-marker=count");
    sandbox.sh("./shapes; pimtool report shapes pimcc.counts -o report.html");
    let selectors = [
        "h2",
        "#source .chosen",
        "#assembly .chunk.chosen",
        ".node",
        "#rows .name",
        "#summary",
    ];
    let seen = browse(
        &sandbox,
        "",
        "find('th.name button')[0].click()",
        &selectors,
    );
    assert!(seen[0].starts_with("grid(int, int)"), "{seen:?}");
    assert!(seen[1].contains("sum += table"), "{seen:?}");
    assert!(
        seen[2].contains("8,700×") && seen[2].contains("jne"),
        "{seen:?}"
    );
    assert_eq!(
        seen[3].split('|').count(),
        rows(&sandbox, "blocks shapes grid").len()
    );
    assert!(
        seen[4].split('|').is_sorted() && seen[4].split('|').count() == 9,
        "{seen:?}"
    );
    assert!(seen[5].contains("markers by loop"), "{seen:?}");
}

#[test]
fn names_and_source_stay_text() {
    let sandbox = built("");
    sandbox.sh("pimtool report shapes");
    let compare = id(named(&rows(&sandbox, "blocks shapes"), "operator<"));
    let filter =
        "const box = find('#filter')[0]; box.value = '<b>'; box.dispatchEvent(new Event('input'))";
    let selectors = [
        "h2",
        "#source",
        "#rows .name",
        "title, img, #rows b, [src], [href]",
    ];
    let seen = browse(&sandbox, &compare.to_string(), filter, &selectors);
    assert!(
        seen[0].starts_with("operator<(Key const&, Key const&)"),
        "{seen:?}"
    );
    assert!(seen[1].contains("// </script><!-- <img src=x") && seen[1].contains("&amp;"));
    assert_eq!(seen[2], r"=1+1 <b>\N&lt;");
    assert_eq!(seen[3], "shapes · pimcc report");
}

#[test]
fn a_large_function_is_drawn_only_around_the_chosen_block() {
    let sandbox = Sandbox::new();
    let steps: String = (0..3000).map(|n| format!("if (v == {n}) v++;\n")).collect();
    sandbox.write(
        "long.c",
        format!("volatile int v; int main() {{\n{steps}}}"),
    );
    sandbox.sh("pimcc -g long.c -o long; pimtool report long");
    let last = id(&rows(&sandbox, "blocks long")[5998]);
    let selectors = [
        "#source .chosen",
        "#assembly .chosen b",
        "#assembly .heading",
        ".node",
    ];
    let seen = browse(&sandbox, &last.to_string(), "", &selectors);
    assert_eq!(seen[..2], ["3001if (v == 2999) v++;", "block 5998"]);
    assert!(
        seen[2..]
            .iter()
            .all(|it| (10..100).contains(&it.split('|').count()))
    );
}

#[test]
fn decisions_are_shown_and_missing_source_is_named() {
    let sandbox = built("-ffile-prefix-map=$PROGRAMS=/moved");
    let inner = id(&simulate(&sandbox));
    sandbox.sh(
        "pimtool solve -c cpu -p pim -r reuse -o decisions; pimtool report shapes cpu -d decisions",
    );
    let selectors = [
        "#rows .PIM",
        ".node.PIM",
        "#assembly .side",
        "#source .heading",
    ];
    let seen = browse(&sandbox, "", "find('#tabs button')[2].click()", &selectors);
    assert_eq!(
        seen,
        [
            "PIM",
            &inner.block.to_string(),
            "CPU|PIM",
            "shapes.ccnot found"
        ]
    );
    assert!(
        sandbox
            .fails("pimtool report shapes cpu -o cpu")
            .contains("overwrite")
    );
}
