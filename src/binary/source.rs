//! Lines of source, and the paths of their files.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::format::block_map::is_library_path;

/// A line of source. Shown as the short path and the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source<'a> {
    /// The path that the compiler saw. One file has one spelling in a binary.
    pub file: &'a str,
    /// Counted from 1.
    pub line: u32,
    /// The shortest end of the path that no other file of the binary has.
    pub short_file: &'a str,
    /// Whether the file is a system header, or part of Rust's standard library.
    pub is_library: bool,
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.short_file, self.line)
    }
}

impl serde::Serialize for Source<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// An index into [`Paths`].
pub(super) type FileNumber = u32;

/// The source files of a binary, each once, however its path was spelled.
#[derive(Clone, Default)]
pub(super) struct Paths {
    files: Vec<SourcePath>,
    /// Each file's number, under every spelling and under its path without `.` and `..`.
    numbers: FxHashMap<String, FileNumber>,
}

#[derive(Clone)]
struct SourcePath {
    /// It keeps its `..`, which may follow a symbolic link.
    path: String,
    /// The path without `..`.
    resolved: String,
    /// Where the short path starts in `resolved`.
    short_start: usize,
    is_library: bool,
}

impl Paths {
    /// Adds a file, unless it is known. Call [`shorten`](Self::shorten) after adding the last.
    pub fn add(&mut self, spelling: &str) -> FileNumber {
        if let Some(number) = self.number(spelling) {
            return number;
        }
        let root = if spelling.starts_with('/') { "/" } else { "" };
        let parts = Vec::from_iter(spelling.split('/').filter(|it| !matches!(*it, "" | ".")));
        let mut kept = Vec::new();
        for &part in &parts {
            if part != ".." || kept.pop_if(|last| *last != "..").is_none() {
                kept.push(part);
            }
        }
        let [path, resolved] = [parts, kept].map(|parts| root.to_owned() + &parts.join("/"));
        let next = self.files.len() as FileNumber;
        let number = *self.numbers.entry(resolved.clone()).or_insert(next);
        if number == next {
            self.files.push(SourcePath {
                is_library: is_library_path(&path) || is_library_path(&resolved),
                path,
                resolved,
                short_start: 0,
            });
        }
        self.numbers.insert(spelling.into(), number);
        number
    }

    pub fn number(&self, spelling: &str) -> Option<FileNumber> {
        self.numbers.get(spelling).copied()
    }

    /// Gives each file its short path.
    pub fn shorten(&mut self) {
        fn starts(path: &str) -> impl Iterator<Item = usize> {
            path.rmatch_indices('/').map(|(at, _)| at + 1).chain([0])
        }
        let mut uses: FxHashMap<&str, usize> = FxHashMap::default();
        for SourcePath { resolved, .. } in &self.files {
            starts(resolved).for_each(|at| *uses.entry(&resolved[at..]).or_default() += 1);
        }
        let shortest = self.files.iter().map(|SourcePath { resolved, .. }| {
            (starts(resolved).find(|&at| uses[&resolved[at..]] == 1)).unwrap_or(0)
        });
        for (start, file) in Vec::from_iter(shortest).into_iter().zip(&mut self.files) {
            file.short_start = start;
        }
    }

    pub fn source(&self, file: FileNumber, line: u32) -> Source<'_> {
        let file = &self.files[file as usize];
        Source {
            file: &file.path,
            line,
            short_file: &file.resolved[file.short_start..],
            is_library: file.is_library,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_listed_once_and_its_short_path_is_its_own() {
        let mut paths = Paths::default();
        let spellings = [
            "/p/./a.c",
            "/p/b/../a.c",
            "/p/x/u.c",
            "/p/y/u.c",
            "u.c",
            "../v.c",
        ];
        let numbers = spellings.map(|it| paths.add(it));
        paths.shorten();
        assert_eq!(numbers[0], numbers[1]);
        assert_eq!(paths.source(numbers[1], 1).file, "/p/a.c");
        assert_eq!(
            numbers.map(|it| paths.source(it, 1).short_file),
            ["a.c", "a.c", "x/u.c", "y/u.c", "u.c", "v.c"]
        );
    }
}
