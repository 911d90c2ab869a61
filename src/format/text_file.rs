//! What PIMProf's line-based files have in common.

use std::path::Path;

use anyhow::{Context, Result, anyhow};

/// The line that separates sections.
pub(super) const RULE: &str = "============================================================";

/// Reads a file and hands its text to `parse`. Errors gain the file's name.
pub(super) fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let bytes =
        super::read_files::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    parse(&text).with_context(|| path.display().to_string())
}

/// Calls `visit` with the number and text of each line that is not blank, a rule or a `#` comment.
/// Errors gain the line's number.
pub(super) fn for_each_line<'a>(
    text: &'a str,
    mut visit: impl FnMut(usize, &'a str) -> Result<()>,
) -> Result<()> {
    let lines = text
        .lines()
        .flat_map(|line| line.trim_end_matches('\r').split('\r'));
    for (number, line) in (1..).zip(lines) {
        let content = line.trim_start_matches(|c| is_separator(c) || c == '=');
        if !content.is_empty() && !is_comment(content) {
            visit(number, line).with_context(|| format!("line {number}"))?;
        }
    }
    Ok(())
}

/// The words of a line, whatever separates them.
pub(super) fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(is_separator).filter(|word| !word.is_empty())
}

/// Whether `words` start with those of `heading`, in any letter case.
pub(super) fn is_heading(words: &[&str], heading: &[&str]) -> bool {
    words.len() >= heading.len()
        && (words.iter().zip(heading)).all(|(a, b)| a.eq_ignore_ascii_case(b))
}

/// Parses a count, calling it `what` in an error.
pub(super) fn whole_number(word: &str, what: &str) -> Result<u64> {
    word.parse()
        .map_err(|_| anyhow!("{what} is {}, not a whole number", quoted(word)))
}

/// The start of some input, made fit for a message.
pub(super) fn quoted(text: &str) -> String {
    format!("{:?}", text.trim().chars().take(60).collect::<String>())
}

/// A row that starts with a spreadsheet's error value, such as `#REF!`, is still a row.
fn is_comment(line: &str) -> bool {
    let is_error_value = |word: &str| {
        word == "#N/A" || word.ends_with(['!', '?']) && !word.contains(char::is_lowercase)
    };
    line.starts_with('#') && !words(line).next().is_some_and(is_error_value)
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || matches!(c, ',' | ';' | '"' | '\u{feff}' | '\u{1a}')
}
