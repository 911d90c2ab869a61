//! Opens the inputs of a link, and replaces each linker script by the files that it lists.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use object::read::archive::{ArchiveFile, ArchiveMember};
use object::{archive, elf};
use rustc_hash::FxHashMap;

use super::script;
use crate::link::archive::is_archive;
use crate::link::line::{Input, Line};
use crate::link::opened::FileContent;

const MAX_SCRIPT_DEPTH: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Object,
    Library,
    Archive,
    Script,
}

/// One mention of a file. A link may name the same file several times.
pub struct InputFile {
    pub input: Input,
    pub kind: FileKind,
    content: FileContent,
    /// Whether a script names it.
    pub is_from_script: bool,
    /// The members of a thin archive, by name.
    outside: FxHashMap<Vec<u8>, FileContent>,
}

impl InputFile {
    pub fn content(&self) -> &[u8] {
        &self.content
    }

    pub fn member<'a>(&'a self, member: &ArchiveMember<'a>) -> Result<&'a [u8]> {
        match self.outside.get(member.name()) {
            Some(file) => Ok(file),
            None => Ok(member.data(self.content())?),
        }
    }
}

pub enum Entry {
    /// A position among [`Files::all`].
    File(usize),
    /// Entries that are searched until they add nothing more.
    Group(Vec<Entry>),
}

#[derive(Default)]
pub struct Files {
    pub all: Vec<InputFile>,
    pub entries: Vec<Entry>,
}

impl Files {
    pub fn read(line: &Line) -> Result<Self> {
        let inputs = line.inputs();
        ensure!(
            inputs.len() == line.files().count() + line.values("l library").count(),
            "a library is missing"
        );
        let mut files = Self::default();
        for run in inputs.chunk_by(|left, right| left.group_start == right.group_start) {
            let mut entries = Vec::new();
            for input in run {
                files.add(input.clone(), line, 0, &mut entries)?;
            }
            match run[0].group_start {
                Some(_) => files.entries.push(Entry::Group(entries)),
                None => files.entries.extend(entries),
            }
        }
        files.check_output(line.output())?;
        Ok(files)
    }

    pub fn besides_objects(&self) -> impl Iterator<Item = &Path> {
        let others = self.all.iter().filter(|file| file.kind != FileKind::Object);
        others.map(|file| &*file.input.path)
    }

    fn add(
        &mut self,
        input: Input,
        line: &Line,
        depth: usize,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        let content = line.opened.get(&input.path)?;
        let kind = kind_of(&content);
        let mut outside = FxHashMap::default();
        if content.starts_with(&archive::THIN_MAGIC) {
            for member in ArchiveFile::parse(&*content)?.members() {
                let name = member?.name();
                let path = input.path.with_file_name(OsStr::from_bytes(name));
                outside.insert(name.to_owned(), line.opened.get(&path)?);
            }
        }
        if kind == FileKind::Script {
            self.add_script(&input, &content, line, depth + 1, entries)?;
        } else {
            entries.push(Entry::File(self.all.len()));
        }
        self.all.push(InputFile {
            input,
            kind,
            content,
            is_from_script: depth > 0,
            outside,
        });
        Ok(())
    }

    fn add_script(
        &mut self,
        script: &Input,
        text: &[u8],
        line: &Line,
        depth: usize,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        let shown = script.path.display();
        let Some(lists) = script::parse(text).filter(|_| depth <= MAX_SCRIPT_DEPTH) else {
            bail!("{shown} is no ELF file, no archive, and no script that only lists files");
        };
        for list in lists {
            let mut listed = Vec::new();
            for (name, is_as_needed) in list.names {
                let input = Input {
                    path: (find(&name, script, line))
                        .with_context(|| format!("{name}, which {shown} names, is missing"))?,
                    is_as_needed: is_as_needed || script.is_as_needed,
                    ..script.clone()
                };
                self.add(input, line, depth, &mut listed)?;
            }
            match list.is_group {
                true => entries.push(Entry::Group(listed)),
                false => entries.extend(listed),
            }
        }
        Ok(())
    }

    /// GNU ld refuses to overwrite an input, and takes `-` for a file's name.
    fn check_output(&self, output: &Path) -> Result<()> {
        ensure!(
            output != Path::new("-"),
            "lld takes -o - for standard output"
        );
        let Ok(old) = fs::metadata(output) else {
            return Ok(());
        };
        ensure!(old.is_file(), "the output is not a regular file");
        let is_output = |file: &InputFile| {
            file.content.len() as u64 == old.len()
                && fs::metadata(&file.input.path).is_ok_and(|it| it.ino() == old.ino())
        };
        ensure!(
            !self.all.iter().any(is_output),
            "the output is also an input"
        );
        Ok(())
    }
}

fn kind_of(content: &[u8]) -> FileKind {
    const FILE_TYPE: std::ops::Range<usize> = 16..18;
    if is_archive(content) {
        FileKind::Archive
    } else if !content.starts_with(&elf::ELFMAG) {
        FileKind::Script
    } else if content.get(FILE_TYPE) == Some(&elf::ET_DYN.0.to_le_bytes()) {
        FileKind::Library
    } else {
        FileKind::Object
    }
}

/// Looks beside the script, in the current folder, and then where libraries are.
fn find(name: &str, script: &Input, line: &Line) -> Option<PathBuf> {
    if let Some(library) = name.strip_prefix("-l") {
        return line.find_library(library.as_ref(), script.is_static);
    }
    ([script.path.with_file_name(name), name.into()].into_iter())
        .find(|path| path.is_file())
        .or_else(|| line.find_library(format!(":{name}").as_ref(), false))
}
