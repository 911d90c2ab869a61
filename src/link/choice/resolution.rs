//! Chooses archive members and shared libraries as GNU ld does: from left to right, each for a
//! symbol that is undefined at that point.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::archive::ArchiveFile;
use rustc_hash::FxHashSet;

use super::files::{Entry, FileKind, Files, InputFile};
use super::library::{Library, LibraryUse};
use super::object_file::{self, ObjectUse};
use super::options::KnownOptions;
use super::symbols::Symbols;

/// An input that the link takes into the program.
pub enum Taken<'a> {
    /// An object or a shared library, as the argument that names it to lld.
    File(OsString),
    /// All members of an archive.
    Archive(&'a Path),
    /// The names and contents of some members. They stand in the order in which GNU ld takes
    /// them, since constructors run in that order.
    Members(&'a Path, Vec<(&'a [u8], &'a [u8])>),
}

/// A shared library that the program is linked with.
pub struct LinkedLibrary<'a> {
    /// The name by which the program needs it.
    pub name: &'a [u8],
    pub path: &'a Path,
    pub library: Library<'a>,
    pub symbols: Vec<(&'a [u8], LibraryUse)>,
}

pub struct Resolution<'a> {
    pub taken: Vec<Taken<'a>>,
    pub libraries: Vec<LinkedLibrary<'a>>,
    pub symbols: Symbols<'a>,
    files: &'a Files,
    options: &'a KnownOptions<'a>,
    /// For each file, whether all of it has been taken.
    is_spent: Vec<bool>,
    /// The members taken so far, each as its archive's position and its own offset there.
    taken_members: FxHashSet<(usize, u64)>,
}

impl<'a> Resolution<'a> {
    pub fn of(files: &'a Files, options: &'a KnownOptions<'a>) -> Result<Self> {
        let mut resolution = Self {
            taken: Vec::new(),
            libraries: Vec::new(),
            symbols: Symbols::default(),
            files,
            options,
            is_spent: vec![false; files.all.len()],
            taken_members: FxHashSet::default(),
        };
        for name in &options.forced {
            resolution.symbols.force(name);
        }
        resolution.scan(&files.entries)?;
        resolution.symbols.check(options)?;
        let is_dynamic = !resolution.libraries.is_empty();
        ensure!(
            options.is_shared
                || (is_dynamic == options.has_interpreter
                    && (is_dynamic || !options.is_position_independent)),
            "the program is neither plainly static nor plainly dynamic"
        );
        Ok(resolution)
    }

    fn scan(&mut self, entries: &[Entry]) -> Result<()> {
        for entry in entries {
            match *entry {
                Entry::File(position) if self.is_spent[position] => {}
                Entry::File(position) => {
                    let file = &self.files.all[position];
                    self.is_spent[position] = (self.consider(file, position))
                        .with_context(|| file.input.path.display().to_string())?;
                }
                Entry::Group(ref entries) => loop {
                    let before = self.taken.len();
                    self.scan(entries)?;
                    if self.taken.len() == before {
                        break;
                    }
                },
            }
        }
        Ok(())
    }

    /// Takes what is needed of `file`, and tells whether that was all of it.
    fn consider(&mut self, file: &'a InputFile, position: usize) -> Result<bool> {
        let path = &file.input.path;
        match file.kind {
            FileKind::Library => return self.consider_library(file),
            FileKind::Archive if !file.input.is_whole => {
                return self.search_archive(file, position).map(|()| false);
            }
            FileKind::Archive => {
                for member in ArchiveFile::parse(file.content())?.members() {
                    self.add_object(file.member(&member?)?)?;
                }
                self.taken.push(Taken::Archive(path));
            }
            FileKind::Object | FileKind::Script => {
                self.add_object(file.content())?;
                self.taken.push(Taken::File(path.into()));
            }
        }
        Ok(true)
    }

