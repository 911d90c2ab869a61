//! Lines of source.

use std::fmt;

/// A line of source. Shown as the file's last component and the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source<'a> {
    /// The path that the compiler saw.
    pub file: &'a str,
    /// From 1.
    pub line: u32,
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = memchr::memrchr(b'/', self.file.as_bytes())
            .map_or(self.file, |at| &self.file[at + 1..]);
        write!(f, "{name}:{}", self.line)
    }
}

impl serde::Serialize for Source<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
