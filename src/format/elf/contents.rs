//! Opening a file, and finding the ELF images in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use object::read::archive::ArchiveFile;

use crate::format::mapped_file::map;

const ELF: &[u8] = &object::elf::ELFMAG;
const BITCODE: &[u8] = b"BC\xc0\xde";
const ARCHIVE: &[u8] = &object::archive::MAGIC;
const THIN_ARCHIVE: &[u8] = &object::archive::THIN_MAGIC;

const DAMAGED_ARCHIVE: &str = "the archive is damaged or truncated";

/// The bytes of a file, which its readers borrow.
pub struct Contents {
    path: PathBuf,
    bytes: Mmap,
    /// The files that a thin archive names.
    outside: Vec<(String, Mmap)>,
}

impl Contents {
    /// Maps the file into memory.
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = map(path)?;
        let mut outside = Vec::new();
        if bytes.starts_with(THIN_ARCHIVE) {
            let members = members(&bytes).with_context(|| path.display().to_string())?;
            for (name, _) in members {
                let file = path.with_file_name("").join(OsStr::from_bytes(name));
                outside.push((String::from_utf8_lossy(name).into_owned(), map(&file)?));
            }
        }
        Ok(Self {
            path: path.into(),
            bytes,
            outside,
        })
    }

    /// The file's own bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether it starts as an ELF file or an archive does.
    pub fn is_binary(&self) -> bool {
        [ELF, ARCHIVE, THIN_ARCHIVE]
            .iter()
            .any(|magic| self.bytes.starts_with(magic))
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Each ELF image, with its name if it is a member of an archive.
    pub(super) fn images(&self) -> Result<Vec<(Option<String>, &[u8])>> {
        let bytes = &self.bytes[..];
        let mut images: Vec<(Option<String>, &[u8])> = if bytes.starts_with(ARCHIVE) {
            let named = |(name, bytes)| (Some(String::from_utf8_lossy(name).into_owned()), bytes);
            members(bytes)?.into_iter().map(named).collect()
        } else if bytes.starts_with(THIN_ARCHIVE) {
            (self.outside.iter())
                .map(|(name, bytes)| (Some(name.clone()), &bytes[..]))
                .collect()
        } else if bytes.starts_with(ELF) || bytes.starts_with(BITCODE) {
            vec![(None, bytes)]
        } else if bytes.is_empty() {
            bail!("the file is empty");
        } else if bytes.starts_with(b"#!") {
            bail!("it is a script, not an ELF file; libtool keeps the real program in .libs/");
        } else {
            bail!("it is not an ELF executable, shared library, object or archive");
        };
        let has_bitcode = images.iter().any(|(_, bytes)| bytes.starts_with(BITCODE));
        images.retain(|(_, bytes)| bytes.starts_with(ELF));
        ensure!(
            !(has_bitcode && images.is_empty()),
            "it holds LLVM bitcode, which has no machine code until it is linked"
        );
        Ok(images)
    }
}

fn members(archive: &[u8]) -> Result<Vec<(&[u8], &[u8])>> {
    let parsed = ArchiveFile::parse(archive).context(DAMAGED_ARCHIVE)?;
    let members: object::Result<_> = (parsed.members())
        .map(|member| member.and_then(|it| Ok((it.name(), it.data(archive)?))))
        .collect();
    members.context(DAMAGED_ARCHIVE)
}
