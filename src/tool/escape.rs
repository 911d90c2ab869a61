//! Keeping users' text as text in a terminal, in Markdown, in LaTeX and in XML.

use std::borrow::Cow;

/// `text` with escapes in place of the characters that would steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) || !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if steers(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

/// Printable `text` as a cell of a Markdown table.
pub fn markdown(text: &str) -> String {
    let mut safe = String::new();
    for (at, c) in text.char_indices() {
        // One underscore between letters starts no emphasis, and most names have one.
        let is_inside_word = c == '_'
            && text[..at].ends_with(char::is_alphanumeric)
            && text[at + 1..].starts_with(char::is_alphanumeric);
        if r"\`*_[]<>|&~$#".contains(c) && !is_inside_word {
            safe.push('\\');
        }
        safe.push(c);
    }
    safe
}

/// Printable `text` for LaTeX, in any font encoding.
pub fn latex(text: &str) -> String {
    let mut safe = String::new();
    for (at, c) in text.char_indices() {
        match c {
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => safe.extend(['\\', c]),
            '\\' => safe += r"\textbackslash{}",
            '^' => safe += r"\textasciicircum{}",
            '~' => safe += r"\textasciitilde{}",
            '<' => safe += r"\textless{}",
            '>' => safe += r"\textgreater{}",
            '|' => safe += r"\textbar{}",
            '"' => safe += r#"\texttt{\char`\"}"#,
            '`' => safe += r"\textasciigrave{}",
            // The line break before a row would take these as its options.
            '[' | '*' if at == 0 => safe.extend(['{', c, '}']),
            // Two hyphens would become a dash.
            '-' if text[at + 1..].starts_with('-') => safe += "-{}",
            _ => safe.push(c),
        }
    }
    safe
}

/// Any `text` as the content of an XML element, or the value of an attribute in double quotes.
pub fn xml(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('"', "&quot;");
    let text = text.replace('<', "&lt;").replace('>', "&gt;");
    // XML has no way to write these two.
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
