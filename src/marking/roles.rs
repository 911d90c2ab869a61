//! What a function is to marking: `main`, already marked, or one that must keep a frame of its own.

use anyhow::Result;

use crate::ir::{Function, Linkage};

/// The attribute that keeps a function from being marked twice.
const MARKED: &str = "pimcc-marked";

pub fn is_marked(function: Function<'_>) -> bool {
    function.attributes().get_string(MARKED).is_some()
}

/// Records that `function` has its markers. Its notes describe a frame of its own, so it must not
/// be inlined if this IR is optimised again.
pub fn set_marked(function: Function<'_>) -> Result<()> {
    function.attributes().set_string(MARKED, "");
    forbid_inlining(function)
}

/// Keeps each call in its block if this IR is optimised again. Otherwise a note that two blocks share
/// could move out of both, and a call could land in a new block, which has no note.
pub fn pin_calls(function: Function<'_>) -> Result<()> {
    let calls = function.instructions().filter_map(|it| it.as_call());
    for call in calls.filter(|call| !call.is_intrinsic()) {
        let attributes = call.attributes();
        attributes.insert("nomerge")?;
        if call.inline_asm().is_some() {
            attributes.insert("noduplicate")?;
        } else {
            attributes.remove("alwaysinline");
            attributes.insert("noinline")?;
        }
    }
    Ok(())
}

/// A naked function has no room for markers, and an `available_externally` one is not emitted.
pub fn can_be_marked(function: Function<'_>) -> bool {
    !is_marked(function)
        && !function.attributes().has("naked")
        && function.linkage() != Linkage::AvailableExternally
}

pub fn is_main(function: Function<'_>) -> bool {
    function.has_name("main") && function.linkage() != Linkage::Internal
}

/// Also overrides `always_inline`, on the function and on each call of it.
pub fn forbid_inlining(function: Function<'_>) -> Result<()> {
    for call in (function.users()).filter_map(|user| user.as_instruction()?.as_call()) {
        if call.called_function() == Some(function) {
            call.attributes().remove("alwaysinline");
        }
    }
    function.attributes().remove("alwaysinline");
    function.attributes().insert("noinline")
}

/// The symbol as the object file will have it.
pub fn symbol_of(function: Function<'_>) -> String {
    let name = function.name();
    String::from_utf8_lossy(name.strip_prefix(b"\x01").unwrap_or(&name)).into_owned()
}
