//! What a process has mapped.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::system::Tid;

/// One line of /proc/PID/maps.
#[derive(Clone)]
pub struct Mapping {
    pub range: Range<u64>,
    pub offset: u64,
    pub inode: u64,
    /// Whether it is executable and private. Writes to a shared mapping would change the file.
    pub is_private_code: bool,
    pub path: PathBuf,
}

impl Mapping {
    pub fn all(tid: Tid) -> io::Result<Vec<Self>> {
        Ok(fs::read(format!("/proc/{}/maps", tid.0))?
            .split(|&byte| byte == b'\n')
            .filter_map(Self::parse)
            .collect())
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (range, access, offset, _device, inode) = (text()?, text()?, text()?, text()?, text()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = range.split_once('-')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            is_private_code: access.ends_with("xp"),
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    }

    pub fn open(&self, Tid(tid): Tid) -> io::Result<File> {
        // The links work for deleted files too, but only root may follow those in map_files.
        let program = format!("/proc/{tid}/exe");
        if fs::read_link(&program).is_ok_and(|target| target == self.path) {
            return File::open(program);
        }
        File::open(format!(
            "/proc/{tid}/map_files/{:x}-{:x}",
            self.range.start, self.range.end
        ))
        .or_else(|_| File::open(&self.path))
    }

    /// Whether the file is at `path`, or was until it was deleted.
    pub fn was_at(&self, path: &Path) -> bool {
        let rest = (self.path.as_os_str().as_bytes()).strip_prefix(path.as_os_str().as_bytes());
        matches!(rest, Some(b"" | b" (deleted)"))
    }

    /// What to add to an offset in the file to get its address.
    pub fn bias(&self) -> u64 {
        self.range.start.wrapping_sub(self.offset)
    }

    /// Whether both are of one load of one file. `mprotect` may have split or joined them since.
    pub fn continues(&self, other: &Self) -> bool {
        (self.inode, self.bias()) == (other.inode, other.bias())
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }
}
