//! Reads the inputs of a link to learn which stand-ins it needs, and which it can have.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionTable, Sym};

use crate::format::block_map;
use crate::format::frame_notes::wrapped::{FIND_ENTRY, WRAPPED};
use crate::format::mapped_file::map;
use crate::link::archive;
use crate::link::line::{Input, Line, is_listed};

/// The stems of the toolchain's own files, none of which jumps over its callers' frames.
const TOOLCHAIN: &str = "Scrt1 crt1 crtbegin crtbeginS crtbeginT crtend crtendS crti crtn rcrt1 \
    ld-linux-x86-64 libatomic libc libc++ libc++abi libdl libflang_rt libgcc libgcc_eh libgcc_s \
    libgomp libm libmvec libomp libpthread librt libstdc++ libunwind libutil";

fn stem(path: &Path) -> &[u8] {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.split(|&byte| byte == b'.').next().unwrap_or_default()
}

pub fn is_from_toolchain(path: &Path) -> bool {
    is_listed(TOOLCHAIN, stem(path))
}

/// The C library and the unwinder, which define the real functions behind the stand-ins.
pub struct Platform {
    c_library: PathBuf,
    pub is_static: bool,
    /// Whether libgcc's unwinder is linked statically, if it is the program's unwinder.
    pub libgcc_is_static: Option<bool>,
    /// The position of the first argument that names either library.
    pub position: usize,
}

impl Platform {
    /// Gives `None` for a link with no C library, and for one with a sanitizer, which replaces the
    /// same functions itself.
    pub fn of(line: &Line, inputs: &[Input]) -> Option<Self> {
        let named = |name: &str| {
            inputs
                .iter()
                .find(|input| stem(&input.path) == name.as_bytes())
        };
        let is_sanitizer = |input: &Input| {
            let name = input.path.file_name().unwrap_or_default();
            stem(&input.path) == b"libclang_rt" && name.to_string_lossy().contains("san")
        };
        let c_library = named("libc").filter(|_| !inputs.iter().any(is_sanitizer))?;
        let is_static = c_library.path.extension().is_some_and(|it| it == "a");
        let unwinder = [named("libgcc_s"), named("libgcc_eh")]
            .into_iter()
            .flatten();
        let unwinder = unwinder
            .min_by_key(|it| it.words.start)
            .filter(|_| named("libunwind").is_none());
        // glibc's libc.so is a script that names the real file.
        let versioned = (line.values("L library-path").map(Path::new))
            .chain(c_library.path.parent())
            .map(|folder| folder.join("libc.so.6"))
            .find(|path| path.is_file());
        let is_script =
            map(&c_library.path).is_ok_and(|content| !content.starts_with(&elf::ELFMAG));
        Some(Self {
            c_library: versioned
                .filter(|_| is_script && !is_static)
                .unwrap_or(c_library.path.clone()),
            is_static,
            libgcc_is_static: unwinder.map(|it| stem(&it.path) == b"libgcc_eh"),
            position: unwinder
                .into_iter()
                .chain([c_library])
                .map(|it| it.words.start)
                .min()?,
        })
    }

    /// Those of `names` that the C library defines. A stand-in for another would hide its absence.
    pub fn those_defined<'n>(&self, mut names: Vec<&'n str>) -> Vec<&'n str> {
        let Some(content) = (!names.is_empty())
            .then(|| map(&self.c_library).ok())
            .flatten()
        else {
            return Vec::new();
        };
        let defined: Vec<&[u8]> = match ArchiveFile::parse(&*content) {
            Ok(archive) => (archive.symbols().into_iter().flatten().flatten())
                .filter_map(|symbol| Some(symbol.ok()?.name()))
                .collect(),
            Err(_) => (ElfSymbols::of(&content)
                .iter()
                .flat_map(ElfSymbols::globals))
            .filter_map(|(name, is_defined)| is_defined.then_some(name))
            .collect(),
        };
        names.retain(|name| defined.contains(&name.as_bytes()));
        names
    }
}

/// What the user's objects and libraries call and define, of the functions with stand-ins.
#[derive(Default)]
pub struct Needs {
    /// Whether an input has frames that the support must know about.
    pub has_marked_code: bool,
    pub throws: bool,
    /// Whether libraries may be loaded that the link does not see.
    has_unseen_libraries: bool,
    called_by_objects: BTreeSet<&'static str>,
    called_by_libraries: BTreeSet<&'static str>,
    defined: BTreeSet<&'static str>,
}

