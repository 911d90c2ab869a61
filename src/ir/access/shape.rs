//! What an access does, and where its bytes lie.

use std::fmt;

use crate::ir::{AtomicOrdering, Instruction, Value};

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// It reads.
    Load,
    /// It writes.
    Store,
    /// It reads and then writes the same bytes, as `atomicrmw` and `cmpxchg` do.
    Update,
}

impl fmt::Display for AccessKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Load => "load",
            Self::Store => "store",
            Self::Update => "update",
        })
    }
}

/// One read or write of memory, from [`Instruction::memory_accesses`].
///
/// [`spans`](Self::spans) gives the addresses and sizes of any access, as values for a hook.
#[derive(Clone, Copy, Debug)]
pub struct MemoryAccess<'m> {
    pub(super) instruction: Instruction<'m>,
    pub(super) kind: AccessKind,
    pub(super) address: Value<'m>,
    pub(super) shape: Shape<'m>,
}

/// Where the bytes of an access lie, relative to its address.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shape<'m> {
    /// This many bytes.
    Fixed(u64),
    /// This many bytes, at an offset that is computed at run time.
    Offset(Value<'m>, u64),
    /// A number of elements that is computed at run time.
    Range { count: Value<'m>, element: u64 },
    /// The lanes of a vector that `mask` switches on.
    Lanes(Lanes<'m>),
    /// The rows of an AMX tile.
    Tile {
        rows: Value<'m>,
        row_size: Value<'m>,
        stride: Value<'m>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Lanes<'m> {
    pub(super) count: u64,
    pub(super) size: u64,
    /// Which lanes are on: a vector with a sign bit for each, or an integer with a bit for each.
    pub(super) mask: Value<'m>,
    pub(super) layout: Layout<'m>,
}

/// Where each lane of a vector lies in memory.
#[derive(Clone, Copy, Debug)]
pub(super) enum Layout<'m> {
    /// One after the other, with gaps for the lanes that are off.
    Consecutive,
    /// One after the other, without gaps.
    Packed,
    /// The address is a vector with one pointer for each lane.
    Pointers,
    /// At the address, plus the lane's index times `scale`.
    Indexed { indices: Value<'m>, scale: u64 },
}

impl<'m> MemoryAccess<'m> {
    /// The instruction that makes the access.
    pub fn instruction(self) -> Instruction<'m> {
        self.instruction
    }

    /// Whether the access reads, writes or does both.
    pub fn kind(self) -> AccessKind {
        self.kind
    }

    /// The instruction's pointer operand. For a gather or scatter, that is a vector of pointers or
    /// the base that indices are added to.
    pub fn address(self) -> Value<'m> {
        self.address
    }

    /// How many bytes the access touches from [`address`](Self::address) on, if that is the same
    /// each time.
    pub fn fixed_size(self) -> Option<u64> {
        match self.shape {
            Shape::Fixed(size) => Some(size),
            Shape::Range { count, element } => count.as_u64()?.checked_mul(element),
            _ => None,
        }
    }

    /// Whether the access is one side of a `memcpy`, `memmove` or `memset`, which the processor
    /// carries out in many steps.
    pub fn is_range(self) -> bool {
        matches!(self.shape, Shape::Range { .. })
    }

    /// Whether the access is atomic.
    pub fn is_atomic(self) -> bool {
        let order = self.instruction.ordering();
        self.kind == AccessKind::Update || order.is_some_and(|it| it != AtomicOrdering::NotAtomic)
    }
}
