//! `print-domtree` and `print-postdomtree`: each tree as opt prints it, but without the depth-first
//! numbers.

use super::indentation::indent;
use crate::graph::DominatorTree;
use crate::prelude::*;

pub(super) fn dominators<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    writeln!(
        cx,
        "DominatorTree for function: {}",
        function.display_name()
    );
    print(cx.dominators(function).tree(), 1, function, cx)
}

pub(super) fn post_dominators<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    writeln!(
        cx,
        "PostDominatorTree for function: {}",
        function.display_name()
    );
    writeln!(cx, "  [1] <<exit node>>");
    print(cx.post_dominators(function).tree(), 2, function, cx)
}

fn print<'m>(
    tree: &DominatorTree,
    top_level: usize,
    function: Function<'m>,
    cx: &Context<'m>,
) -> Result<Changed> {
    let (cfg, labels) = (cx.cfg(function), function.block_labels());
    let label = |node: usize| &labels[&cfg.blocks()[node]];
    for &node in tree.preorder() {
        let level = top_level + tree.depth(node);
        writeln!(cx, "{}[{level}] {}", indent(level), label(node));
    }
    write!(cx, "Roots:");
    for &root in tree.roots() {
        write!(cx, " {}", label(root));
    }
    writeln!(cx);
    Ok(Changed::No)
}
