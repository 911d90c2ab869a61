//! A table with one region a row, as in the decision file and the region file.
//!
//! People edit these by hand and in spreadsheets, so columns are found by their headings. Three are
//! needed: the two halves of the id, and one that says something about the region.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};

use super::ids::RegionId;
use super::text_file::{self, quoted, words};

/// One format of this kind.
#[derive(Clone, Copy)]
pub(super) struct IdTable {
    /// What messages call such a file.
    pub file: &'static str,
    /// What messages call the file as it was first written, before any edit.
    pub origin: &'static str,
    /// The heading of the column beside the ids.
    pub column: &'static str,
    /// The newest version. A file that states none, as PIMProf's, has version 1.
    pub version: u64,
}

impl IdTable {
    /// The headings of the columns that are needed.
    pub fn columns(self) -> [&'static str; 3] {
        [self.column, "Hash(hi)", "Hash(lo)"]
    }

    /// Calls `visit` with each row's line, its region, and what `parse` makes of its other cell.
    /// It is an error if there is no row.
    pub fn for_each_row<T>(
        self,
        text: &str,
        parse: fn(&str) -> Result<T>,
        mut visit: impl FnMut(usize, RegionId, T) -> Result<()>,
    ) -> Result<()> {
        let mut heading: Option<Heading> = None;
        let mut cells = Vec::new();
        let mut has_rows = false;
        text_file::for_each_line(text, |line, content| {
            let Some(current) = &heading else {
                heading = Heading::find(self, content)?;
                return check_version(content, self.version);
            };
            if content.as_bytes().as_ptr_range().end == text.as_bytes().as_ptr_range().end {
                current.check_last_id_is_whole(content)?;
            }
            let row = current.row(content, &mut cells);
            match row.and_then(|(region, cell)| Ok((region, parse(cell)?))) {
                Ok((region, value)) => {
                    has_rows = true;
                    visit(line, region, value)
                }
                Err(_) if content.trim() == current.text.trim() => Ok(()),
                // Files may have been joined, such as those of a program and its library.
                Err(_) if content.starts_with("Format version") => {
                    check_version(content, self.version)
                }
                Err(error) => Err(error),
            }
        })?;
        ensure!(
            heading.is_some(),
            "no heading with the columns {}: this is not a {}",
            self.columns().join(", "),
            self.file
        );
        ensure!(has_rows, "the file has no rows after its heading");
        Ok(())
    }
}

fn check_version(line: &str, newest: u64) -> Result<()> {
    if let ["Format", "version", version] = words(line).collect::<Vec<_>>()[..] {
        ensure!(
            text_file::whole_number(version, "the format version")? <= newest,
            "format version {version} needs a newer pimcc"
        );
    }
    Ok(())
}

/// Where the cells are in a line.
#[derive(Clone, Copy)]
struct Layout {
    /// What a spreadsheet put between cells. Without it, runs of blanks separate them.
    delimiter: Option<char>,
    width: usize,
    needed: [usize; 3],
}

impl Layout {
    fn of(table: IdTable, heading: &str, delimiter: Option<char>) -> Result<Option<Self>> {
        let mut names = Vec::new();
        split(heading, delimiter, &mut names);
        let mut needed = [0; 3];
        for (column, name) in needed.iter_mut().zip(table.columns()) {
            let mut found = (0..names.len()).filter(|&at| names[at].eq_ignore_ascii_case(name));
            let Some(first) = found.next() else {
                return Ok(None);
            };
            ensure!(found.next().is_none(), "two columns are called {name}");
            *column = first;
        }
        Ok(Some(Self {
            delimiter,
            width: names.len(),
            needed,
        }))
    }
}

struct Heading<'a> {
    table: IdTable,
    text: &'a str,
    layout: Layout,
    /// The layout of a row that was typed with blanks into a tab-separated file.
    blank_separated: Option<Layout>,
}

