//! `list-calls`: one line for each `call`, `invoke` and `callbr`.

use crate::prelude::*;

pub(super) fn run<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    let caller = function.display_name();
    for call in function.instructions().filter_map(Instruction::as_call) {
        let callee = match call.callee().as_global() {
            Some(global) => global.display_name(),
            None if call.inline_asm().is_some() => "<inline asm>".to_owned(),
            None => "<indirect>".to_owned(),
        };
        write!(cx, "{caller}: {} {callee}", call.opcode());
        if let Some(at) = call.location() {
            write!(cx, " at {}:{}", String::from_utf8_lossy(at.file), at.line);
        }
        writeln!(cx);
    }
    Ok(Changed::No)
}
