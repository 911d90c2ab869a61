//! Finds the bitcode among a link's inputs, and copies each module to a file of its own. The
//! inputs themselves are only read.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_128;

use super::producer;
use crate::ir::Module;
use crate::link::archive::{ArchiveMember, members, section};
use crate::link::line::{Input, Line};
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;
use crate::toolchain::{LLVM_MAJOR, Tool};

/// Where a fat object, which has both machine code and bitcode, keeps its bitcode.
const FAT_SECTION: &str = ".llvm.lto";
/// The member of an rlib that only rustc reads.
const RUST_METADATA: &[u8] = b"lib.rmeta";

/// A module's file, and where it came from.
pub struct Bitcode {
    /// The file's name. It is a hash of the content, so that nothing depends on temporary names.
    pub name: String,
    /// Its origin, as linkers show it: `FILE` or `FILE(MEMBER)`.
    pub shown: String,
}

/// An input that holds bitcode, and what takes its place on the line.
struct Replacement {
    words: Range<usize>,
    library_start: Option<usize>,
    modules: Range<usize>,
    /// Whether its modules are linked only if needed.
    is_lazy: bool,
    /// An archive of its other members.
    rest: Option<PathBuf>,
}

pub struct Inputs {
    /// Holds the modules, and all that is made from them.
    pub folder: PathBuf,
    pub modules: Vec<Bitcode>,
    replacements: Vec<Replacement>,
    copies: HashMap<u128, usize>,
    reads_fat_objects: bool,
}

impl Inputs {
    pub fn gather(line: &Line, session: &Session) -> Result<Self> {
        let folder = tempfile::tempdir_in(session.scratch())?.keep();
        let mut inputs = Self {
            folder: std::path::absolute(folder)?,
            modules: Vec::new(),
            replacements: Vec::new(),
            copies: HashMap::new(),
            reads_fat_objects: reads_fat_objects(line),
        };
        for input in line.inputs() {
            // A file that cannot be read is left for the linker to report.
            if let Ok(content) = line.opened.get(&input.path) {
                (inputs.add(&input, &content, session))
                    .with_context(|| format!("cannot link {}", input.path.display()))?;
            }
        }
        Ok(inputs)
    }

    fn add(&mut self, input: &Input, content: &[u8], session: &Session) -> Result<()> {
        let first = self.modules.len();
        let mut others = Vec::new();
        let members = members(&input.path, content);
        for member in &members {
            match bitcode_in(member.bytes(), self.reads_fat_objects) {
                Some(bitcode) => self.keep(bitcode, &input.path, member.name)?,
                None if member.name == Some(RUST_METADATA) => {}
                None => others.push(member),
            }
        }
        if self.modules.len() > first {
            let is_archive = members.iter().any(|member| member.name.is_some());
            let rest = (!others.is_empty()).then(|| self.archive(&others, input, session));
            self.replacements.push(Replacement {
                words: input.words.clone(),
                library_start: input.library_start,
                modules: first..self.modules.len(),
                is_lazy: is_archive && !input.is_whole && input.library_start.is_none(),
                rest: rest.transpose()?,
            });
        }
        Ok(())
    }

    fn keep(&mut self, bitcode: &[u8], file: &Path, member: Option<&[u8]>) -> Result<()> {
        if let Some((major, version)) = producer::version(bitcode) {
            ensure!(
                major <= LLVM_MAJOR,
                "its bitcode is from LLVM {version}, and pimcc's LLVM {LLVM_MAJOR} cannot read \
                 that: use a compiler built on LLVM {LLVM_MAJOR} or older (`rustc -vV` shows which)"
            );
        }
        let hash = xxh3_128(bitcode);
        let copy = self.copies.entry(hash).or_default();
        *copy += 1;
        let name = format!("{hash:032x}-{copy}.bc");
        fs::write(self.folder.join(&name), bitcode)?;
        let member = member.map(|name| format!("({})", String::from_utf8_lossy(name)));
        self.modules.push(Bitcode {
            name,
            shown: format!("{}{}", file.display(), member.unwrap_or_default()),
        });
        Ok(())
    }

    /// Writes `members` to a new archive. It has the name of the old one, so that `--exclude-libs`
    /// still matches.
    fn archive(
        &self,
        members: &[&ArchiveMember<'_>],
        input: &Input,
        session: &Session,
    ) -> Result<PathBuf> {
        let folder = self.folder.join(input.words.start.to_string());
        let archive = folder.join(input.path.file_name().unwrap_or_default());
        let mut line = CommandLine::new(session.llvm.tool(Tool::Ar)?, ["qcs"]).with([&archive]);
        for (number, member) in members.iter().enumerate() {
            let name = Path::new(OsStr::from_bytes(member.name.unwrap_or_default())).file_name();
            let folder = folder.join(format!("member-{number}"));
            let file = folder.join(name.unwrap_or("member".as_ref()));
            fs::create_dir_all(folder)?;
            fs::write(&file, member.bytes())?;
            line.args.push(file.into());
        }
        let status = session.run_with(&line, |command| command)?.status;
        ensure!(status.success(), "llvm-ar failed ({status})");
        Ok(archive)
    }

    /// `line` with each module named on its own, in `folder`.
    pub fn with_modules(&self, line: &Line, folder: &Path) -> Vec<OsString> {
        self.rewrite(line, |replacement, args| {
            let modules = self.modules[replacement.modules.clone()].iter();
            args.extend(replacement.is_lazy.then(|| "--start-lib".into()));
            args.extend(modules.map(|module| folder.join(&module.name).into()));
            args.extend(replacement.is_lazy.then(|| "--end-lib".into()));
        })
    }

    /// `line` with `objects` where its first bitcode stood, ahead of every library they may need.
    pub fn with_objects(&self, line: &Line, objects: impl Iterator<Item = PathBuf>) -> Line {
        let mut args = self.rewrite(line, |_, _| {});
        let first = self.replacements.first();
        let at = first.map_or(0, |it| it.library_start.unwrap_or(it.words.start));
        args.splice(at..at, objects.map(Into::into));
        line.with_args(args)
    }

    fn rewrite(
        &self,
        line: &Line,
        add_modules: impl Fn(&Replacement, &mut Vec<OsString>),
    ) -> Vec<OsString> {
        let mut args = Vec::new();
        let mut next = 0;
        for replacement in &self.replacements {
            args.extend_from_slice(&line.args[next..replacement.words.start]);
            add_modules(replacement, &mut args);
            args.extend(replacement.rest.iter().map(Into::into));
            next = replacement.words.end;
        }
        args.extend_from_slice(&line.args[next..]);
        args
    }
}

pub fn holds_bitcode(line: &Line) -> bool {
    let reads_fat_objects = reads_fat_objects(line);
    let is_bitcode =
        |member: &ArchiveMember<'_>| bitcode_in(member.bytes(), reads_fat_objects).is_some();
    line.inputs().iter().any(|Input { path, .. }| {
        (line.opened.get(path)).is_ok_and(|content| members(path, &content).iter().any(is_bitcode))
    })
}

fn reads_fat_objects(line: &Line) -> bool {
    line.has("plugin fat-lto-objects")
}

fn bitcode_in(object: &[u8], reads_fat_objects: bool) -> Option<&[u8]> {
    if Module::is_bitcode(object) {
        return Some(object);
    }
    section(object, reads_fat_objects.then_some(FAT_SECTION)?)
}
