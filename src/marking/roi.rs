//! Where the region of interest is: a function that `--pim-roi` names, or the macros of pimcc.h.

use anyhow::Result;

use super::patterns::Patterns;
use super::roles;
use super::site::MarkerEvent;
use crate::format::frame_notes::Open;
use crate::ir::{Builder, Function, Instruction, Module};

/// The calls with which a Fortran program ends normally. None of them returns to `main`.
const FORTRAN_ENDS: [&str; 4] = [
    "_FortranAProgramEndStatement",
    "_FortranAStopStatement",
    "_FortranAStopStatementText",
    "_FortranAExit",
];

/// What `PIMCC_ROI_START()` or `PIMCC_ROI_END()` of pimcc.h asks for, if `instruction` is one.
pub fn manual_event(instruction: Instruction<'_>) -> Option<MarkerEvent> {
    match instruction.as_call()?.inline_asm()?.text {
        b"/* pimcc: roi start */" => Some(MarkerEvent::Start(Open::Roi)),
        b"/* pimcc: roi end */" => Some(MarkerEvent::End(Open::Roi)),
        _ => None,
    }
}

/// The calls in `module` that end a Fortran program, and with it the region of interest.
pub fn fortran_ends(module: &Module) -> impl Iterator<Item = Instruction<'_>> {
    (FORTRAN_ENDS.iter().filter_map(|name| module.function(name)))
        .flat_map(|function| function.users())
        .filter_map(|user| user.as_instruction())
}

/// Keeps the optimiser from inlining the functions that `names` match, or removing calls of them.
pub fn protect(module: &Module, names: &Patterns) -> Result<()> {
    for function in module.functions().filter(|&it| is_named(it, names)) {
        // A wildcard may match helpers that only compile when they are inlined.
        let symbol = roles::symbol_of(function);
        let is_exact = || names.iter().any(|it| it.is_literal() && it.names(&symbol));
        if function.is_intrinsic() || (function.attributes().has("alwaysinline") && !is_exact()) {
            continue;
        }
        roles::forbid_inlining(function)?;
        for call in (function.users()).filter_map(|user| user.as_instruction()?.as_call()) {
            call.attributes().remove("memory");
        }
        let attributes = function.attributes();
        attributes.remove("memory");
        if let Some(entry) = function.entry().filter(|_| !attributes.has("naked")) {
            Builder::at_start(entry).inline_asm("", "", module.void_type(), &[])?;
        }
    }
    Ok(())
}

/// Whether `names` match `function`, or the function that the optimiser copied it from.
pub fn is_named(function: Function<'_>, names: &Patterns) -> bool {
    let symbol = roles::symbol_of(function);
    names.iter().any(|pattern| pattern.names(&symbol))
}
