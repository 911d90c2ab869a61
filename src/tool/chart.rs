//! Bar charts in SVG.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::escape::xml;

/// The width of a character of the 12-pixel monospace font.
const CHARACTER: f64 = 7.3;
const MARGIN: f64 = 12.0;
const LINE: f64 = 22.0;
const BAR: f64 = 14.0;
const ROW_GAP: f64 = 8.0;
const PLOT_WIDTH: f64 = 400.0;
/// The bars' colours differ in lightness too, so that they can be printed in grey.
const COLOURS: [&str; 2] = ["#2f62ad", "#f0a73a"];

/// Labelled rows of horizontal bars, on one scale.
pub struct Chart {
    pub title: String,
    /// The names of the one or two bars of each row. A single bar needs none.
    pub series: Vec<String>,
    /// Each row's label, and the length and the text of each of its bars.
    pub rows: Vec<(String, Vec<(f64, String)>)>,
}

impl Chart {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let bars = || self.rows.iter().flat_map(|(_, bars)| bars);
        let longest = bars().map(|bar| bar.0).fold(f64::MIN_POSITIVE, f64::max);
        let left = 2.0 * MARGIN + widest(self.rows.iter().map(|row| &row.0));
        let right = left + PLOT_WIDTH + widest(bars().map(|bar| &bar.1));
        let heading = MARGIN + LINE + widest(self.series.iter().chain([&self.title]));
        let width = (right.max(heading) + 2.0 * MARGIN).ceil();
        let top = MARGIN + LINE * (1 + self.series.len()) as f64;
        let bottom = top + BAR * bars().count() as f64 + ROW_GAP * self.rows.len() as f64;
        let height = bottom + MARGIN;
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="monospace" font-size="12" role="img">
<title>{title}</title>
<rect width="100%" height="100%" fill="white"/>
<text x="{MARGIN}" y="{}" font-weight="bold">{title}</text>"#,
            2.0 * MARGIN,
            title = xml(&self.title),
        )?;
        for (index, (name, colour)) in self.series.iter().zip(COLOURS).enumerate() {
            let y = MARGIN + LINE * (index + 1) as f64;
            write_bar(&mut out, [MARGIN, y, BAR], colour, name)?;
        }
        let mut y = top + ROW_GAP / 2.0;
        for (label, bars) in &self.rows {
            let (x, middle) = (left - 6.0, y + BAR * bars.len() as f64 / 2.0 + 4.0);
            let label = xml(label);
            writeln!(
                out,
                r#"<text x="{x:.1}" y="{middle}" text-anchor="end">{label}</text>"#
            )?;
            for ((value, text), colour) in bars.iter().zip(COLOURS) {
                write_bar(
                    &mut out,
                    [left, y, PLOT_WIDTH * value / longest],
                    colour,
                    text,
                )?;
                y += BAR;
            }
            y += ROW_GAP;
        }
        writeln!(
            out,
            r#"<path d="M{left:.1} {top}V{bottom}" stroke="black"/>"#
        )?;
        writeln!(out, "</svg>")
    }
}

fn widest<'a>(texts: impl Iterator<Item = &'a String>) -> f64 {
    CHARACTER * texts.map(|text| text.width()).max().unwrap_or(0) as f64
}

fn write_bar(mut out: impl Write, place: [f64; 3], colour: &str, text: &str) -> io::Result<()> {
    let [x, y, width] = place;
    writeln!(
        out,
        r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{BAR}" fill="{colour}"/><text x="{:.1}" y="{}">{}</text>"#,
        x + width + 5.0,
        y + BAR - 3.0,
        xml(text)
    )
}
