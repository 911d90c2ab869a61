//! Writes bytes as a string of the assembler's. The build script shares this file.

/// Adds a line that assembles to `bytes`. The escapes are short, because LLVM spends hundreds of
/// instructions on each character of file-scope assembly in bitcode.
pub fn push_ascii(text: &mut Vec<u8>, bytes: &[u8]) {
    text.extend(b".ascii \"");
    for (position, &byte) in bytes.iter().enumerate() {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            b' '..=b'~' => text.push(byte),
            _ => {
                let digits = [byte >> 6, byte >> 3 & 7, byte & 7].map(|digit| b'0' + digit);
                let precedes_digit = bytes.get(position + 1).is_some_and(u8::is_ascii_digit);
                let needless = if precedes_digit {
                    0
                } else {
                    usize::from(byte < 64) + usize::from(byte < 8)
                };
                text.push(b'\\');
                text.extend(&digits[needless..]);
            }
        }
    }
    text.extend(b"\"\n");
}