    fn add_object(&mut self, content: &'a [u8]) -> Result<()> {
        object_file::read(content, self.options, |name, usage, is_hidden| {
            self.symbols.note_object(name, usage, is_hidden);
        })
    }

    /// Goes through the archive's index until a whole pass takes nothing.
    fn search_archive(&mut self, file: &'a InputFile, position: usize) -> Result<()> {
        let archive = ArchiveFile::parse(file.content())?;
        let Some(index) = archive.symbols()? else {
            ensure!(archive.members().next().is_none(), "it has no index");
            return Ok(());
        };
        let mut index = index.collect::<Result<Vec<_>, _>>()?;
        ensure!(
            index.iter().all(|entry| !entry.name().contains(&b'@')),
            "it defines versioned symbols"
        );
        let mut members = Vec::new();
        loop {
            let before = members.len();
            let mut open = Vec::new();
            for entry in index {
                let (state, shown) = (self.symbols.get(entry.name()), entry.name().escape_ascii());
                if state.is_defined() {
                    continue;
                }
                if !state.is_needed_by_object && !state.is_forced {
                    ensure!(
                        !state.is_needed_by_library,
                        "it defines {shown}, which only a shared library needs"
                    );
                    open.push(entry);
                } else if self.taken_members.insert((position, entry.offset().0)) {
                    let member = archive.member(entry.offset())?;
                    let content = file.member(&member)?;
                    (self.add_object(content))
                        .with_context(|| member.name().escape_ascii().to_string())?;
                    members.push((member.name(), content));
                }
            }
            if members.len() == before {
                break;
            }
            index = open;
        }
        if !members.is_empty() {
            self.taken.push(Taken::Members(&file.input.path, members));
        }
        Ok(())
    }

    fn consider_library(&mut self, file: &'a InputFile) -> Result<bool> {
        let path = &file.input.path;
        ensure!(
            !file.input.is_static,
            "it is shared, and -Bstatic is in force"
        );
        let library = Library::parse(file.content())?;
        // A library without a name of its own is needed under the name by which it was found.
        let (name, word) = match (library.soname, path.file_name()) {
            (Some([]), _) => bail!("its soname is empty"),
            (Some(soname), _) => (soname, path.into()),
            (None, _) if file.is_from_script => bail!("it has no soname, and a script names it"),
            (None, Some(name)) if file.input.is_searched => (
                name.as_bytes(),
                ["-l:".as_ref(), name].into_iter().collect(),
            ),
            (None, _) => (path.as_os_str().as_bytes(), path.into()),
        };
        if self.libraries.iter().any(|linked| linked.name == name) {
            return Ok(true);
        }
        let symbols = library.symbols()?;
        if file.input.is_as_needed && !self.is_needed(name, &symbols)? {
            return Ok(false);
        }
        self.symbols.note_library(&symbols);
        for symbol in library.warnings() {
            self.symbols.note_object(symbol, ObjectUse::WarnsOf, false);
        }
        self.taken.push(Taken::File(word));
        self.libraries.push(LinkedLibrary {
            name,
            path,
            library,
            symbols,
        });
        Ok(true)
    }

    /// Whether `--as-needed` keeps the library `name`, which has these symbols.
    fn is_needed(&self, name: &[u8], symbols: &[(&[u8], LibraryUse)]) -> Result<bool> {
        let definitions = symbols
            .iter()
            .filter(|(_, usage)| *usage == LibraryUse::Defines);
        let states = definitions.map(|(symbol, _)| self.symbols.get(symbol));
        let open: Vec<_> = states.filter(|state| !state.is_defined()).collect();
        if open.iter().any(|state| state.is_needed_by_object) {
            return Ok(true);
        }
        let is_loaded_anyway = (self.libraries.iter()).any(|it| it.library.needed.contains(&name));
        ensure!(
            !open
                .iter()
                .any(|it| it.is_forced || (it.is_needed_by_library && !is_loaded_anyway)),
            "it is under --as-needed, and only another library or -u needs it"
        );
        Ok(false)
    }
}
