//! Finding the source files that a binary names, and telling whether they are still the same.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use md5::{Digest, Md5};
use rustc_hash::FxHashMap;

use super::file::Binary;
use crate::format::read_files;

/// Longer lines are cut, since generated code can be one huge line.
const MAX_LINE_BYTES: usize = 400;

/// The option that says where sources are now, for `#[command(flatten)]`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct SourceOptions {
    /// Look in the folder NEW for the sources that were in OLD during the build; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_prefixes)]
    source_map: Vec<(PathBuf, PathBuf)>,
}

fn parse_prefixes(text: &str) -> Result<(PathBuf, PathBuf), String> {
    let (old, new) = (text.split_once('=')).ok_or("give two folders with = between them")?;
    if !Path::new(".").join(new).is_dir() {
        return Err(format!("{new} is not a folder"));
    }
    Ok((old.into(), new.into()))
}

/// Reads each source file once. It may move to another thread.
pub struct SourceFinder {
    options: SourceOptions,
    binary: PathBuf,
    built: Option<SystemTime>,
    checksums: FxHashMap<String, [u8; 16]>,
    files: FxHashMap<String, SourceText>,
}

/// The text of a source file. It has no lines if the file was not found.
#[derive(Default)]
pub struct SourceText {
    /// Why its lines may not be those that were compiled, in words that follow its name.
    pub problem: Option<&'static str>,
    bytes: Vec<u8>,
    /// Where each line starts, and where the last one ends.
    starts: Vec<usize>,
}

impl SourceFinder {
    /// A finder for the sources of `binary`, whose [lines](Binary::read_lines) must have been read.
    pub fn new(binary: &Binary, options: &SourceOptions) -> Self {
        Self {
            options: options.clone(),
            binary: binary.path().into(),
            built: modified(binary.path()),
            checksums: binary.checksums(),
            files: FxHashMap::default(),
        }
    }

    /// The file whose path at the build was `path`.
    pub fn open(&mut self, path: &str) -> &SourceText {
        if !self.files.contains_key(path) {
            self.files.insert(path.into(), self.find(path));
        }
        &self.files[path]
    }

    /// The first candidate that is unchanged, or else the first that exists.
    fn find(&self, path: &str) -> SourceText {
        let mut changed = None;
        for (candidate, is_same) in self.candidates(path) {
            // Code that was compiled from a pipe names /dev/stdin.
            let Some(Ok(bytes)) = candidate.is_file().then(|| read_files::read(&candidate)) else {
                continue;
            };
            let problem = match (self.checksums.get(path), is_same) {
                (Some(sum), _) => {
                    (Md5::digest(&bytes) != *sum).then_some("changed since the build")
                }
                (None, Some(is_same)) => (!is_same).then_some("from another version of Rust"),
                (None, None) => (modified(&candidate) > self.built)
                    .then_some("newer than the binary, so it may have changed"),
            };
            if problem.is_none() {
                return SourceText::new(bytes, None);
            }
            changed.get_or_insert_with(|| SourceText::new(bytes, problem));
        }
        changed.unwrap_or(SourceText {
            problem: Some(match rust_library(path) {
                Some(_) => "not found: run `rustup component add rust-src`",
                None => "not found: give --source-map OLD=NEW",
            }),
            ..SourceText::default()
        })
    }

    /// Where the file may be. A file of Rust's library comes with whether it is of the right version.
    fn candidates(&self, path: &str) -> Vec<(PathBuf, Option<bool>)> {
        let recorded = Path::new(path);
        // As with -ffile-prefix-map, the last option wins.
        let mapped = self
            .options
            .source_map
            .iter()
            .rev()
            .filter_map(|(old, new)| {
                let old = old.strip_prefix(".").unwrap_or(old);
                Some(new.join(recorded.strip_prefix(old).ok()?))
            });
        let beside_binary = self.binary.with_file_name("").join(recorded);
        let paths = mapped.chain([recorded.into(), beside_binary]);
        let mut candidates: Vec<_> = paths.map(|path| (path, None)).collect();
        if let Some((commit, file)) = rust_library(path)
            && let Some((sources, version)) = rust_sources()
        {
            candidates.push((sources.join(file), Some(version.contains(commit))));
        }
        candidates
    }
}

impl SourceText {
    fn new(bytes: Vec<u8>, problem: Option<&'static str>) -> Self {
        // Compilers also end a line at a carriage return that stands alone.
        let breaks = memchr::memchr2_iter(b'\n', b'\r', &bytes)
            .filter(|&at| !bytes[at..].starts_with(b"\r\n"))
            .map(|at| at + 1);
        let first = if bytes.starts_with(b"\xef\xbb\xbf") {
            3
        } else {
            0
        };
        let mut starts = Vec::from_iter([first].into_iter().chain(breaks).chain([bytes.len()]));
        starts.dedup();
        Self {
            problem,
            bytes,
            starts,
        }
    }

    /// The line with this number, from 1. A very long one is cut.
    pub fn line(&self, number: u32) -> Option<&[u8]> {
        let end = *self.starts.get(number as usize)?;
        let line = self.bytes[self.starts[(number as usize).checked_sub(1)?]..end].trim_ascii_end();
        Some(&line[..line.len().min(MAX_LINE_BYTES)])
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|it| it.modified()).ok()
}

/// The compiler's commit and the file, if `path` is one of Rust's standard library.
fn rust_library(path: &str) -> Option<(&str, &str)> {
    path.strip_prefix("/rustc/")?.split_once('/')
}

/// The folder of rustup's rust-src component, and the text that holds its commit.
fn rust_sources() -> Option<&'static (PathBuf, String)> {
    static FOUND: OnceLock<Option<(PathBuf, String)>> = OnceLock::new();
    let ask = |question: &str| {
        let rustc = duct::cmd!("rustc", question).env("RUSTUP_AUTO_INSTALL", "0");
        rustc.stdin_null().stderr_null().read().ok()
    };
    let find = || {
        let sources = Path::new(&ask("--print=sysroot")?).join("lib/rustlib/src/rust");
        Some((sources, ask("-vV")?))
    };
    FOUND.get_or_init(find).as_ref()
}
