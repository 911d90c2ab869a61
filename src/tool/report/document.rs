//! The page's HTML: its fixed parts, and the elements that hold data.

use std::io::{self, Write};

use serde::Serialize;

const SCRIPTS: [&str; 9] = [
    include_str!("page/dom.js"),
    include_str!("page/data.js"),
    include_str!("page/address.js"),
    include_str!("page/table.js"),
    include_str!("page/panes.js"),
    include_str!("page/graph.js"),
    include_str!("page/roofline.js"),
    include_str!("page/function.js"),
    include_str!("page/main.js"),
];

pub fn write_start(out: &mut impl Write) -> io::Result<()> {
    let (body, style) = (
        include_str!("page/index.html"),
        include_str!("page/style.css"),
    );
    write!(out, "{body}<style>\n{style}</style>\n")
}

/// An element that holds `value`, and that the browser neither runs nor parses.
pub fn data(id: &str, value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut json = Vec::with_capacity(1 << 16);
    serde_json::to_writer(&mut json, value)?;
    let mut element = Vec::with_capacity(json.len() + json.len() / 8 + 64);
    write!(element, "<script type=\"application/json\" id=\"{id}\">")?;
    // With no `<`, no text can end the element or open a comment in it.
    let mut written = 0;
    for at in memchr::memchr_iter(b'<', &json) {
        element.extend_from_slice(&json[written..at]);
        element.extend_from_slice(br"\u003c");
        written = at + 1;
    }
    element.extend_from_slice(&json[written..]);
    element.extend_from_slice(b"</script>\n");
    Ok(element)
}

pub fn write_end(out: &mut impl Write) -> io::Result<()> {
    write!(out, "<script>\n{}</script>\n", SCRIPTS.concat())
}
