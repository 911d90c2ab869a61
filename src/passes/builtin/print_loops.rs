//! `print-loops`: what opt's `print<loops>` prints.

use std::collections::HashMap;

use super::indentation::indent;
use crate::prelude::*;

pub(super) fn run<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    writeln!(cx, "Loop info for function '{}':", function.display_name());
    // opt prints the outermost loops last to first, so they are taken from the end.
    let mut pending = cx.loops(function).top_level();
    if pending.is_empty() {
        return Ok(Changed::No);
    }
    let (cfg, labels) = (cx.cfg(function), function.block_labels());
    let position: HashMap<_, usize> = cfg.reverse_postorder().into_iter().zip(0..).collect();
    while let Some(current) = pending.pop() {
        let mut blocks = current.blocks();
        blocks.sort_by_cached_key(|block| position[block]);
        let header = current.header();
        let describe = |&block: &Block<'m>| {
            let tag = |applies: bool, tag| if applies { tag } else { "" };
            [
                &labels[&block],
                tag(block == header, "<header>"),
                tag(block.successors().any(|next| next == header), "<latch>"),
                tag(
                    block.successors().any(|next| !current.contains(next)),
                    "<exiting>",
                ),
            ]
            .concat()
        };
        let (depth, blocks) = (current.depth(), Vec::from_iter(blocks.iter().map(describe)));
        writeln!(
            cx,
            "{}Loop at depth {depth} containing: {}",
            indent(2 * (depth - 1)),
            blocks.join(",")
        );
        pending.extend(current.children().into_iter().rev());
    }
    Ok(Changed::No)
}
