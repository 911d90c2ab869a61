//! `list-functions`: one line for each function with a body.

use crate::prelude::*;

pub(super) fn run<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    writeln!(
        cx,
        "{}: parameters={} blocks={} instructions={}",
        function.display_name(),
        function.parameters().len(),
        function.blocks().count(),
        function.instructions().count()
    );
    Ok(Changed::No)
}
