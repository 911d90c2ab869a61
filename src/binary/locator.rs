//! Finding the regions that the ids in a profile or a decision file name.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};

use super::file::{Binary, Position};
use crate::format::ids::RegionId;

/// Whether `id` is in no function: it is the region around `main`, offloaded or not, or it stands for
/// the time outside all regions.
pub(super) fn is_unplaced(id: RegionId) -> bool {
    id.function.0 <= RegionId::MAIN.function.0
}

/// Looks up ids in one binary, and collects warnings about those that it lacks.
pub struct Locator<'b> {
    binary: &'b Binary<'b>,
    /// Each region by the id that it has when it is offloaded. It is filled when first needed.
    offloaded: Option<HashMap<u64, Position>>,
    /// A warning for each file that fits the binary only in part.
    pub warnings: Vec<String>,
}

impl<'b> Locator<'b> {
    /// A locator for the regions of `binary`.
    pub fn new(binary: &'b Binary<'b>) -> Self {
        Self {
            binary,
            offloaded: None,
            warnings: Vec::new(),
        }
    }

    /// The position of each id of `file`. It is an error if the file belongs to another program.
    pub fn locate(
        &mut self,
        file: &Path,
        ids: impl Iterator<Item = RegionId>,
    ) -> Result<Vec<Option<Position>>> {
        let binary = self.binary;
        let (file, program) = (file.display(), binary.path().display());
        let (mut own, mut foreign) = (0, 0);
        let mut positions = Vec::new();
        for id in ids {
            if is_unplaced(id) {
                positions.push(None);
                continue;
            }
            let position = binary.position(id).or_else(|| self.offloaded(id));
            *(if position.is_some() {
                &mut own
            } else {
                &mut foreign
            }) += 1;
            positions.push(position);
        }
        ensure!(
            own > 0 || foreign == 0,
            "{file} belongs to another binary: none of its {foreign} regions is in {program}. \
             Ids change with the source, the optimisation flags and the granularity"
        );
        if foreign > 0 {
            self.warnings.push(format!(
                "{file}: {foreign} of its {} regions are not in {program} and are left out: they \
                 belong to another executable or library, or to code that has changed",
                own + foreign
            ));
        }
        Ok(positions)
    }

    fn offloaded(&mut self, id: RegionId) -> Option<Position> {
        let functions = self.binary.functions().iter().enumerate();
        let all = functions.flat_map(|(index, function)| {
            (0..function.regions().len()).flat_map(move |region| {
                let position = Position {
                    function: index,
                    region,
                };
                (function.region_ids(region)).map(move |id| (id.offload_id(), position))
            })
        });
        let offloaded = self.offloaded.get_or_insert_with(|| all.collect());
        offloaded.get(&id.function.0).copied()
    }
}
