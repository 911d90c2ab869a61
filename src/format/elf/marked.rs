//! The marked functions that a file holds code for. The block map lists every function that was
//! compiled, and the frame notes tell which of them the linker kept.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::bodies::{self, MarkedBody};
use super::contents::Contents;
use super::image::ElfImage;
use crate::format::block_map::{self, FunctionRecord, RegionRecord, Unit};
use crate::format::ids::{FunctionId, RegionId};

/// A function's record in the block map, with the unit that holds its names.
type Record = (Arc<Unit>, FunctionRecord);

/// The marked code of an executable, a shared library, an object or an archive.
#[derive(Default)]
pub struct MarkedCode<'a> {
    /// The images that hold marked code.
    pub images: Vec<ElfImage<'a>>,
    /// The marked functions, in the order of their code.
    pub functions: Vec<MarkedFunction<'a>>,
    /// Whether the file has a block map, even if it has no marked code.
    pub has_map: bool,
    positions: FxHashMap<FunctionId, usize>,
}

/// A marked function that has code in the file. Methods name a region by its index in
/// [`regions`](Self::regions), which differs from its number unless regions are blocks.
pub struct MarkedFunction<'a> {
    /// The id that its markers carry.
    pub id: FunctionId,
    /// The part of the block map that describes it.
    pub unit: Arc<Unit>,
    /// Its record in that unit.
    pub record: FunctionRecord,
    /// The other records with its id. Each object that holds an inline function has one, and so
    /// has an equal static function in a file of the same name.
    pub twins: Vec<(Arc<Unit>, FunctionRecord)>,
    /// Its code, by image and then by rising address.
    pub bodies: Vec<MarkedBody<'a>>,
}

impl<'a> MarkedCode<'a> {
    /// Finds the marked functions. A file that was not built with pimcc has none.
    pub fn read(contents: &'a Contents) -> Result<Self> {
        let mut code = Self::default();
        for_each_image(contents, |image| code.add(image))?;
        Ok(code)
    }

    fn add(&mut self, image: ElfImage<'a>) -> Result<()> {
        let bodies = bodies::read(&image, self.images.len())?;
        let mut records: FxHashMap<FunctionId, Vec<Record>> = FxHashMap::default();
        for mut unit in units(&image)? {
            self.has_map = true;
            let functions = std::mem::take(&mut unit.functions);
            let unit = Arc::new(unit);
            for record in functions {
                let same_id = records.entry(FunctionId(record.id)).or_default();
                same_id.push((unit.clone(), record));
            }
        }
        if !bodies.is_empty() {
            self.images.push(image);
        }
        for body in bodies {
            let id = body.function;
            let mut records = records.remove(&id).unwrap_or_default().into_iter();
            let position = match self.positions.entry(id) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    let (unit, record) = records.next().with_context(|| stripped(id))?;
                    self.functions.push(MarkedFunction {
                        id,
                        unit,
                        record,
                        twins: Vec::new(),
                        bodies: Vec::new(),
                    });
                    *unknown.insert(self.functions.len() - 1)
                }
            };
            self.functions[position].twins.extend(records);
            self.functions[position].bodies.push(body);
        }
        Ok(())
    }
}

impl MarkedFunction<'_> {
    /// Its mangled name.
    pub fn symbol(&self) -> &str {
        self.unit.name(self.record.symbol)
    }

    /// The `--pim-*` flags that it was built with.
    pub fn settings(&self) -> &[String] {
        &self.unit.settings
    }

    /// Its regions, by rising number.
    pub fn regions(&self) -> &[RegionRecord] {
        &self.record.regions
    }

    /// The index of the region with this number.
    pub fn region_index(&self, number: u32) -> Option<usize> {
        let regions = self.regions();
        match regions.get(number as usize) {
            Some(region) if region.number == number => Some(number as usize),
            _ => regions.binary_search_by_key(&number, |it| it.number).ok(),
        }
    }

    /// The ids by which files may name `region`: its own, and the one that an earlier release gave it.
    pub fn region_ids(&self, region: usize) -> impl Iterator<Item = RegionId> + use<> {
        let id = self.region_id(region);
        let former = self.record.former.map(|it| it.region(id.block));
        [id].into_iter().chain(former)
    }

    /// The ids that the markers of `region` carry.
    pub fn region_id(&self, region: usize) -> RegionId {
        RegionId::new(self.id.0, self.regions()[region].number.into())
    }
}

/// The whole block map of a file, with the functions that the linker dropped.
pub fn map_units(contents: &Contents) -> Result<Vec<Unit>> {
    let mut all = Vec::new();
    for_each_image(contents, |image| units(&image).map(|it| all.extend(it)))?;
    Ok(all)
}

/// Errors gain the name of the file, and that of the archive's member.
fn for_each_image<'a>(
    contents: &'a Contents,
    mut visit: impl FnMut(ElfImage<'a>) -> Result<()>,
) -> Result<()> {
    let mut visit_all = || {
        for (member, bytes) in contents.images()? {
            let visited = ElfImage::parse(member.clone(), bytes).and_then(&mut visit);
            match member {
                Some(member) => visited.with_context(|| format!("member {member}"))?,
                None => visited?,
            }
        }
        anyhow::Ok(())
    };
    visit_all().with_context(|| contents.path().display().to_string())
}

fn units(image: &ElfImage) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    for section in image.sections_named(block_map::SECTION) {
        units.extend(block_map::read(&image.content(&section)?)?);
    }
    Ok(units)
}

fn stripped(id: FunctionId) -> String {
    format!(
        "it is marked, but the block map of function {id} was stripped: use the unstripped file, \
         or strip with --keep-section={}",
        block_map::SECTION
    )
}
