//! The assembly that a module may hold and still be split.
//!
//! Each part has an assembler of its own. So no statement may change the assembler's state, or use
//! a macro, a constant or a label that another statement defines. Ordinary symbols are safe,
//! because the join binds them by name.

use memchr::memmem;

use crate::marking::OWN_ASM;

/// How the labels of pimcc's file-scope assembly start, if marker statements use them.
const OWN_LABEL: &[u8] = b".Lpimcc";

/// Directives that affect nothing outside the function that holds them.
const LOCAL_DIRECTIVES: &str = ".align .balign .byte .cfi_adjust_cfa_offset .cfi_escape \
    .cfi_personality .long .nops .p2align .quad .short";

/// libstdc++'s `<iostream>` puts this into every file, to refer to a symbol of the library.
const IOSTREAM: &[u8] = b".globl _ZSt21ios_base_library_initv";

/// Whether the file-scope assembly `text` means the same if only the first part has it.
pub fn may_stay_in_first_part(text: &[u8]) -> bool {
    let [begin, end] = OWN_ASM.map(|line| line.trim_ascii().as_bytes());
    let mut is_own = false;
    text.split(|&byte| byte == b'\n').all(|line| {
        let line = line.trim_ascii();
        is_own |= line == begin;
        let is_known = is_own || line.is_empty() || line == IOSTREAM;
        is_own &= line != end;
        is_known
    })
}

/// Whether the inline assembly `text` means the same in any part, given its [`own_labels`].
pub fn is_self_contained(text: &[u8]) -> bool {
    memmem::find_iter(text, b".L").all(|at| text[at..].starts_with(OWN_LABEL))
        && text.split(|byte| b"\n\r;".contains(byte)).all(is_plain)
}

/// The labels of pimcc's file-scope assembly that the inline assembly `text` uses.
pub fn own_labels(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    memmem::find_iter(text, OWN_LABEL).map(|at| first_name(&text[at..]))
}

fn first_name(text: &[u8]) -> &[u8] {
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    &text[..text.iter().take_while(is_in_name).count()]
}

/// Whether `statement` is an instruction or a local directive, with at most a numbered label.
fn is_plain(statement: &[u8]) -> bool {
    let statement = statement.trim_ascii();
    let name = first_name(statement);
    let rest = &statement[name.len()..];
    if let Some(labelled) = rest.strip_prefix(b":") {
        return name.iter().all(u8::is_ascii_digit) && is_plain(labelled);
    }
    let is_known = match statement.first() {
        None => true,
        Some(b'.') => LOCAL_DIRECTIVES.split(' ').any(|it| it.as_bytes() == name),
        Some(first) => first.is_ascii_alphabetic(),
    };
    // A colon may follow a segment register, or an operand's number as in `${0:k}`.
    let ends_no_label =
        |at: usize| matches!(&rest[..at], [.., b'%', _, b's'] | [.., b'{', b'0'..=b'9']);
    is_known && !rest.contains(&b'=') && memchr::memchr_iter(b':', rest).all(ends_no_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_statements_that_define_nothing_are_self_contained() {
        let safe = [
            "",
            "cld; rep; stosq",
            "1: mov %fs:0,${0:q}\n\tjne 1b",
            ".p2align 6",
            "lea .Lpimcc_a.1+8(%rip),$0",
        ];
        for text in safe {
            assert!(is_self_contained(text.as_bytes()), "{text}");
        }
        let others = [
            ".lcomm scratch,8",
            "nop; here: nop",
            "here :",
            "x = 1",
            "jmp .Lout",
            ".intel_syntax",
            "1: .macro m",
            "\"a b\":",
            "/* */ .set x,1",
            "here${:uid}:",
            ".MACRO m",
            "nop\r.weak f",
        ];
        for text in others {
            assert!(!is_self_contained(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn the_users_file_scope_assembly_is_told_from_pimccs() {
        let own = OWN_ASM.join(".macro m\n.endm\n");
        assert!(may_stay_in_first_part(own.repeat(2).as_bytes()));
        for text in [format!(".weak f\n{own}"), format!("{own}.weak f\n{own}")] {
            assert!(!may_stay_in_first_part(text.as_bytes()));
        }
    }
}
