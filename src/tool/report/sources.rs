//! The lines of source that go into the page.

use std::collections::{BTreeMap, HashMap};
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
    text: String,
    /// Where each line starts, and where the last one ends.
    starts: Vec<usize>,
    problem: Option<&'static str>,
}

/// The parts of one file that a function's code comes from.
#[derive(Serialize)]
pub struct Excerpt<'a> {
    path: &'a str,
    problem: Option<&'static str>,
    /// Each line's number and text, and its heat if it has code.
    lines: Vec<(u32, String, Option<Heat>)>,
}

impl Sources {
    pub fn new(binary: &Path) -> Self {
        Self {
            built: fs::metadata(binary).and_then(|it| it.modified()).ok(),
            files: HashMap::new(),
        }
    }

    /// The lines of `path` that are keys of `heat`, and some around them.
    pub fn excerpt<'a>(&mut self, path: &'a str, heat: &BTreeMap<u32, f64>) -> Excerpt<'a> {
        let file =
            (self.files.entry(path.into())).or_insert_with(|| SourceFile::read(path, self.built));
        let mut lines = Vec::new();
        let mut next = 1;
        for &wanted in heat.keys() {
            let last = wanted.saturating_add(CONTEXT);
            for number in wanted.saturating_sub(CONTEXT).max(next)..=last {
                let (text, heat) = (file.line(number), heat.get(&number));
                if text.is_some() || heat.is_some() {
                    lines.push((number, text.unwrap_or("").into(), heat.copied().map(Heat)));
                }
            }
            next = last.saturating_add(1);
        }
        Excerpt {
            path,
            problem: file.problem,
            lines,
        }
    }
}

impl SourceFile {
    fn read(path: &str, built: Option<SystemTime>) -> Self {
        // Code compiled from a pipe names /dev/stdin.
        let metadata = fs::metadata(path).ok().filter(|it| it.is_file());
        let Some((metadata, bytes)) = metadata.and_then(|it| Some((it, fs::read(path).ok()?)))
        else {
            return Self {
                problem: Some("not found"),
                ..Self::default()
            };
        };
        let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1);
        let mut starts: Vec<_> = [0].into_iter().chain(breaks).chain([text.len()]).collect();
        starts.dedup();
        Self {
            text,
            starts,
            problem: (metadata.modified().ok() > built).then_some("changed since the build"),
        }
    }

    fn line(&self, number: u32) -> Option<&str> {
        let end = *self.starts.get(number as usize)?;
        let line = self.text[self.starts[number as usize - 1]..end].trim_end();
        Some(&line[..line.floor_char_boundary(MAX_LINE_BYTES)])
    }
}
