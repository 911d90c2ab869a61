//! The objects in an input file, be it an archive or not.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memmap2::Mmap;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::format::mapped_file::map;

/// A member of an archive, or a whole file, which has no name.
pub struct Member<'a> {
    pub name: Option<&'a [u8]>,
    inside: &'a [u8],
    /// A thin archive only names its members.
    outside: Option<Mmap>,
}

impl Member<'_> {
    pub fn bytes(&self) -> &[u8] {
        self.outside.as_deref().unwrap_or(self.inside)
    }
}

/// A damaged archive counts as one file, which the linker will report.
pub fn members<'a>(path: &Path, content: &'a [u8]) -> Vec<Member<'a>> {
    let read = |member: object::read::archive::ArchiveMember<'a>| {
        let beside = || map(&path.with_file_name(OsStr::from_bytes(member.name())));
        Some(Member {
            name: Some(member.name()),
            inside: member.data(content).ok()?,
            outside: if member.is_thin() {
                Some(beside().ok()?)
            } else {
                None
            },
        })
    };
    let whole = Member {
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
