//! The executables and shared libraries that a run has loaded, and the replicas in them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use object::{Object, ObjectSegment};
use rustc_hash::FxHashMap;

use super::replica::{self, Routes};
use crate::format::elf::{Contents, function_lengths};
use crate::trace::{Mapping, Tid};

/// Where a file is in one process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loaded {
    pub file: usize,
    pub addresses: Range<u64>,
    /// What the loader added to the file's addresses.
    pub bias: u64,
}

struct MarkedFile {
    contents: Contents,
    /// The first address of each loaded part, and its bytes in the file.
    parts: Vec<(u64, Range<u64>)>,
    /// The length of each function, by its address.
    functions: BTreeMap<u64, u64>,
    replicas: FxHashMap<u64, FxHashMap<u32, Rc<Routes>>>,
}

#[derive(Default)]
pub struct CodeFiles(Vec<MarkedFile>);

impl CodeFiles {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|file| file.contents.path())
    }

    /// Finds the file that process `pid` has at `address`, unless the process is gone.
    pub fn locate(&mut self, pid: u32, address: u64) -> Result<Option<Loaded>> {
        let maps = Mapping::all(Tid(pid.cast_signed())).unwrap_or_default();
        let Some(mapping) = maps.into_iter().find(|it| it.range.contains(&address)) else {
            return Ok(None);
        };
        let (offset, path) = (address.wrapping_sub(mapping.bias()), mapping.path);
        let known = self.paths().position(|known| known == path);
        let index = known.unwrap_or(self.0.len());
        if known.is_none() {
            let file = MarkedFile::open(&path);
            (self.0)
                .push(file.with_context(|| format!("cannot read the code of {}", path.display()))?);
        }
        let parts = &self.0[index].parts;
        let (start, bytes) = (parts.iter().find(|(_, bytes)| bytes.contains(&offset)))
            .with_context(|| format!("{} has changed while it ran", path.display()))?;
        let bias = address.wrapping_sub(start + (offset - bytes.start));
        let first = parts.iter().map(|(start, _)| *start).min().unwrap_or(0);
        let ends = parts
            .iter()
            .map(|(start, bytes)| start + (bytes.end - bytes.start));
        Ok(Some(Loaded {
            file: index,
            addresses: first.wrapping_add(bias)..ends.max().unwrap_or(0).wrapping_add(bias),
            bias,
        }))
    }

    /// The segment that a step's `address` in `file` stands for, and whether its condition held.
    pub fn segment(&mut self, file: usize, address: u64) -> Option<(Rc<Routes>, bool)> {
        let file = &mut self.0[file];
        let (&start, &length) = file.functions.range(..=address).next_back()?;
        let replica = file.replicas.entry(start).or_insert_with(|| {
            let part = file.parts.iter().rev().find(|(first, _)| *first <= start);
            let offset = part.map_or(0, |(first, bytes)| bytes.start + (start - first)) as usize;
            let code = file.contents.bytes().get(offset..offset + length as usize);
            let segments = replica::segments(code.unwrap_or_default(), start).into_iter();
            segments.map(|(number, it)| (number, Rc::new(it))).collect()
        });
        let step = u32::try_from(address - start).ok()?;
        Some((replica.get(&(step / 2))?.clone(), step % 2 == 1))
    }
}

impl MarkedFile {
    fn open(path: &Path) -> Result<Self> {
        let contents = Contents::open(path)?;
        let file = object::File::parse(contents.bytes())?;
        let parts = file.segments().map(|part| {
            let (offset, size) = part.file_range();
            (part.address(), offset..offset + size)
        });
        let parts = parts.collect();
        let functions = function_lengths(&file)?;
        Ok(Self {
            contents,
            parts,
            functions,
            replicas: FxHashMap::default(),
        })
    }
}
