//! What can be told from clang's arguments without starting clang. Whenever this is unsure,
//! clang's driver decides.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::toolchain::Tool;

/// Options whose next word may look like an option. So may the word after any `-X...`.
const TAKE_ANY_WORD: &str = "--for-linker --output --param -MF -MJ -MQ -MT -include -mllvm -o";

const END_BEFORE_CODE: &str = "-### --help --version -E -M -MM -dumpmachine -dumpversion \
    -fdriver-only -fsyntax-only -help -print-file-name= -print-prog-name= -print-resource-dir \
    -print-search-dirs";

const LINKER_INPUTS: &str = "o a so rlib lo obj";
const SOURCES: &str = "c cc cpp cxx c++ C cp cppm i ii ll bc m mm";
const FORTRAN_SOURCES: &str = "f F for FOR fpp f90 F90 f95 F95 f03 F03 f08 F08";

/// Whether `word` is in `list`, where a name that ends in `=` stands for any value.
fn is_listed(list: &str, word: &[u8]) -> bool {
    (list.split(' ').map(str::as_bytes))
        .any(|name| word == name || (name.ends_with(b"=") && word.starts_with(name)))
}

/// For each argument, whether it stands where an option can.
pub fn option_positions(args: &[OsString]) -> impl Iterator<Item = bool> {
    let (mut is_value, mut only_files) = (false, false);
    args.iter().map(move |arg| {
        let arg = arg.as_bytes();
        let is_option = !is_value && !only_files && arg.starts_with(b"-");
        only_files |= is_option && arg == b"--";
        let forwards = arg.starts_with(b"-X") && !arg.contains(&b'=');
        is_value = is_option && (forwards || is_listed(TAKE_ANY_WORD, arg));
        is_option
    })
}

/// Where the last option that is in `list` stands. The list has spaces between its names.
pub fn position(args: &[OsString], list: &str) -> Option<usize> {
    (args.iter().zip(option_positions(args)).enumerate())
        .filter(|&(_, (arg, is_option))| is_option && is_listed(list, arg.as_bytes()))
        .map(|(position, _)| position)
        .last()
}

/// The last option that is in `list`.
pub fn find<'a>(args: &'a [OsString], list: &str) -> Option<&'a OsString> {
    args.get(position(args, list)?)
}

/// The option that keeps this call from generating code, if there is one.
pub fn option_without_code(args: &[OsString]) -> Option<&OsString> {
    find(args, END_BEFORE_CODE)
}

fn with_extension<'a>(args: &'a [OsString], list: &str) -> impl Iterator<Item = &'a Path> {
    (args
        .iter()
        .filter(|arg| !arg.as_bytes().starts_with(b"-"))
        .map(Path::new))
    .filter(|path| {
        path.extension()
            .is_some_and(|found| is_listed(list, found.as_bytes()))
    })
}

/// The source file, if the call seems to have just one.
pub fn only_source(args: &[OsString]) -> Option<&Path> {
    let mut sources = with_extension(args, SOURCES);
    sources.next().filter(|_| sources.next().is_none())
}

/// The tool that the call's first job is likely to need.
pub fn first_tool(driver: Tool, args: &[OsString]) -> Option<Tool> {
    let (front_end, sources) = match driver {
        Tool::Flang => (Tool::Flang, FORTRAN_SOURCES),
        _ => (Tool::Clang, SOURCES),
    };
    if with_extension(args, sources).next().is_some() {
        return Some(front_end);
    }
    let links =
        find(args, "-c -S").is_none() && with_extension(args, LINKER_INPUTS).next().is_some();
    links.then_some(Tool::Lld)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_not_taken_for_an_option() {
        let found = |line: &str| {
            let args: Vec<OsString> = line.split(' ').map(Into::into).collect();
            option_without_code(&args).is_some()
        };
        assert!(found("-c -E a.c") && found("-Xlinker -o -E a.c"));
        assert!(!found("a.c -Xlinker -E") && !found("-c a.c -MT -M") && !found("-c -- -E"));
    }
}
