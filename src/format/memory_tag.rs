//! The tags in a replica. A replica is a copy of a function that records nothing and never runs. It is
//! there so that pimtool can see the instructions of the ordinary build.
//!
//! A tag stands at the start of each segment: a run of IR instructions that ends at a call or at
//! the end of its block. It is a byte that starts no instruction, then a [`Tag`] in the postcard
//! encoding. Any change needs a new [version](super::memory_stream::VERSION).

use anyhow::Result;
use serde::{Deserialize, Serialize};

const OPENING: u8 = 0xd6;

/// What a segment does each time that it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    /// Its number within the function, from 0 at the entry.
    pub number: u32,
    /// The segment that follows if its condition is false, and if it is true. Without a condition,
    /// only the first counts. After a `switch` or a return, neither is known.
    pub successors: [Option<u32>; 2],
    /// Whether it ends with a call, after which the same block goes on.
    pub returns_to_next: bool,
    /// Whether it ends with a call of a function in another file.
    pub calls_out: bool,
    /// How many conditions of `select`s its step holds.
    pub choices: u8,
    /// Its plain accesses that read.
    pub loads: u16,
    /// Its plain accesses that write.
    pub stores: u16,
    /// The bytes that those move.
    pub bytes: u16,
    /// Its integer, floating-point and bitwise operations, counting each lane of a vector.
    pub arithmetic: u32,
}

impl Tag {
    /// The bytes that go into the replica.
    pub fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_extend(self, vec![OPENING]).map_err(anyhow::Error::msg)
    }

    /// The tag at the start of `code`, if there is one, and its length.
    pub fn decode(code: &[u8]) -> Option<(Self, usize)> {
        let (tag, rest) = postcard::take_from_bytes(code.strip_prefix(&[OPENING])?).ok()?;
        Some((tag, code.len() - rest.len()))
    }
}
