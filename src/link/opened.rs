//! The content of a link's input files. Several steps look at each, and it is read once.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::format::mapped_file::map;
use crate::toolchain::workers::Workers;

/// Up to this size, reading a file is quicker than mapping it.
const SMALL_FILE: u64 = 32 << 10;
/// Fewer files than this are not worth another thread.
const FILES_A_THREAD: usize = 100;

#[derive(Clone)]
pub struct FileContent(Arc<dyn Deref<Target = [u8]> + Send + Sync>);

impl Deref for FileContent {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// The files that have been read, by path. Clones share them.
#[derive(Clone, Default)]
pub struct OpenedFiles(Arc<Mutex<FxHashMap<PathBuf, FileContent>>>);

impl OpenedFiles {
    pub fn get(&self, path: &Path) -> Result<FileContent> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(content) = known().get(path) {
            return Ok(content.clone());
        }
        let content = match read_if_small(path) {
            Some(bytes) => FileContent(Arc::new(bytes)),
            None => FileContent(Arc::new(map(path)?)),
        };
        known().insert(path.to_owned(), content.clone());
        Ok(content)
    }

    /// Reads many files on all cores. A failure shows when the file is asked for.
    pub fn read_ahead(&self, paths: &[&Path], workers: &Workers) {
        _ = workers.for_each(
            &Vec::from_iter(paths.chunks(FILES_A_THREAD)),
            None,
            |paths| {
                paths.iter().for_each(|path| _ = self.get(path));
                Ok(())
            },
        );
    }
}

fn read_if_small(path: &Path) -> Option<Vec<u8>> {
    let file = fs::metadata(path)
        .ok()
        .filter(|it| it.is_file() && it.len() <= SMALL_FILE)?;
    let mut content = vec![0; file.len() as usize];
    File::open(path).ok()?.read_exact(&mut content).ok()?;
    Some(content)
}
