//! The table that every command prints, as aligned text, JSON, CSV, Markdown or LaTeX.

use std::borrow::Cow;
use std::fmt::{self, Write as _};
use std::io::{self, BufWriter, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};
use unicode_width::UnicodeWidthStr;

use super::escape::{self, printable};

/// No column is padded beyond this width, so that one huge C++ name does not widen every row.
const MAX_PADDED_WIDTH: usize = 80;

/// How a table is printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    #[default]
    Text,
    /// An array with one object a row
    Json,
    /// Comma-separated values under a heading
    Csv,
    /// A table in GitHub's Markdown
    #[value(alias = "md")]
    Markdown,
    /// A tabular environment that needs no package
    #[value(alias = "tex")]
    Latex,
}

impl Format {
    /// Whether people read it. Numbers are then rounded, and several tables may follow each other.
    pub fn is_for_people(self) -> bool {
        !matches!(self, Self::Json | Self::Csv)
    }

    /// Writes the title of the table that follows. Line breaks at its start set it apart from the
    /// table before. JSON and CSV have no titles.
    pub fn write_title(self, mut out: impl Write, title: &str) -> io::Result<()> {
        let text = title.trim_start_matches('\n');
        let (gap, text) = (&title[..title.len() - text.len()], printable(text));
        match self {
            Self::Text => writeln!(out, "{gap}{text}"),
            Self::Markdown => writeln!(out, "{gap}### {}\n", escape::markdown(&text)),
            Self::Latex => writeln!(
                out,
                "{gap}\\paragraph{{{}}}\\mbox{{}}\n",
                escape::latex(&text)
            ),
            Self::Json | Self::Csv => Ok(()),
        }
    }
}

/// The `--format` option, for `#[command(flatten)]`.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct FormatOption {
    /// How to print the table
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
}

/// One value. Strings, numbers, vectors and options convert with `into()`.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    /// Any text, trusted or not.
    Text(Cow<'a, str>),
    /// A whole number.
    Integer(i128),
    /// A number, and the decimals that aligned text shows. JSON and CSV keep every digit.
    Float(f64, u8),
    /// An array in JSON, and otherwise the items with spaces between them.
    List(Vec<Cell<'a>>),
    /// `-` in text, `null` in JSON and nothing in CSV.
    Absent,
}

macro_rules! cells_from {
    ($($type:ty),+ => $convert:expr) => {$(
        impl<'a> From<$type> for Cell<'a> {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        }
    )+};
}
cells_from!(&'a str, &'a String, String => |text| Cell::Text(Cow::from(text)));
cells_from!(Cow<'a, str> => Cell::Text);
cells_from!(u8, u32, u64, i32 => |number| Cell::Integer(i128::from(number)));
cells_from!(usize => |number| Cell::Integer(number as i128));
cells_from!(f64 => |number| Cell::Float(number, 2));

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<'a, T: Into<Cell<'a>>> From<Vec<T>> for Cell<'a> {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl Cell<'_> {
    /// The text that `value` displays as.
    pub fn text(value: impl fmt::Display) -> Self {
        Self::Text(value.to_string().into())
    }

    fn is_number(&self) -> bool {
        matches!(self, Self::Integer(_) | Self::Float(..))
    }

    fn append_to(&self, out: &mut String, format: Format) {
        let aligned = format.is_for_people();
        // Writing to a String cannot fail.
        let _ = match self {
            Self::Text(text) if aligned => out.write_str(&printable(text)),
            Self::Text(text) => out.write_str(text),
            Self::Integer(number) => write!(out, "{number}"),
            Self::Float(number, decimals) if number.is_finite() && aligned => {
                write!(out, "{:.*}", usize::from(*decimals), number + 0.0)
            }
            Self::Float(number, _) if number.is_finite() => write!(out, "{}", number + 0.0),
            Self::List(items) if !items.is_empty() => {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    out.write_str(if index > 0 { " " } else { "" })?;
                    item.append_to(out, format);
                    Ok(())
                })
            }
            _ => out.write_str(if aligned { "-" } else { "" }),
        };
    }
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            Self::Integer(number) => serializer.serialize_i128(*number),
            Self::Float(number, _) => serializer.serialize_f64(number + 0.0),
            Self::List(items) => serializer.collect_seq(items),
            Self::Absent => serializer.serialize_none(),
        }
    }
}

/// Rows under named columns.
#[derive(Clone, Debug)]
pub struct Table<'a> {
    columns: Vec<&'a str>,
    cells: Vec<Cell<'a>>,
}

