//! The ids that markers carry.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

const NAME_BITS: u64 = u64::MAX << 40;

/// Identifies one function's code. Shown as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u64);

impl FunctionId {
    /// The id of a function with this hash. Every new id must come from here: it is never 0 or 1,
    /// and never [looks rounded](Self::looks_rounded), which a decision file would reject.
    pub fn from_hash(hash: u64) -> Self {
        let id = Self(unreserved(hash));
        if id.looks_rounded() {
            Self(id.0 + 1)
        } else {
            id
        }
    }

    /// The id of a function whose name and whose code have these hashes. Its upper bits come from
    /// the name alone, so that an old id still tells which function has changed.
    pub fn of(name_hash: u64, code_hash: u64) -> Self {
        Self::from_hash(name_hash & NAME_BITS | code_hash & !NAME_BITS)
    }

    /// The part of the id that stays the same when the function's code changes.
    pub fn name_bits(self) -> u64 {
        self.0 & NAME_BITS
    }

    /// Whether the id, in signed decimal, has only zeros after the 15 digits that a spreadsheet keeps.
    pub fn looks_rounded(self) -> bool {
        let magnitude = self.0.cast_signed().unsigned_abs();
        let digits = magnitude.checked_ilog10().map_or(1, |log| log + 1);
        digits > 15 && magnitude.is_multiple_of(10u64.pow(digits - 15))
    }
}

impl fmt::Display for FunctionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Identifies one marked region. Shown as `FUNCTION:BLOCK`, the block in decimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegionId {
    /// The function's id, which Sniper's markers pass in rbx.
    pub function: FunctionId,
    /// The block's number within its function, from 0. Sniper's markers pass it in rcx.
    pub block: u64,
}

impl RegionId {
    /// What the simulator charges when no region is open.
    pub const OUTSIDE: Self = Self::new(0, 0);
    /// The region around all of `main`.
    pub const MAIN: Self = Self::new(1, 1);

    /// The region that these values of rbx and rcx name.
    pub const fn new(function: u64, block: u64) -> Self {
        Self {
            function: FunctionId(function),
            block,
        }
    }

    /// The single id that the offload markers, 1026 and 1027, carry in rbx. It is 1 for
    /// [`MAIN`](Self::MAIN) and otherwise never 0 or 1. Stored profiles rely on it never changing.
    pub fn offload_id(self) -> u64 {
        if self == Self::MAIN {
            return 1;
        }
        let both = u128::from(self.block) << 64 | u128::from(self.function.0);
        unreserved(xxh3_64(&both.to_le_bytes()))
    }
}

impl fmt::Display for RegionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.function, self.block)
    }
}

fn unreserved(hash: u64) -> u64 {
    if hash < 2 { hash + 2 } else { hash }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_ids_are_neither_reserved_nor_round() {
        let round = [5_288_752_958_998_690_000, -88_542_313_926_977_200_i64];
        for hash in round.map(i64::cast_unsigned).into_iter().chain([0, 1]) {
            assert!(hash < 2 || FunctionId(hash).looks_rounded());
            let id = FunctionId::from_hash(hash);
            assert!(id.0 > 1 && !id.looks_rounded());
        }
    }

    #[test]
    fn offload_ids_depend_on_both_halves() {
        let id = |function, block| RegionId::new(function, block).offload_id();
        assert_eq!(id(1, 1), 1);
        assert_ne!(id(7, 0), id(7, 1));
        assert_ne!(id(7, 8), id(8, 7));
    }
}
