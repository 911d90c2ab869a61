//! Makes a function's replica: the copy that never runs, from which pimtool learns the instructions
//! of the ordinary build.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use crate::format::memory_tag::Tag;
use crate::ir::{Builder, Function, Instruction, Linkage};
use crate::marking::roles;
use crate::marking::unwinding::require_unwind_table;

/// The attributes that would list the replica in a table that the program reads, or repeat a warning.
const DROPPED: [&str; 5] = [
    "patchable-function-entry",
    "patchable-function-prefix",
    "function-instrument",
    "xray-instruction-threshold",
    "warn-stack-size",
];

pub struct Replica<'m> {
    pub function: Function<'m>,
    copies: FxHashMap<Instruction<'m>, Instruction<'m>>,
}

impl<'m> Replica<'m> {
    pub fn of(original: Function<'m>) -> Result<Self> {
        let function =
            original.duplicate(format!("__pimcc_replica.{}", roles::symbol_of(original)))?;
        function.set_linkage(Linkage::Private);
        roles::set_marked(function)?;
        // pimtool finds where it ends in the unwind table.
        require_unwind_table(function)?;
        for name in DROPPED {
            function.attributes().remove_string(name);
        }
        for call in function.instructions().filter_map(|it| it.as_call()) {
            // A second copy of a label or a directive could fail to assemble, or change the program.
            let is_plain = |text: &[u8]| !text.iter().any(|byte| b":.=".contains(byte));
            if call.inline_asm().is_some_and(|asm| !is_plain(asm.text)) {
                call.set_asm_text("nop")?;
            }
        }
        let copies = original
            .instructions()
            .zip(function.instructions())
            .collect();
        Ok(Self { function, copies })
    }

    /// Puts `tag` before the copy of `instruction`.
    pub fn add_tag(&self, instruction: Instruction<'m>, tag: &Tag) -> Result<()> {
        let copy = *self
            .copies
            .get(&instruction)
            .context("an instruction has no copy")?;
        let bytes: Vec<_> = tag.encode()?.iter().map(u8::to_string).collect();
        let text = format!(".byte {}", bytes.join(","));
        Builder::before(copy).inline_asm(&text, "", copy.module().void_type(), &[])?;
        Ok(())
    }
}
