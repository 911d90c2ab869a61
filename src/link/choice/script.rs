//! The linker scripts that only list other files, as the system's `libc.so` does.

/// One `INPUT` or `GROUP` command.
#[derive(Debug, PartialEq, Eq)]
pub struct FileList {
    pub is_group: bool,
    /// Each name, and whether it stands inside `AS_NEEDED`.
    pub names: Vec<(String, bool)>,
}

/// The lists in `script`, unless it holds anything else.
pub fn parse(script: &[u8]) -> Option<Vec<FileList>> {
    let text = without_comments(str::from_utf8(script).ok()?)?;
    let text = text.replace('(', " ( ").replace(')', " ) ");
    let mut words = text.split_ascii_whitespace();
    let mut lists = Vec::new();
    while let Some(command) = words.next() {
        words.next().filter(|&word| word == "(")?;
        let names = names(&mut words, false)?;
        match command {
            "OUTPUT_FORMAT" if names == [("elf64-x86-64".to_owned(), false)] => {}
            "INPUT" | "GROUP" if !names.is_empty() => lists.push(FileList {
                is_group: command == "GROUP",
                names,
            }),
            _ => return None,
        }
    }
    (!lists.is_empty()).then_some(lists)
}

/// Reads up to the closing bracket.
fn names<'a>(
    words: &mut impl Iterator<Item = &'a str>,
    is_as_needed: bool,
) -> Option<Vec<(String, bool)>> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/._+-".contains(letter);
    let mut found = Vec::new();
    loop {
        match words.next()? {
            ")" => return Some(found),
            "AS_NEEDED" if !is_as_needed => {
                words.next().filter(|&word| word == "(")?;
                found.extend(names(words, true)?);
            }
            name if name.chars().all(is_plain) => found.push((name.to_owned(), is_as_needed)),
            _ => return None,
        }
    }
}

fn without_comments(mut text: &str) -> Option<String> {
    let mut kept = String::new();
    while let Some((before, rest)) = text.split_once("/*") {
        kept.extend([before, " "]);
        text = rest.split_once("*/")?.1;
    }
    Some(kept + text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn lists_are_read_and_other_commands_are_not() {
        let script = b"/* ( */ OUTPUT_FORMAT(elf64-x86-64)\r\nGROUP ( /a.so -lb AS_NEEDED(c.so))";
        let names = [("/a.so", false), ("-lb", false), ("c.so", true)];
        let list = FileList {
            is_group: true,
            names: names.map(|(name, flag)| (name.to_owned(), flag)).into(),
        };
        assert_eq!(parse(script), Some(vec![list]));
        for script in [
            "",
            "INPUT(a",
            "INPUT(a) x = 1;",
            "ENTRY(f)",
            "INPUT(=/a)",
            "INPUT(a) /*",
        ] {
            assert_eq!(parse(script.as_bytes()), None, "{script}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_name_comes_from_the_script(
            script in r"(INPUT\(|GROUP ?\(|AS_NEEDED\(|\)|\)|/\*|\*/|a\.so | -lb|é){0,8}"
        ) {
            for list in parse(script.as_bytes()).into_iter().flatten() {
                prop_assert!(list.names.iter().all(|(name, _)| script.contains(name)));
            }
        }
    }
}
