//! The options that lld and GNU ld treat alike.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail, ensure};

use crate::link::line::{Argument, Line, is_listed};

/// Options without a value.
const FLAGS: &str = "Bsymbolic-functions E O0 O1 O2 S build-id disable-new-dtags eh-frame-hdr \
    enable-new-dtags export-dynamic gc-sections no-export-dynamic no-gc-sections no-undefined \
    pie s shared sort-common strip-all strip-debug";
/// Options that take any value.
const ANY_VALUE: &str = "L dependency-file dynamic-linker h library-path o rpath rpath-link \
    soname u undefined";
/// Options that take one of these values.
const SOME_VALUES: [(&str, &str); 4] = [
    ("build-id", "md5 none sha1"),
    ("hash-style", "both gnu sysv"),
    ("m", "elf_x86_64"),
    (
        "z",
        "defs lazy nodelete noexecstack norelro now origin relro",
    ),
];
/// Options that say which inputs to take. lld does not get them, since the resolved link names its
/// inputs outright.
const ABOUT_INPUTS: &str = "( ) Bdynamic Bstatic as-needed end-group l library no-as-needed \
    no-whole-archive pop-state push-state start-group static whole-archive";
/// Variables that only GNU ld reads.
const VARIABLES: [&str; 2] = ["LD_RUN_PATH", "GNUTARGET"];

/// What the options of a link ask for, once all of them are known.
pub struct KnownOptions<'a> {
    /// The options that are passed on to lld.
    pub for_lld: Vec<OsString>,
    pub is_shared: bool,
    pub is_position_independent: bool,
    pub has_interpreter: bool,
    pub allows_undefined: bool,
    pub forbids_executable_stack: bool,
    /// The symbols that `-u` asks for.
    pub forced: Vec<&'a [u8]>,
    /// The values of `-rpath-link` and then of `-rpath`.
    pub run_paths: Vec<&'a OsStr>,
}

impl<'a> KnownOptions<'a> {
    pub fn of(line: &'a Line) -> Result<Self> {
        if let Some(name) = VARIABLES.iter().find(|name| env::var_os(name).is_some()) {
            bail!("only GNU ld reads {name}");
        }
        let mut for_lld = Vec::new();
        for argument in line.arguments().filter(|it| !it.name.is_empty()) {
            let words = &line.args[argument.words.clone()];
            ensure!(
                is_known(&argument, words),
                "lld is not known to treat {} alike",
                words.join(OsStr::new(" ")).display()
            );
            if !is_listed(ABOUT_INPUTS, argument.name) {
                for_lld.extend_from_slice(words);
            }
        }
        check_pairs(line, "( start-group", ") end-group")?;
        check_pairs(line, "push-state", "pop-state")?;
        for_lld.extend(line.folders_for_lld().map(Into::into));

        let has_keyword = |keyword: &str| line.values("z").any(|value| value == keyword);
        let (is_shared, is_pie) = (line.is_shared(), line.has("pie"));
        ensure!(
            [is_shared, is_pie, line.has("static")]
                .iter()
                .filter(|&&it| it)
                .count()
                < 2,
            "lld is not known to treat a mix of -shared, -pie and -static alike"
        );
        Ok(Self {
            for_lld,
            is_shared,
            is_position_independent: is_shared || is_pie,
            has_interpreter: line.has("dynamic-linker"),
            allows_undefined: is_shared && !line.has("no-undefined") && !has_keyword("defs"),
            forbids_executable_stack: has_keyword("noexecstack"),
            forced: line.values("u undefined").map(OsStr::as_bytes).collect(),
            run_paths: line
                .values("rpath-link")
                .chain(line.values("rpath"))
                .collect(),
        })
    }
}

fn is_known(&Argument { name, value, .. }: &Argument<'_>, words: &[OsString]) -> bool {
    let (first, value) = (words[0].as_bytes(), value.as_bytes());
    let is_bare = !first.contains(&b'=');
    // GNU ld reads `-o=x` as the value `=x`, and a leading `=` or `$` as the system's root.
    let is_plain = match name {
        b"l" | b"L" => !first.starts_with(b"--"),
        [_] => !first.starts_with(b"--") && is_bare,
        _ => true,
    } && !matches!(value.first(), Some(b'=' | b'$') if !name.starts_with(b"rpath"));
    let has_known_value =
        |&(option, values): &(&str, &str)| option.as_bytes() == name && is_listed(values, value);
    is_plain
        && match value {
            [] => {
                is_bare
                    && words.len() == 1
                    && (is_listed(FLAGS, name) || is_listed(ABOUT_INPUTS, name))
            }
            _ => {
                is_listed(ANY_VALUE, name)
                    || (is_listed("l library", name) && !value.contains(&b'/'))
                    || SOME_VALUES.iter().any(has_known_value)
            }
        }
}

/// Checks that each `opening` option is closed before the next one, and before the end.
fn check_pairs(line: &Line, opening: &str, closing: &str) -> Result<()> {
    let mut is_open = false;
    for Argument { name, .. } in line.arguments() {
        if is_listed(opening, name) || is_listed(closing, name) {
            ensure!(
                is_open == is_listed(closing, name),
                "--start-group or --push-state is nested, or is closed without being opened"
            );
            is_open = !is_open;
        }
    }
    ensure!(!is_open, "--start-group or --push-state is never closed");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_options_in_plain_spellings_are_known() {
        let is_known = |text: &str| {
            let line = Line::new(text.split(' ').map(Into::into).collect(), &[]);
            KnownOptions::of(&line).is_ok()
        };
        for text in [
            "-o a -z now -lm -L. a.o",
            "--rpath=$ORIGIN -( a.a -)",
            "-build-id=sha1",
        ] {
            assert!(is_known(text), "{text}");
        }
        for text in [
            "--wrap=f",
            "-z execstack",
            "-o=a",
            "-L=/lib",
            "-o",
            "--pie=1",
            "-)",
            "-( -( -) -)",
            "--pop-state",
            "-static -pie",
            "-m elf_i386",
            "--build-id=fast",
            "--s",
            "-Tx.ld",
        ] {
            assert!(!is_known(text), "{text}");
        }
    }
}
