//! Reads entries of `.eh_frame`. The run-time support shares this file, so it needs only `core`.

pub const OFFSET: u8 = 0x05;
pub const RESTORE: u8 = 0x06;
pub const VAL_EXPRESSION: u8 = 0x16;

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct ByteReader<'a>(pub &'a [u8]);

impl<'a> ByteReader<'a> {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    /// A little-endian number of `length` bytes.
    #[inline(never)]
    pub fn fixed(&mut self, length: u64) -> Option<u64> {
        let digits = self.take(length)?.iter().rev();
        Some(digits.fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    #[inline(never)]
    pub fn leb128(&mut self, is_signed: bool) -> Option<u64> {
        let (mut value, mut shift) = (0, 0);
        loop {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f).checked_shl(shift)?;
            shift += 7;
            if byte < 0x80 {
                let sign = u64::MAX.checked_shl(shift).unwrap_or(0);
                return Some(value | if is_signed && byte >= 0x40 { sign } else { 0 });
            }
        }
    }

    /// Bytes that are preceded by their length.
    pub fn block(&mut self) -> Option<&'a [u8]> {
        let length = self.leb128(false)?;
        self.take(length)
    }

    /// A pointer in one of DWARF's encodings of a fixed size, as it is stored.
    pub fn pointer(&mut self, encoding: u8) -> Option<u64> {
        let length = pointer_size(encoding);
        let (value, unused) = (self.fixed(length)?, 64 - 8 * length as u32);
        let extended = ((value << unused).cast_signed() >> unused).cast_unsigned();
        Some(if encoding & 8 == 0 { value } else { extended })
    }
}

pub fn pointer_size(encoding: u8) -> u64 {
    match encoding & 7 {
        2 => 2,
        3 => 4,
        _ => 8,
    }
}

/// What a common information entry says about the entries that refer to it.
#[derive(Clone, Copy)]
pub struct Common<'a> {
    pub pointer_encoding: u8,
    /// How its entries store the address of their exception table, if they have one.
    pub table_encoding: Option<u8>,
    pub has_augmentation: bool,
    /// Whether the frame is the one that the kernel builds for a signal handler.
    pub is_signal_frame: bool,
    pub instructions: &'a [u8],
}

impl<'a> Common<'a> {
    /// Reads the bytes that follow the entry's length.
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let mut bytes = ByteReader(body.get(5..)?);
        let letters = bytes.take(bytes.0.iter().position(|&letter| letter == 0)? as u64 + 1)?;
        // The two alignment factors and the return address's register are fixed on x86-64.
        for _ in 0..3 {
            bytes.leb128(false)?;
        }
        let has_augmentation = letters.first() == Some(&b'z');
        let mut data = ByteReader(if has_augmentation {
            bytes.block()?
        } else {
            &[]
        });
        let mut common = Self {
            pointer_encoding: 0,
            table_encoding: None,
            has_augmentation,
            is_signal_frame: false,
            instructions: bytes.0,
        };
        for letter in letters {
            match letter {
                b'R' => common.pointer_encoding = data.byte()?,
                b'L' => common.table_encoding = data.byte(),
                b'S' => common.is_signal_frame = true,
                b'P' => {
                    let encoding = data.byte()?;
                    data.pointer(encoding)?;
                }
                _ => {}
            }
        }
        Some(common)
    }
}

/// A frame description entry.
#[derive(Clone, Copy)]
pub struct FrameEntry<'a> {
    /// The address of its code, in the pointer encoding of its [`Common`].
    pub start: u64,
    pub length: u64,
    pub augmentation: &'a [u8],
    pub instructions: &'a [u8],
}

impl<'a> FrameEntry<'a> {
    /// Reads the bytes that follow the entry's length.
    pub fn parse(body: &'a [u8], common: &Common<'_>) -> Option<Self> {
        let mut bytes = ByteReader(body.get(4..)?);
        Some(Self {
            start: bytes.pointer(common.pointer_encoding)?,
            length: bytes.pointer(common.pointer_encoding)?,
            augmentation: if common.has_augmentation {
                bytes.block()?
            } else {
                &[]
            },
            instructions: bytes.0,
        })
    }
}

/// A call frame instruction. Those that pack a register into their first byte get the opcode of
/// their long form.
#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    /// The distance from the start of the code at which it takes effect.
    pub distance: u64,
    pub opcode: u8,
    pub first: u64,
    pub second: u64,
    pub block: &'a [u8],
}

/// The instructions of an entry, without those that only advance the address.
#[derive(Clone, Copy)]
pub struct Instructions<'a> {
    pub rest: ByteReader<'a>,
    distance: u64,
}

impl<'a> Instructions<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: ByteReader(bytes),
            distance: 0,
        }
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = Instruction<'a>;

    #[inline(never)]
    fn next(&mut self) -> Option<Self::Item> {
        // Each mask has a bit for every opcode with that operand.
        const FIRST: u64 = 0xc000_007f_73e0;
        const SIGNED_FIRST: u64 = 1 << 0x13;
        const SECOND: u64 = 0x8000_0036_1220;
        const SIGNED_SECOND: u64 = 0x26_0000;
        const BLOCK: u64 = 0x41_8000;
        let bytes = &mut self.rest;
        let (opcode, packed) = loop {
            let advance = match bytes.byte()? {
                long @ 2..=4 => bytes.fixed(1 << (long - 2))?,
                short @ 0x40..0x80 => u64::from(short & 0x3f),
                offset @ 0x80..0xc0 => break (OFFSET, Some(offset & 0x3f)),
                restore @ 0xc0.. => break (RESTORE, Some(restore & 0x3f)),
                opcode => break (opcode, None),
            };
            self.distance = self.distance.wrapping_add(advance);
        };
        let has = |mask: u64| mask >> opcode & 1 != 0;
        let first = match packed {
            Some(register) => u64::from(register),
            None if has(FIRST) => bytes.leb128(has(SIGNED_FIRST))?,
            None => 0,
        };
        Some(Instruction {
            distance: self.distance,
            opcode,
            first,
            second: if has(SECOND) {
                bytes.leb128(has(SIGNED_SECOND))?
            } else {
                0
            },
            block: if has(BLOCK) { bytes.block()? } else { &[] },
        })
    }
}