impl<'a> Heading<'a> {
    fn find(table: IdTable, text: &'a str) -> Result<Option<Self>> {
        for delimiter in [Some('\t'), Some(';'), Some(','), None] {
            if let Some(layout) = Layout::of(table, text, delimiter)? {
                let blank_separated = Layout::of(table, text, None).ok().flatten();
                return Ok(Some(Self {
                    table,
                    text,
                    layout,
                    blank_separated,
                }));
            }
        }
        Ok(None)
    }

    fn row(&self, line: &'a str, cells: &mut Vec<&'a str>) -> Result<(RegionId, &'a str)> {
        let mut layout = self.layout;
        split(line, layout.delimiter, cells);
        if let (Some('\t'), Some(by_hand)) = (layout.delimiter, self.blank_separated)
            && cells.len() != layout.width
        {
            layout = by_hand;
            split(line, None, cells);
        }
        let [Some(&value), Some(hi), Some(lo)] = layout.needed.map(|column| cells.get(column))
        else {
            bail!(
                "the row {} is cut off: it has {} of {} columns",
                quoted(line),
                cells.len(),
                layout.width
            );
        };
        // A remark may follow a row, but another number means that the ids have moved over.
        ensure!(
            cells
                .get(layout.width)
                .is_none_or(|extra| extra.parse::<i128>().is_err()),
            "the row has {} columns, but the heading has {}",
            cells.len(),
            layout.width
        );
        let origin = self.table.origin;
        let region = RegionId::new(parse_id(hi, origin)?, parse_id(lo, origin)?);
        ensure!(!region.function.looks_rounded(), rounded(hi, origin));
        Ok((region, value))
    }

    /// Fails if the file stops in the middle of its last id. The only sign of that is a
    /// right-aligned row that is shorter than the heading.
    fn check_last_id_is_whole(&self, line: &str) -> Result<()> {
        let before_last = |text: &str| text.rsplit_once(' ').map(|(rest, _)| rest.trim_end().len());
        ensure!(
            self.layout.delimiter.is_some()
                || !self.text.ends_with("  Hash(lo)")
                || before_last(line) != before_last(self.text)
                || line.len() >= self.text.len(),
            "the row is cut off: the file ends inside Hash(lo) (if that id is whole, end the line)"
        );
        Ok(())
    }
}

/// Splits at `delimiter` outside quotes, or at runs of blanks.
fn split<'a>(line: &'a str, delimiter: Option<char>, cells: &mut Vec<&'a str>) {
    let bare =
        |cell: &'a str| cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\''));
    cells.clear();
    match delimiter {
        None if line.is_ascii() => cells.extend(line.split_ascii_whitespace().map(bare)),
        None => cells.extend(line.split_whitespace().map(bare)),
        Some(delimiter) => {
            let mut in_quotes = false;
            let ends_cell = |c| {
                in_quotes ^= c == '"';
                c == delimiter && !in_quotes
            };
            cells.extend(line.split(ends_cell).map(bare));
        }
    }
}

fn parse_id(cell: &str, origin: &str) -> Result<u64> {
    // A number this short survives being stored as a float.
    let cell = cell
        .strip_suffix(".0")
        .filter(|digits| digits.len() <= 15)
        .unwrap_or(cell);
    let id = match cell.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        // This id was copied from a profile, where ids are hex. Read as decimal, it would name
        // another region.
        None if cell.len() == 16 && cell.starts_with('0') => None,
        None => cell
            .parse()
            .map(i64::cast_unsigned)
            .or_else(|_| cell.parse())
            .ok(),
    };
    id.with_context(|| -> Cow<str> {
        if cell.is_empty() {
            "the row is cut off: an id is missing".into()
        } else if cell.contains(['.', ',', '+']) && cell.replace(',', ".").parse::<f64>().is_ok() {
            rounded(cell, origin).into()
        } else {
            format!(
                "the id {} is not a 64-bit number in decimal, or in hex after 0x",
                quoted(cell)
            )
            .into()
        }
    })
}

fn rounded(cell: &str, origin: &str) -> String {
    format!(
        "a spreadsheet has rounded the id {}: start again from {origin}, and import the Hash columns as text",
        quoted(cell)
    )
}
