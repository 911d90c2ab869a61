//! The arguments of a link, as GNU ld and lld read them.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::opened::OpenedFiles;
use crate::toolchain::response;

/// The options whose value may be the next word, as far as pimcc needs to know them. The value of
/// any other option is mistaken for a file, which does no harm unless that file holds bitcode.
const TAKE_VALUE: &str = "L dependency-file dynamic-linker h hash-style l library library-path m \
    mllvm o output plugin plugin-opt rpath rpath-link soname u undefined version-script z";

/// Where Debian's GNU ld looks for libraries on its own, in order.
pub const GNU_LD_FOLDERS: &[&str] = &[
    "/usr/local/lib/x86_64-linux-gnu",
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/local/lib64",
    "/lib64",
    "/usr/lib64",
    "/usr/local/lib",
    "/lib",
    "/usr/lib",
];

/// An option with its value. A file is an argument with an empty name, and its path as the value.
pub struct Argument<'a> {
    pub name: &'a [u8],
    pub value: &'a OsStr,
    pub words: Range<usize>,
}

/// A file that the link reads.
#[derive(Clone, Default)]
pub struct Input {
    pub path: PathBuf,
    /// The positions of the arguments that name it.
    pub words: Range<usize>,
    /// Whether `--whole-archive` is in force.
    pub is_whole: bool,
    pub is_static: bool,
    pub is_as_needed: bool,
    /// Whether `-l` found it.
    pub is_searched: bool,
    /// Where the `--start-group` around it stands.
    pub group_start: Option<usize>,
    /// Where the `--start-lib` around it stands.
    pub library_start: Option<usize>,
}

/// A link line: the linker's arguments, with response files expanded.
#[derive(Clone)]
pub struct Line {
    pub args: Vec<OsString>,
    /// Where the linker looks for libraries after the folders of `-L`.
    pub unnamed_folders: &'static [&'static str],
    pub opened: OpenedFiles,
}

impl Line {
    pub fn new(args: Vec<OsString>, unnamed_folders: &'static [&'static str]) -> Self {
        Self {
            args: response::expand(args),
            unnamed_folders,
            opened: OpenedFiles::default(),
        }
    }

    /// A line for the same linker, with other arguments.
    pub fn with_args(&self, args: Vec<OsString>) -> Self {
        Self {
            args,
            opened: self.opened.clone(),
            ..*self
        }
    }

    pub fn arguments(&self) -> impl Iterator<Item = Argument<'_>> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let start = next;
            let (name, joined) = split(self.args.get(start)?.as_bytes());
            next += 1;
            let mut value = OsStr::from_bytes(joined.unwrap_or_default());
            if joined.is_none() && is_listed(TAKE_VALUE, name) {
                value = self.args.get(next).map_or(value, OsString::as_os_str);
                next = self.args.len().min(next + 1);
            }
            let words = start..next;
            Some(Argument { name, value, words })
        })
    }

    /// The values of the options in `names`, which have spaces between them and no dashes.
    pub fn values(&self, names: &str) -> impl Iterator<Item = &OsStr> {
        (self.arguments())
            .filter(move |argument| is_listed(names, argument.name))
            .map(|argument| argument.value)
    }

    pub fn has(&self, names: &str) -> bool {
        self.values(names).next().is_some()
    }

    pub fn output(&self) -> &Path {
        Path::new(self.values("o output").last().unwrap_or("a.out".as_ref()))
    }

    /// The words that are not options.
    pub fn files(&self) -> impl Iterator<Item = &OsStr> {
        self.values("")
    }

    pub fn is_for_x86_64(&self) -> bool {
        self.args.iter().any(|arg| arg == "elf_x86_64")
    }

    /// Whether the output is an object, to be linked again.
    pub fn is_partial(&self) -> bool {
        self.has("r relocatable")
    }

    /// Whether the output is a shared library.
    pub fn is_shared(&self) -> bool {
        self.has("shared Bshareable")
    }

    pub fn asks_for_lto(&self) -> bool {
        self.has("plugin plugin-opt")
    }

    /// The value of `--NAME`, `--lto-NAME` or `-plugin-opt=NAME`. An optimisation level follows its
    /// name directly, as in `--lto-O2`, and any other value follows `=`.
    pub fn lto_option(&self, name: &str) -> Option<&OsStr> {
        let is_level = name.ends_with('O');
        let value = |argument: Argument<'_>| -> Option<(usize, usize)> {
            let word = self.args[argument.words.end - 1].as_bytes();
            let option = match argument.name {
                b"plugin-opt" => argument.value.as_bytes(),
                _ => (word.strip_prefix(b"--lto-"))
                    .or_else(|| word.strip_prefix(b"--").filter(|_| !is_level))?,
            };
            let rest = option.strip_prefix(name.as_bytes())?;
            let value = (rest.strip_prefix(b"=")).or((is_level || rest.is_empty()).then_some(rest));
            Some((argument.words.end - 1, word.len() - value?.len()))
        };
        let (word, start) = self.arguments().filter_map(value).last()?;
        Some(OsStr::from_bytes(&self.args[word].as_bytes()[start..]))
    }

    /// The arguments without those that let a linker compile bitcode on its own.
    pub fn without_plugin(&self) -> impl Iterator<Item = &OsString> {
        (self.arguments())
            .filter(|argument| !is_listed("plugin plugin-opt fat-lto-objects", argument.name))
            .flat_map(|argument| &self.args[argument.words])
    }

    /// The line without the LTO options that only lld knows. They are for pimcc's own run of lld,
    /// and another linker would refuse them.
    pub fn without_llds_lto_options(&self) -> Self {
        let is_llds = |name: &[u8]| {
            name == b"mllvm" || name.starts_with(b"lto-") || name.starts_with(b"thinlto-")
        };
        let kept = self.arguments().filter(|argument| !is_llds(argument.name));
        self.with_args(kept.flat_map(|it| &self.args[it.words]).cloned().collect())
    }

    /// The options that make lld look where the line's own linker does.
    pub fn folders_for_lld(&self) -> impl Iterator<Item = &str> {
        self.unnamed_folders
            .iter()
            .flat_map(|folder| ["-L", folder])
    }

    /// The files that the line names, with each `-l` looked up.
    pub fn inputs(&self) -> Vec<Input> {
        let folders = self.library_folders();
        let (mut next, mut saved, mut inputs) = (Input::default(), Vec::new(), Vec::new());
        for Argument { name, value, words } in self.arguments() {
            let mut path = None;
            match name {
                b"" => path = Some(value.into()),
                b"l" | b"library" => path = find_library(value, &folders, next.is_static),
                b"Bstatic" | b"static" | b"dn" | b"non_shared" => next.is_static = true,
                b"Bdynamic" | b"dy" | b"call_shared" => next.is_static = false,
                b"whole-archive" | b"no-whole-archive" => next.is_whole = name[0] != b'n',
                b"as-needed" | b"no-as-needed" => next.is_as_needed = name[0] != b'n',
                b"(" | b"start-group" => next.group_start = Some(words.start),
                b")" | b"end-group" => next.group_start = None,
                b"start-lib" => next.library_start = Some(words.start),
                b"end-lib" => next.library_start = None,
                b"push-state" => saved.push((next.is_static, next.is_whole, next.is_as_needed)),
                b"pop-state" => {
                    (next.is_static, next.is_whole, next.is_as_needed) =
                        saved.pop().unwrap_or_default();
                }
                _ => {}
            }
            inputs.extend(path.map(|path| Input {
                path,
                words,
                is_searched: !name.is_empty(),
                ..next.clone()
            }));
        }
        inputs
    }

    /// The file that `-lNAME` stands for.
    pub fn find_library(&self, name: &OsStr, is_static: bool) -> Option<PathBuf> {
        find_library(name, &self.library_folders(), is_static)
    }

    fn library_folders(&self) -> Vec<&Path> {
        let named = self.values("L library-path").map(Path::new);
        named
            .chain(self.unnamed_folders.iter().map(Path::new))
            .collect()
    }
}

