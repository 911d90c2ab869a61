//! The files whose code a traced program runs.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use super::mapping::Mapping;
use super::scan::MarkedFile;
use super::system::Tid;
use crate::format::symbol::demangle;

/// A file that some process has run. Its markers are the sites from `first_site` on.
pub struct Image {
    path: PathBuf,
    pub file: MarkedFile,
    pub first_site: u32,
}

/// Every file seen so far. It gives each marker one number, whichever process runs it.
#[derive(Default)]
pub struct Images {
    by_identity: HashMap<[u64; 5], Rc<Image>>,
    sites: u32,
    /// Files with code that could not be read.
    pub unreadable: BTreeSet<PathBuf>,
}

impl Images {
    /// Where a marker is, for people.
    pub fn describe(&self, site: u32) -> String {
        let mut images = self.by_identity.values();
        let found = images.find_map(|image| {
            Some((
                image,
                image
                    .file
                    .markers
                    .get(site.checked_sub(image.first_site)? as usize)?,
            ))
        });
        let Some((image, marker)) = found else {
            return "an unknown place".into();
        };
        let function = image
            .file
            .function_at(marker.address)
            .map_or("a function without a symbol".into(), demangle);
        format!(
            "{function} at {:#x} of {}",
            marker.address,
            image.path.display()
        )
    }

    /// The file behind a mapping, scanned if it is new.
    pub fn load(&mut self, tid: Tid, mapping: &Mapping) -> Option<Rc<Image>> {
        let Ok((metadata, file)) = mapping
            .open(tid)
            .and_then(|file| Ok((file.metadata()?, file)))
        else {
            // A forked child may hold a library that was deleted after its parent loaded it.
            let known = (self.by_identity.iter())
                .filter(|([_, inode, ..], image)| {
                    *inode == mapping.inode && mapping.was_at(&image.path)
                })
                .max_by_key(|(_, image)| image.first_site);
            if known.is_none() {
                self.unreadable.insert(mapping.path.clone());
            }
            return known.map(|(_, image)| image.clone());
        };
        let identity = [
            metadata.dev(),
            metadata.ino(),
            metadata.len(),
            metadata.ctime() as u64,
            metadata.ctime_nsec() as u64,
        ];
        let image = self.by_identity.entry(identity).or_insert_with(|| {
            let image = Image {
                path: mapping.path.clone(),
                file: MarkedFile::scan(&file),
                first_site: self.sites,
            };
            self.sites += image.file.markers.len() as u32;
            Rc::new(image)
        });
        Some(image.clone())
    }
}
