//! The layout that the passes which print trees share.

/// Two spaces for each level, up to a limit that keeps the output of a deep tree linear in size.
pub(super) fn indent(depth: usize) -> String {
    "  ".repeat(depth.min(40))
}
