//! What a pass can ask about the user's selection, and about the ids of the ordinary build.
//!
//! The ordinary build is the same command without the late passes.

use std::collections::HashSet;

use super::context::Context;
use super::survey::{self, RoiSource};
use crate::format::ids::{FunctionId, RegionId};
use crate::ir::{Block, Function, Instruction, Module, Opcode, TailCall, Value};

/// A place where the region of interest starts or ends, from [`Context::roi_boundaries`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoiBoundary<'m> {
    /// The instruction before which a pass puts its own start or end.
    pub before: Instruction<'m>,
    /// Whether the region of interest starts here. Otherwise it ends.
    pub starts: bool,
    /// Why this place is a boundary.
    pub source: RoiSource,
}

impl<'m> Context<'m> {
    /// Whether `--pim-only`, `--pim-skip` and the attributes of pimcc.h let `function` have regions.
    /// A function that an earlier pass added is not selected.
    pub fn is_selected(&self, function: Function<'m>) -> bool {
        let has_notes =
            || (self.module().definitions()).any(|it| survey::is_selected(it).is_some());
        // Outside a compile, as in a test, the module has no notes and all counts as selected.
        survey::is_selected(function).unwrap_or_else(|| !*self.has_notes.get_or_init(has_notes))
    }

    /// Whether `function` should get calls of the functions that `hooks` names.
    ///
    /// It must have a body and be [selected](Self::is_selected). It must not be a hook, nor code of
    /// this module that a hook calls, since the hook would then call itself without end. Naked
    /// functions and ifunc resolvers, which cannot make such calls, are left out too.
    pub fn should_instrument(&self, function: Function<'m>, hooks: &[&str]) -> bool {
        let is_part_of = |&hook: &&str| {
            let mut known = self.hook_code.borrow_mut();
            let code = known.entry(hook.to_owned());
            (code.or_insert_with(|| reached_from(self.module(), hook))).contains(&function)
        };
        !function.is_declaration()
            && self.is_selected(function)
            && !function.attributes().has("naked")
            && !hooks.iter().any(is_part_of)
            && !function.is_ifunc_resolver()
    }

    /// The id that `function` has in the ordinary build, and so in profiles and decisions.
    /// There is none for a function without markers, nor in an early pass.
    pub fn function_id(&self, function: Function<'m>) -> Option<FunctionId> {
        survey::function_id(function)
    }

    /// The id of the marked region that the code of `block` is charged to in the ordinary build: the
    /// block itself, its loop or its function, as `--pim-granularity` says. Both halves of a block
    /// that a pass has split keep it, and so do copies.
    pub fn block_id(&self, block: Block<'m>) -> Option<RegionId> {
        let last = block
            .terminator()
            .or_else(|| block.instructions().next_back());
        std::iter::successors(last, |it| it.previous()).find_map(survey::region_id)
    }

    /// Where the region of interest starts and ends in `function`.
    ///
    /// If the ROI is a call of the function, it ends at each `ret` and `resume`. A `longjmp`, an
    /// `exit` or an exception that the function does not handle passes no boundary.
    pub fn roi_boundaries(&self, function: Function<'m>) -> Vec<RoiBoundary<'m>> {
        let boundary = |before, starts, source| RoiBoundary {
            before,
            starts,
            source,
        };
        let whole = survey::roi_of_function(function);
        let entry = function.entry().and_then(Block::first_insertion_point);
        let mut found = Vec::from_iter(entry.zip(whole).map(|(at, why)| boundary(at, true, why)));
        for instruction in function.instructions() {
            let starts = survey::roi_macro_starts(instruction);
            found.extend(starts.map(|starts| boundary(instruction, starts, RoiSource::Macro)));
            if let Some(source) = whole
                && matches!(instruction.opcode(), Opcode::Ret | Opcode::Resume)
            {
                // Nothing may come between a `musttail` call and its return.
                let call = (instruction.previous().and_then(Instruction::as_call))
                    .filter(|call| call.tail_call() == TailCall::MustTail);
                found.push(boundary(call.map_or(instruction, |it| *it), false, source));
            }
        }
        found
    }
}

/// The function `name`, and the functions that it calls or takes the address of, at any depth.
fn reached_from<'m>(module: &'m Module, name: &str) -> HashSet<Function<'m>> {
    let mut reached = HashSet::new();
    let mut pending = Vec::from_iter(module.global(name).map(Value::from));
    while let Some(value) = pending.pop() {
        let aliasee = value.as_global().and_then(|global| global.aliasee());
        if let Some(function) = aliasee.unwrap_or(value).as_function()
            && reached.insert(function)
        {
            let operands = function.instructions().flat_map(|it| it.operands());
            pending.extend(operands.filter(|operand| operand.as_global().is_some()));
        }
    }
    reached
}
