//! Objects from earlier links, under a hash of everything that went into them. Trouble with the
//! cache costs time, and never fails a link.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use xxhash_rust::xxh3::Xxh3;

use super::options;
use crate::codegen::Split;
use crate::link::line::Line;
use crate::link::rust;
use crate::toolchain::Tool;
use crate::toolchain::session::Session;

const FOLDER: &str = "pimcc-cache";
/// Beyond this, the objects that have gone unused for longest are removed.
const MAX_BYTES: u64 = 2 << 30;

pub struct Cache {
    folder: PathBuf,
    /// A hash of what all modules of the link have in common: passes, options and tools.
    common: Xxh3,
}

/// The place of one object.
pub struct CacheEntry(PathBuf);

impl Cache {
    /// The cache for `line`, if it has one. It is in the linker's cache folder, or else in cargo's
    /// folder. `passes` is everything that the link's passes depend on.
    pub fn open(line: &Line, passes: &[u8], split: Split, session: &Session) -> Option<Self> {
        // Indexes are the same from link to link only if lld can read the modules through
        // /dev/stdin. `STABLE_FOLDER` in optimiser.rs says why.
        session.streams_have_names.then_some(())?;
        let named = line.lto_option("thinlto-cache-dir");
        let parent = (named.or(line.lto_option("cache-dir")).map(Path::new))
            .or_else(|| rust::kind(line).and(rust::cargo_folder(line)))?;
        let folder = parent.join(FOLDER);
        fs::create_dir_all(&folder).ok()?;
        let mut common = Xxh3::new();
        common.update(passes);
        common.update(&[split as u8]);
        common.update(&options::key(line)?);
        let tools =
            [Tool::Clang, Tool::Llc, Tool::Lld].map(|tool| session.llvm.bin().join(tool.name()));
        for program in tools.into_iter().chain([env::current_exe().ok()?]) {
            let file = fs::metadata(&program).ok()?;
            common.update(format!("{program:?} {} {:?}", file.len(), file.modified()).as_bytes());
        }
        Some(Self { folder, common })
    }

    /// The entry for a module with this name and index. The index names the modules that it
    /// imports from, and every name is a hash of the content.
    pub fn entry(&self, name: &str, index: &[u8]) -> CacheEntry {
        let mut key = self.common.clone();
        key.update(name.as_bytes());
        key.update(index);
        CacheEntry(self.folder.join(format!("{:032x}.o", key.digest128())))
    }

    pub fn prune(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter_map(|entry| Some((entry.metadata().ok()?, entry.path())))
            .collect();
        files.sort_by_key(|(file, _)| -file.mtime());
        let mut total = 0;
        for (file, path) in files {
            total += file.len();
            if total > MAX_BYTES {
                _ = fs::remove_file(path);
            }
        }
    }
}

impl CacheEntry {
    /// Copies the cached object to `path`, where no other link can prune it. Returns whether the
    /// cache had it.
    pub fn fetch(&self, path: &Path) -> bool {
        let found = fs::hard_link(&self.0, path).or_else(|_| fs::copy(&self.0, path).map(drop));
        if found.is_ok() {
            _ = File::open(&self.0).and_then(|file| file.set_modified(SystemTime::now()));
        }
        found.is_ok()
    }

    pub fn store(&self, object: &Path) {
        let store = || -> io::Result<()> {
            let staged = tempfile::NamedTempFile::new_in(self.0.with_file_name(""))?;
            fs::copy(object, &staged)?;
            Ok(staged.into_temp_path().persist(&self.0)?)
        };
        _ = store();
    }
}
