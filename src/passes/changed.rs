//! A pass's answer to whether it changed the module.

/// What a pass did, which decides the analyses that are dropped.
///
/// A pass that edits and still answers `No` is taken to have answered `Yes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changed {
    /// The pass changed nothing.
    No,
    /// The pass changed instructions, but no block or edge, so dominators and loops still hold.
    Instructions,
    /// Anything may have changed.
    Yes,
}

impl From<bool> for Changed {
    fn from(changed: bool) -> Self {
        if changed { Self::Yes } else { Self::No }
    }
}
