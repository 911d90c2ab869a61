//! Reads the objects in an input file, whether or not it is an archive, and writes archives.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memmap2::Mmap;
use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::format::mapped_file::map;

/// A member of an archive, or a whole file, which has no name.
pub struct ArchiveMember<'a> {
    pub name: Option<&'a [u8]>,
    inside: &'a [u8],
    /// The member's own file, if the archive is thin. A thin archive holds only the names of files.
    outside: Option<Mmap>,
}

impl ArchiveMember<'_> {
    pub fn is_outside(&self) -> bool {
        self.outside.is_some()
    }

    pub fn bytes(&self) -> &[u8] {
        self.outside.as_deref().unwrap_or(self.inside)
    }
}

/// The members of an archive, or else the whole file. A damaged archive counts as one file, which
/// the linker will report.
pub fn members<'a>(path: &Path, content: &'a [u8]) -> Vec<ArchiveMember<'a>> {
    let read = |member: object::read::archive::ArchiveMember<'a>| {
        let beside = || map(&path.with_file_name(OsStr::from_bytes(member.name())));
        Some(ArchiveMember {
            name: Some(member.name()),
            inside: member.data(content).ok()?,
            outside: if member.is_thin() {
                Some(beside().ok()?)
            } else {
                None
            },
        })
    };
    let whole = ArchiveMember {
        name: None,
        inside: content,
        outside: None,
    };
    (ArchiveFile::parse(content).ok())
        .and_then(|archive| archive.members().map(|it| read(it.ok()?)).collect())
        .unwrap_or_else(|| vec![whole])
}

/// The content of a relocatable object's section.
pub fn section<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let file = object::File::parse(object).ok()?;
    let section = file.section_by_name(name)?;
    (file.kind() == object::ObjectKind::Relocatable).then(|| section.data().ok())?
}

pub fn is_archive(content: &[u8]) -> bool {
    content.starts_with(&MAGIC) || content.starts_with(&THIN_MAGIC)
}

/// Writes an archive of these names and contents. It has no index, so it is for [`as_whole`].
pub fn write<'a>(
    path: &Path,
    members: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(&MAGIC)?;
    for (name, content) in members {
        // In BSD's form, a name of any length comes just before the content.
        let (label, size) = (format!("#1/{}", name.len()), name.len() + content.len());
        writeln!(
            file,
            "{label:<16}{0:<12}{0:<6}{0:<6}{1:<8}{size:<10}`",
            0, 644
        )?;
        for part in [name, content, &b"\n"[..size % 2]] {
            file.write_all(part)?;
        }
    }
    file.flush()
}

/// The arguments that link every member of `archive`, in order.
pub fn as_whole(archive: &Path) -> [OsString; 3] {
    [
        "--whole-archive".into(),
        archive.into(),
        "--no-whole-archive".into(),
    ]
}
