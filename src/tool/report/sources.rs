//! The lines of source that go into the page.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;

use super::Heat;

/// Lines shown before and after each line that has code.
const CONTEXT: u32 = 3;
/// Generated code can be one huge line, which every function would repeat.
const MAX_LINE_BYTES: usize = 400;

/// The source files read so far.
pub struct Sources {
    built: Option<SystemTime>,
    files: HashMap<String, SourceFile>,
}

#[derive(Default)]
struct SourceFile {
    bytes: Vec<u8>,
    /// Where each line starts, and where the last one ends.
    starts: Vec<usize>,
    problem: Option<&'static str>,
}

/// The parts of one file that a function's code comes from.
#[derive(Serialize)]
pub struct Excerpt<'a> {
    path: &'a str,
    problem: Option<&'static str>,
    /// Each line's number, and its heat if it has code.
    lines: Vec<(u32, Option<Heat>)>,
    /// Those lines.
    text: String,
}

impl Sources {
    pub fn new(binary: &Path) -> Self {
        Self {
            built: fs::metadata(binary).and_then(|it| it.modified()).ok(),
            files: HashMap::new(),
        }
    }

    /// The lines of `path` that `heat` has entries for, and some around them.
    pub fn excerpt<'a>(&mut self, path: &'a str, mut heat: Vec<(u32, f64)>) -> Excerpt<'a> {
        let file =
            (self.files.entry(path.into())).or_insert_with(|| SourceFile::read(path, self.built));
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
        Excerpt {
            path,
            problem: file.problem,
            lines,
            text: encoding_rs::UTF_8.decode(&text).0.into_owned(),
        }
    }
}

impl SourceFile {
    fn read(path: &str, built: Option<SystemTime>) -> Self {
        // Code compiled from a pipe names /dev/stdin.
        let metadata = fs::metadata(path).ok().filter(|it| it.is_file());
        let Some((metadata, bytes)) = metadata
            .and_then(|it| Some((it, crate::format::read_files::read(path.as_ref()).ok()?)))
        else {
            return Self {
                problem: Some("not found"),
                ..Self::default()
            };
        };
        let breaks = memchr::memchr_iter(b'\n', &bytes).map(|at| at + 1);
        let mut starts: Vec<_> = [0].into_iter().chain(breaks).chain([bytes.len()]).collect();
        starts.dedup();
        Self {
            bytes,
            starts,
            problem: (metadata.modified().ok() > built).then_some("changed since the build"),
        }
    }

    fn line(&self, number: u32) -> Option<&[u8]> {
        let end = *self.starts.get(number as usize)?;
        let line = self.bytes[self.starts[number as usize - 1]..end].trim_ascii_end();
        Some(&line[..line.len().min(MAX_LINE_BYTES)])
    }
}
