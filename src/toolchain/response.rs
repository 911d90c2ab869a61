//! Response files, in the quoting that clang, llc and lld share. It is not the shell's: a
//! backslash escapes inside either kind of quote.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// Splits the text of a response file into arguments.
pub fn split(text: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' if quote.is_none() => words.extend(word.take()),
            b'\\' => word
                .get_or_insert_default()
                .push(bytes.next().unwrap_or(byte)),
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            _ if quote == Some(byte) => quote = None,
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    words.into_iter().map(OsString::from_vec).collect()
}

/// The text of a response file that holds `args`.
pub fn join(args: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for arg in args {
        push_quoted(&mut text, arg);
        text.push(b'\n');
    }
    text
}

/// Appends `arg` in double quotes, escaped as clang escapes the commands that it prints.
pub fn push_quoted(text: &mut Vec<u8>, arg: &OsStr) {
    text.push(b'"');
    for &byte in arg.as_bytes() {
        if matches!(byte, b'"' | b'\\' | b'$') {
            text.push(b'\\');
        }
        text.push(byte);
    }
    text.push(b'"');
}

/// Replaces each `@FILE` by its arguments. One that cannot be read as bytes, or that includes
/// itself, stays for the tool to read or report.
pub fn expand(args: Vec<OsString>) -> Vec<OsString> {
    let mut expanded = Vec::with_capacity(args.len());
    expand_into(args, &mut Vec::new(), &mut expanded);
    expanded
}

fn expand_into(args: Vec<OsString>, open: &mut Vec<PathBuf>, expanded: &mut Vec<OsString>) {
    const MAX_NESTING: usize = 200;
    for arg in args {
        let file = (arg.as_bytes().strip_prefix(b"@"))
            .map(|name| PathBuf::from(OsStr::from_bytes(name)))
            .filter(|path| !open.contains(path) && open.len() < MAX_NESTING)
            .and_then(|path| Some((fs::read(&path).ok()?, path)))
            .filter(|(text, _)| !text.contains(&0));
        match file {
            Some((text, path)) => {
                open.push(path);
                let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
                expand_into(split(text), open, expanded);
                open.pop();
            }
            None => expanded.push(arg),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn quotes_join_and_backslashes_escape_everywhere() {
        let words = split(b"a\\ b 'c\\'d'\"e f\"\r\n-D\"X=\\\"1\\\"\"");
        assert_eq!(words, ["a b", "c'de f", "-DX=\"1\""]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_arguments_survive(words: Vec<Vec<u8>>) {
            let args: Vec<_> = words.into_iter().map(OsString::from_vec).collect();
            prop_assert_eq!(split(&join(&args)), args);
        }
    }
}
