//! `print-regions`: each region as `entry => exit`, under the one around it.

use super::indentation::indent;
use crate::prelude::*;

pub(super) fn run<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    writeln!(cx, "Region Tree for function: {}", function.display_name());
    let labels = function.block_labels();
    let mut pending = Vec::from_iter(cx.regions(function).top_level().map(|top| (top, 0)));
    while let Some((region, depth)) = pending.pop() {
        let exit = region
            .exit()
            .map_or("<Function Return>", |exit| &labels[&exit]);
        writeln!(
            cx,
            "{}[{depth}] {} => {exit}",
            indent(depth),
            labels[&region.entry()]
        );
        pending.extend(
            region
                .children()
                .into_iter()
                .rev()
                .map(|child| (child, depth + 1)),
        );
    }
    Ok(Changed::No)
}
