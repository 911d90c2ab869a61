//! The lines of one source file that go into the page.

use serde::Serialize;

use super::heat::Heat;
use crate::binary::{Source, SourceText};

/// Lines shown before and after each line that has code.
const CONTEXT: u32 = 3;

/// The parts of one file that a function's code comes from.
#[derive(Serialize)]
pub struct Excerpt<'a> {
    path: &'a str,
    name: &'a str,
    problem: Option<&'static str>,
    /// Each line's number, and its heat if it has code.
    lines: Vec<(u32, Option<Heat>)>,
    /// Those lines.
    text: String,
}

impl<'a> Excerpt<'a> {
    /// The lines that `heat` has entries for, and some around them, of the file that `source` is in.
    pub fn new(source: Source<'a>, file: &SourceText, mut heat: Vec<(u32, f64)>) -> Self {
        heat.sort_unstable_by_key(|&(line, _)| line);
        let mut entries = heat.chunk_by(|a, b| a.0 == b.0).peekable();
        let (mut lines, mut text) = (Vec::new(), Vec::new());
        let mut next = 1;
        while let Some(own) = entries.next() {
            let wanted = own[0].0;
            let following = entries.peek().map_or(u32::MAX, |it| it[0].0);
            let end = following.min(wanted.saturating_add(CONTEXT + 1));
            for number in wanted.saturating_sub(CONTEXT).max(next)..end {
                let heat = (number == wanted).then(|| Heat(own.iter().map(|it| it.1).sum()));
                if let Some(line) = file.line(number).or(heat.map(|_| &[][..])) {
                    lines.push((number, heat));
                    text.extend_from_slice(line);
                    text.push(b'\n');
                }
            }
            next = end.max(1);
        }
        Self {
            path: source.file,
            name: source.short_file,
            problem: file.problem,
            lines,
            text: encoding_rs::UTF_8.decode(&text).0.into_owned(),
        }
    }
}