/// Whether `name` is among `names`, which have spaces between them.
pub fn is_listed(names: &str, name: &[u8]) -> bool {
    names.split(' ').any(|listed| listed.as_bytes() == name)
}

/// An option's name, and the value that is part of the same word.
fn split(word: &[u8]) -> (&[u8], Option<&[u8]>) {
    match word {
        [b'-', b'l' | b'L', _, ..] => (&word[1..2], Some(&word[2..])),
        [b'-', b'-', option @ ..] | [b'-', option @ ..] if !option.is_empty() => {
            let mut parts = option.splitn(2, |&byte| byte == b'=');
            (parts.next().unwrap_or(option), parts.next())
        }
        _ => (&[], Some(word)),
    }
}

fn find_library(name: &OsStr, folders: &[&Path], is_static: bool) -> Option<PathBuf> {
    let with = |extension: &[u8]| [b"lib", name.as_bytes(), extension].concat();
    let files = match name.as_bytes().strip_prefix(b":") {
        Some(file) => vec![file.to_vec()],
        None if is_static => vec![with(b".a")],
        None => vec![with(b".so"), with(b".a")],
    };
    (folders.iter())
        .flat_map(|folder| {
            files
                .iter()
                .map(|file| folder.join(OsStr::from_bytes(file)))
        })
        .find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(text: &str) -> Line {
        Line::new(text.split(' ').map(Into::into).collect(), &[])
    }

    #[test]
    fn lto_options_are_read_in_every_spelling() {
        let value = |text, name| Some(line(text).lto_option(name)?.to_str()?.to_owned());
        assert_eq!(value("-plugin-opt=O3 --lto-O1 -O2", "O").unwrap(), "1");
        assert_eq!(value("--lto-O1 --plugin-opt O3", "O").unwrap(), "3");
        assert_eq!(value("--thinlto-jobs=4", "thinlto-jobs").unwrap(), "4");
        assert_eq!(value("--lto-emit-asm", "emit-asm").unwrap(), "");
        assert_eq!(value("--emit-asm-not --O2 emit-asm", "emit-asm"), None);
    }

    #[test]
    fn an_output_is_no_input() {
        let line = line("-o a.o --push-state --whole-archive b.a --pop-state -plugin p.so c.a");
        let inputs = line.inputs().into_iter();
        let found: Vec<_> = inputs.map(|it| (it.path, it.is_whole)).collect();
        assert_eq!(found, [("b.a".into(), true), ("c.a".into(), false)]);
    }
}
