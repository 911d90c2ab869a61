//! Tells which LLVM wrote a bitcode file, from the first block, which holds that LLVM's name.

const HEADER: &[u8] = b"BC\xc0\xde\x35\x14\0\0";
/// The header, the block's length, and the definition of the six-bit form of the name.
const BITS_BEFORE_NAME: usize = 96 + 27;
const SIX_BIT_LETTERS: &[u8; 64] =
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
const PLAIN_RECORD: usize = 3;
const MAX_LENGTH: usize = 200;

/// The major version, and the whole one, such as `22.1.2-rust-1.95.0-stable`.
pub fn version(bitcode: &[u8]) -> Option<(u32, String)> {
    let mut bits = Bits {
        bytes: bitcode.starts_with(HEADER).then_some(bitcode)?,
        position: BITS_BEFORE_NAME,
    };
    let is_plain = bits.fixed(5)? == PLAIN_RECORD;
    if is_plain {
        let _code = bits.variable()?;
    }
    let name: String = (0..bits.variable()?.min(MAX_LENGTH))
        .map(|_| match is_plain {
            true => u8::try_from(bits.variable()?).ok().map(char::from),
            false => Some(SIX_BIT_LETTERS[bits.fixed(6)?].into()),
        })
        .collect::<Option<_>>()?;
    let version = name.strip_prefix("LLVM")?;
    Some((version.split('.').next()?.parse().ok()?, version.to_owned()))
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    fn fixed(&mut self, width: usize) -> Option<usize> {
        let start = self.position;
        self.position += width;
        (start..self.position).rev().try_fold(0, |value, bit| {
            Some(value << 1 | usize::from(self.bytes.get(bit / 8)? >> (bit % 8) & 1))
        })
    }

    /// Reads a number of variable width: five bits at a time, with a sixth that says whether more
    /// follow.
    fn variable(&mut self) -> Option<usize> {
        let mut value = 0;
        for shift in [0, 5, 10] {
            value |= self.fixed(5)? << shift;
            if self.fixed(1)? == 0 {
                return Some(value);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ir::{Module, UseListOrder};
    use crate::toolchain::LLVM_MAJOR;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_the_first_block_matters(at in 0..400usize, tail: Vec<u8>) {
            let mut bitcode = Module::new("empty").to_bitcode(UseListOrder::Drop);
            bitcode.truncate(at);
            bitcode.extend(tail);
            let major = version(&bitcode).map(|(major, _)| major);
            prop_assert!(at < 32 || major == Some(LLVM_MAJOR));
        }
    }
}