impl<'a> Table<'a> {
    /// An empty table. The names head the columns and are JSON's keys.
    pub fn new(columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            columns: columns.into_iter().collect(),
            cells: Vec::new(),
        }
    }

    /// Adds a row, which has one cell a column.
    pub fn push(&mut self, row: impl IntoIterator<Item = Cell<'a>>) {
        let end = self.cells.len() + self.columns.len();
        self.cells.extend(row);
        debug_assert_eq!(self.cells.len(), end, "a row needs one cell a column");
        self.cells.resize(end, Cell::Absent);
    }

    /// Writes the table to stdout.
    pub fn print(&self, format: Format) -> io::Result<()> {
        self.write(io::stdout().lock(), format)
    }

    /// Writes the table through a buffer of its own.
    pub fn write(&self, out: impl Write, format: Format) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        match format {
            Format::Text => self.write_text(&mut out)?,
            Format::Markdown => self.write_markdown(&mut out)?,
            Format::Latex => self.write_latex(&mut out)?,
            Format::Json => self.write_json(&mut out)?,
            Format::Csv => self
                .write_csv(&mut out)
                .map_err(|error| match error.into_kind() {
                    // Callers tell a closed pipe by its kind.
                    csv::ErrorKind::Io(error) => error,
                    other => io::Error::other(format!("{other:?}")),
                })?,
        }
        out.flush()
    }

    fn rows(&self) -> impl Iterator<Item = &[Cell<'a>]> {
        self.cells.chunks(self.columns.len().max(1))
    }

    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let heading: Vec<Cell> = self.columns.iter().map(|&name| name.into()).collect();
        let rows = || [&heading[..]].into_iter().chain(self.rows());
        let mut shown = String::new();
        let show = |cell: &Cell, shown: &mut String| {
            shown.clear();
            cell.append_to(shown, Format::Text);
            if shown.is_ascii() {
                shown.len()
            } else {
                shown.width()
            }
        };
        let mut layout = vec![(0, false); heading.len()];
        for row in rows() {
            for (cell, (width, numeric)) in row.iter().zip(&mut layout) {
                *width = show(cell, &mut shown).clamp(*width, MAX_PADDED_WIDTH);
                *numeric |= cell.is_number();
            }
        }
        let blanks = " ".repeat(MAX_PADDED_WIDTH);
        let mut line = String::new();
        for row in rows() {
            line.clear();
            for (cell, &(width, numeric)) in row.iter().zip(&layout) {
                let padding = &blanks[..width.saturating_sub(show(cell, &mut shown))];
                line.extend(if numeric {
                    [padding, &shown, "  "]
                } else {
                    [&shown, padding, "  "]
                });
            }
            writeln!(out, "{}", line.trim_ascii_end())?;
        }
        Ok(())
    }

    fn write_markdown(&self, out: &mut impl Write) -> io::Result<()> {
        let mut lines = self.escaped_rows(escape::markdown, " | ");
        let rule = self.alignments("--:|", "---|");
        writeln!(out, "| {} |\n|{rule}", lines.next().unwrap_or_default())?;
        lines.try_for_each(|line| writeln!(out, "| {line} |"))
    }

    fn write_latex(&self, out: &mut impl Write) -> io::Result<()> {
        let mut lines = self.escaped_rows(escape::latex, " & ");
        writeln!(out, "\\begin{{tabular}}{{{}}}", self.alignments("r", "l"))?;
        let heading = lines.next().unwrap_or_default();
        writeln!(out, "\\hline\n{heading} \\\\\n\\hline")?;
        lines.try_for_each(|line| writeln!(out, "{line} \\\\"))?;
        writeln!(out, "\\hline\n\\end{{tabular}}")
    }

    /// The heading and then each row, with `separator` between the cells.
    fn escaped_rows(
        &self,
        escape: fn(&str) -> String,
        separator: &str,
    ) -> impl Iterator<Item = String> {
        let heading = Vec::from_iter(self.columns.iter().map(|name| escape(&printable(name))));
        let show = move |cell: &Cell| {
            let mut shown = String::new();
            cell.append_to(&mut shown, Format::Text);
            escape(&shown)
        };
        let rows = self.rows().map(move |row| row.iter().map(show).collect());
        (std::iter::once(heading).chain(rows)).map(move |cells| cells.join(separator))
    }

    /// For each column, `right` if it holds numbers and `left` if not.
    fn alignments(&self, right: &str, left: &str) -> String {
        let has_numbers = |column: usize| self.rows().any(|row| row[column].is_number());
        (0..self.columns.len())
            .map(|column| if has_numbers(column) { right } else { left })
            .collect()
    }

    fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(b"[")?;
        for (index, row) in self.rows().enumerate() {
            out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            let mut serializer = serde_json::Serializer::new(&mut *out);
            let mut object = serializer.serialize_map(None)?;
            for (name, cell) in self.columns.iter().zip(row) {
                object.serialize_entry(name, cell)?;
            }
            object.end()?;
        }
        out.write_all(b"\n]\n")
    }

    fn write_csv(&self, out: &mut impl Write) -> csv::Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(&self.columns)?;
        let mut field = String::new();
        for row in self.rows() {
            for cell in row {
                field.clear();
                cell.append_to(&mut field, Format::Csv);
                // A spreadsheet would run such text as a formula, unless a quote comes first.
                let is_formula = field.starts_with(['\t', '\r'])
                    || field.trim_start().starts_with(['=', '+', '-', '@']);
                if is_formula && !cell.is_number() {
                    field.insert(0, '\'');
                }
                writer.write_field(&field)?;
            }
            writer.write_record(None::<&[u8]>)?;
        }
        Ok(writer.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(format: Format) -> String {
        let mut table = Table::new(["name", "n", "share", "next"]);
        table.push([
            "=f(a,\n)".into(),
            (-12).into(),
            0.125.into(),
            vec![1, 2].into(),
        ]);
        table.push(["関数".into(), 3.into(), f64::NAN.into(), Cell::Absent]);
        let mut out = Vec::new();
        table.write(&mut out, format).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn text_is_aligned_and_harmless() {
        let lines = [
            "name        n  share  next",
            r"=f(a,\n)  -12   0.12  1 2",
            "関数        3      -  -",
        ];
        assert_eq!(sample(Format::Text).lines().collect::<Vec<_>>(), lines);
    }

    #[test]
    fn csv_holds_no_formula() {
        assert_eq!(
            sample(Format::Csv),
            "name,n,share,next\n\"'=f(a,\n)\",-12,0.125,1 2\n関数,3,,\n"
        );
    }

    #[test]
    fn json_keeps_types() {
        let expected = serde_json::json!([
            {"name": "=f(a,\n)", "n": -12, "share": 0.125, "next": [1, 2]},
            {"name": "関数", "n": 3, "share": null, "next": null},
        ]);
        assert_eq!(
            sample(Format::Json).parse::<serde_json::Value>().unwrap(),
            expected
        );
    }
}