impl Needs {
    pub fn of(line: &Line, inputs: &[Input]) -> Self {
        let mut needs = Self::default();
        let paths: BTreeSet<_> = inputs.iter().map(|input| &input.path).collect();
        for path in paths.into_iter().filter(|path| !is_from_toolchain(path)) {
            let Ok(content) = line.opened.get(path) else {
                continue;
            };
            for member in archive::members(path, &content) {
                match ElfSymbols::of(member.bytes()) {
                    Some(file) => needs.add(&file),
                    // A linker script may name anything.
                    None => needs.has_unseen_libraries |= member.name.is_none(),
                }
            }
        }
        needs
    }

    fn add(&mut self, file: &ElfSymbols<'_>) {
        self.has_unseen_libraries |= file.needs_other_libraries();
        self.has_marked_code |= file.is_library && file.has_section(block_map::SECTION);
        for (name, is_defined) in file.globals() {
            match (name, is_defined) {
                (b"__pimcc2_personality", true) => self.has_marked_code = true,
                (b"__cxa_throw" | b"_Unwind_Resume" | b"__cxa_begin_catch", false) => {
                    self.throws |= !file.is_library;
                }
                (b"dlopen" | b"dlmopen", false) => self.has_unseen_libraries = true,
                _ => {}
            }
            match (wrapped_name(name), is_defined, file.is_library) {
                (Some(name), true, false) => _ = self.defined.insert(name),
                (Some(name), false, true) => _ = self.called_by_libraries.insert(name),
                (Some(name), false, false) if !file.has_stand_in(name) => {
                    self.called_by_objects.insert(name);
                }
                _ => {}
            }
        }
    }

    pub fn objects_call(&self, name: &str) -> bool {
        self.called_by_objects.contains(name)
    }

    pub fn libraries_may_call(&self, name: &str) -> bool {
        self.has_unseen_libraries || self.called_by_libraries.contains(name)
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.defined.contains(name)
    }
}

fn wrapped_name(symbol: &[u8]) -> Option<&'static str> {
    let mut names = WRAPPED
        .iter()
        .chain([&FIND_ENTRY])
        .map(|function| function.name);
    names.find(|name| name.as_bytes() == symbol)
}

/// An object or a shared library, as a linker sees it.
pub struct ElfSymbols<'a> {
    content: &'a [u8],
    sections: SectionTable<'a, FileHeader64<LE>>,
    is_library: bool,
}

impl<'a> ElfSymbols<'a> {
    pub fn of(content: &'a [u8]) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(content).ok()?;
        Some(Self {
            content,
            sections: header.sections(LE, content).ok()?,
            is_library: header.e_type(LE) == elf::ET_DYN,
        })
    }

    /// The names that other files can see, and whether this one defines them.
    pub fn globals(&self) -> impl Iterator<Item = (&'a [u8], bool)> + use<'a> {
        let kind = if self.is_library {
            elf::SHT_DYNSYM
        } else {
            elf::SHT_SYMTAB
        };
        let table = self
            .sections
            .symbols(LE, self.content, kind)
            .unwrap_or_default();
        (table.iter().filter(|symbol| !symbol.is_local())).filter_map(move |symbol| {
            Some((
                table.symbol_name(LE, symbol).ok()?,
                !symbol.is_undefined(LE),
            ))
        })
    }

    /// Whether it leaves frames with `longjmp` or the like, and has no table to find them by.
    pub fn jumps_without_unwind_table(&self) -> bool {
        !self.has_section(".eh_frame")
            && (self.globals()).any(|(name, is_defined)| !is_defined && name.ends_with(b"longjmp"))
    }

    fn has_section(&self, name: &str) -> bool {
        self.sections.section_by_name(LE, name.as_bytes()).is_some()
    }

    fn has_stand_in(&self, function: &str) -> bool {
        (self.globals())
            .any(|(name, _)| name.strip_prefix(b"__pimcc2_via.") == Some(function.as_bytes()))
    }

    fn needs_other_libraries(&self) -> bool {
        let Some(Ok(table)) = self
            .is_library
            .then(|| self.sections.dynamic_table(LE, self.content))
        else {
            return false;
        };
        let needed = table.iter().filter(|entry| entry.tag == elf::DT_NEEDED);
        (needed.filter_map(|entry| table.string(entry).ok()))
            .any(|name| !is_from_toolchain(std::ffi::OsStr::from_bytes(name).as_ref()))
    }
}
