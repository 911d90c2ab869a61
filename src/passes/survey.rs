//! The survey's notes. The survey finds out which functions marking would select, and which ids it
//! would give. The notes tell that to users' passes.
//!
//! The notes are metadata in the module. So they reach plugins, and they stay with the code while
//! earlier passes split, move and copy it. The pipeline takes them out after the last of users'
//! passes.

use anyhow::Result;

use crate::format::ids::{FunctionId, RegionId};
use crate::ir::{Block, Function, Instruction, Metadata, MetadataNode, Module};

/// The note on every function with a body: whether it is selected, and then its id if it has one.
const FUNCTION: &str = "pimcc.function";
/// The note on every instruction of a region: the two halves of the region's id.
const REGION: &str = "pimcc.region";
/// The note on a function that is the region of interest (ROI). It is empty for the default,
/// `main`. Otherwise it has the number of calls to skip, and then any limit on the calls to
/// measure. On a macro of pimcc.h, the note says whether that starts the ROI.
const ROI: &str = "pimcc.roi";

/// Why a piece of code starts or ends the region of interest (ROI), the part of a run to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoiSource {
    /// The code is `main`, the default. That yields to any other ROI, even one in another file.
    Main,
    /// The code is the function that `--pim-roi` names.
    Function {
        /// How many calls to let pass before the ROI starts.
        skipped: u32,
        /// After how many more calls the ROI ends. With `None`, it lasts to the end of the run.
        calls: Option<u32>,
    },
    /// The code is `PIMCC_ROI_START()` or `PIMCC_ROI_END()`.
    Macro,
}

/// One function that the ordinary build would mark.
pub(crate) struct Surveyed<'m> {
    pub function: Function<'m>,
    pub id: FunctionId,
    /// Whether the user's selection includes it. `main` and the ROI are marked even if it does not.
    pub is_selected: bool,
    /// The region that each block is charged to, for the blocks that are in one.
    pub regions: Vec<(Block<'m>, RegionId)>,
    /// Set if a call of it is the ROI.
    pub roi: Option<RoiSource>,
    /// Each of its ROI macros, and whether that is a start.
    pub roi_macros: Vec<(Instruction<'m>, bool)>,
}

/// Adds the notes to `module`. Ids belong to optimised code, so early passes get none.
pub(super) fn note<'m>(module: &'m Module, found: &[Surveyed<'m>], with_ids: bool) -> Result<()> {
    let node = |numbers: &[u64]| {
        let constant = |&number: &u64| Metadata::Constant(module.const_int(64, number));
        module.metadata_node(&Vec::from_iter(numbers.iter().map(constant)))
    };
    let unselected = node(&[0])?;
    for function in module.definitions() {
        function.set_metadata(FUNCTION, unselected)?;
    }
    for surveyed in found {
        let mut numbers = vec![surveyed.is_selected.into()];
        numbers.extend(with_ids.then_some(surveyed.id.0));
        surveyed.function.set_metadata(FUNCTION, node(&numbers)?)?;
        if let Some(source) = surveyed.roi {
            let mut numbers = Vec::new();
            if let RoiSource::Function { skipped, calls } = source {
                numbers.extend([Some(skipped), calls].into_iter().flatten().map(u64::from));
            }
            surveyed.function.set_metadata(ROI, node(&numbers)?)?;
        }
        for &(call, starts) in &surveyed.roi_macros {
            call.set_metadata(ROI, node(&[starts.into()])?)?;
        }
        for &(block, id) in surveyed.regions.iter().filter(|_| with_ids) {
            let id = node(&[id.function.0, id.block])?;
            (block.instructions()).try_for_each(|it| it.set_metadata(REGION, id))?;
        }
    }
    Ok(())
}

/// The notes that were taken out of a module.
#[derive(Default)]
pub(super) struct Notes<'m> {
    on_functions: Vec<(Function<'m>, &'static str, MetadataNode<'m>)>,
    on_instructions: Vec<(Instruction<'m>, &'static str, MetadataNode<'m>)>,
}

impl<'m> Notes<'m> {
    pub(super) fn take(module: &'m Module) -> Result<Self> {
        let mut notes = Self::default();
        for function in module.functions() {
            for kind in [FUNCTION, ROI] {
                (notes.on_functions).extend(function.metadata(kind).map(|it| (function, kind, it)));
                function.remove_metadata(kind)?;
            }
            for instruction in function.instructions() {
                for kind in [REGION, ROI] {
                    if let Some(node) = instruction.metadata(kind) {
                        notes.on_instructions.push((instruction, kind, node));
                        instruction.remove_metadata(kind)?;
                    }
                }
            }
        }
        Ok(notes)
    }

    pub(super) fn put_back(self) -> Result<()> {
        for (function, kind, node) in self.on_functions {
            function.set_metadata(kind, node)?;
        }
        (self.on_instructions.into_iter())
            .try_for_each(|(it, kind, node)| it.set_metadata(kind, node))
    }
}

fn numbers(node: Option<MetadataNode<'_>>) -> Option<Vec<u64>> {
    let number = |operand| match operand {
        Metadata::Constant(value) => value.as_u64(),
        _ => None,
    };
    node?.operands().into_iter().map(number).collect()
}

/// Whether `function` is selected, unless it has no notes.
pub(super) fn is_selected(function: Function<'_>) -> Option<bool> {
    Some(*numbers(function.metadata(FUNCTION))?.first()? != 0)
}

pub(super) fn function_id(function: Function<'_>) -> Option<FunctionId> {
    Some(FunctionId(*numbers(function.metadata(FUNCTION))?.get(1)?))
}

pub(super) fn region_id(instruction: Instruction<'_>) -> Option<RegionId> {
    match numbers(instruction.metadata(REGION))?[..] {
        [function, block] => Some(RegionId::new(function, block)),
        _ => None,
    }
}

pub(super) fn roi_of_function(function: Function<'_>) -> Option<RoiSource> {
    Some(match numbers(function.metadata(ROI))?[..] {
        [] => RoiSource::Main,
        [skipped, ref calls @ ..] => RoiSource::Function {
            skipped: skipped as u32,
            calls: calls.first().map(|&calls| calls as u32),
        },
    })
}

/// Whether `instruction` starts the ROI, if it is one of the macros.
pub(super) fn roi_macro_starts(instruction: Instruction<'_>) -> Option<bool> {
    Some(*numbers(instruction.metadata(ROI))?.first()? != 0)
}
