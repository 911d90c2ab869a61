//! A sweep as an SVG picture: the run time above, and the regions on PIM below.

use std::io::{self, Write};

use crate::format::decisions::{Side, SixDigits};
use crate::solver::{Interval, Model, Sweep};

const LEFT: f64 = 80.0;
const RIGHT: f64 = 770.0;
const OPTIMUM: &str = r##"stroke="#0072b2" stroke-width="2.5""##;
const CPU_ONLY: &str = r##"stroke="#d55e00" stroke-width="1.5" stroke-dasharray="8 4""##;
const PIM_ONLY: &str = r##"stroke="#009e73" stroke-width="1.5" stroke-dasharray="3 3""##;
const GRID: &str = r##"stroke="#e4e4e4""##;
const CURRENT: &str = r##"stroke="#555" stroke-dasharray="2 3""##;

/// Maps values to pixels.
struct Axis {
    values: [f64; 2],
    pixels: [f64; 2],
    logarithmic: bool,
}

impl Axis {
    fn at(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.logarithmic { value.ln() } else { value };
        let [low, high] = self.values.map(scale);
        self.pixels[0] + (self.pixels[1] - self.pixels[0]) * (scale(value) - low) / (high - low)
    }

    fn contains(&self, value: f64) -> bool {
        (self.values[0]..=self.values[1]).contains(&value)
    }

    fn ticks(&self) -> Vec<f64> {
        let [low, high] = self.values;
        let candidates: Vec<f64> = if self.logarithmic {
            (-6..=9).map(|power| 10f64.powi(power)).collect()
        } else {
            let rough = (high - low) / 6.0;
            let power = 10f64.powf(rough.log10().floor());
            let step = [1.0, 2.0, 5.0]
                .map(|digit| digit * power)
                .into_iter()
                .find(|&step| step >= rough);
            let step = step.unwrap_or(10.0 * power);
            (0..8)
                .map(|index| ((low / step).ceil() + f64::from(index)) * step)
                .collect()
        };
        candidates
            .into_iter()
            .filter(|&tick| self.contains(tick))
            .collect()
    }
}

/// Draws `sweep`, and marks `current_ns`, the value for which the decision file is written.
pub fn write(
    out: &mut impl Write,
    model: &Model,
    sweep: &Sweep,
    current_ns: f64,
) -> io::Result<()> {
    let (Some(first), Some(last)) = (sweep.intervals.first(), sweep.intervals.last()) else {
        return Ok(());
    };
    let (from, to) = (first.from_ns, last.to_ns);
    let x = Axis {
        values: [from, to],
        pixels: [LEFT, RIGHT],
        logarithmic: from > 0.0 && to / from >= 100.0,
    };
    let title = format!("Best placement as the {} cost varies", sweep.kind);
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 580" width="800" height="580" role="img" font-family="sans-serif" font-size="13" fill="#222">
<title>{title}</title>
<rect width="800" height="580" fill="#fff"/>
<text x="{LEFT}" y="28" font-size="17" font-weight="bold">{title}</text>"##
    )?;
    time_panel(out, model, sweep, &x)?;

    let most = sweep
        .intervals
        .iter()
        .map(Interval::offloaded)
        .max()
        .unwrap_or(0);
    let y = Axis {
        values: [0.0, (most as f64 * 1.1).max(5.0)],
        pixels: [520.0, 380.0],
        logarithmic: false,
    };
    frame(out, &x, &y, "Regions on PIM")?;
    let steps = sweep.intervals.iter().flat_map(|interval| {
        [interval.from_ns, interval.to_ns]
            .map(|cost| [x.at(cost), y.at(interval.offloaded() as f64)])
    });
    line(out, OPTIMUM, steps)?;
    for tick in x.ticks() {
        label(out, [x.at(tick), 540.0], "middle", &duration(tick))?;
    }
    label(
        out,
        [(LEFT + RIGHT) / 2.0, 566.0],
        "middle",
        &format!("Cost of one {}", sweep.kind),
    )?;
    if x.contains(current_ns) {
        let at = x.at(current_ns);
        line(out, CURRENT, [[at, 75.0], [at, 520.0]])?;
        let (offset, anchor) = if at < (LEFT + RIGHT) / 2.0 {
            (6.0, "start")
        } else {
            (-6.0, "end")
        };
        label(
            out,
            [at + offset, 370.0],
            anchor,
            &format!("in use: {}", duration(current_ns)),
        )?;
    }
    writeln!(out, "</svg>")
}

fn time_panel(out: &mut impl Write, model: &Model, sweep: &Sweep, x: &Axis) -> io::Result<()> {
    let [cpu_only, pim_only] = [Side::Cpu, Side::Pim].map(|side| model.time_on(side));
    // The optimum is never above the faster of the two. A far slower one is left off the scale, since
    // it would flatten the curve.
    let (better, worse) = (cpu_only.min(pim_only), cpu_only.max(pim_only));
    let top = (1.1 * if worse > 3.0 * better { better } else { worse }).max(1.0);
    let (unit_ns, unit) = unit_for(top);
    let y = Axis {
        values: [0.0, top / unit_ns],
        pixels: [350.0, 75.0],
        logarithmic: false,
    };
    frame(out, x, &y, &format!("Estimated run time ({unit})"))?;

    let mut legend = vec![(OPTIMUM, "Optimum (● change)".to_owned())];
    for (style, name, time) in [
        (CPU_ONLY, "CPU only", cpu_only),
        (PIM_ONLY, "PIM only", pim_only),
    ] {
        if time <= top {
            line(
                out,
                style,
                [LEFT, RIGHT].map(|edge| [edge, y.at(time / unit_ns)]),
            )?;
        }
        legend.push((
            style,
            format!(
                "{name}: {}{}",
                duration(time),
                if time > top { " (off scale)" } else { "" }
            ),
        ));
    }
    for (left, (style, text)) in [LEFT, LEFT + 190.0, LEFT + 465.0].into_iter().zip(legend) {
        line(out, style, [[left, 52.0], [left + 24.0, 52.0]])?;
        label(out, [left + 30.0, 56.0], "start", &text)?;
    }

    let point = |interval: &Interval, cost| [x.at(cost), y.at(interval.time_at(cost) / unit_ns)];
    let mut curve = Vec::new();
    for interval in &sweep.intervals {
        let (from, to) = (interval.from_ns, interval.to_ns);
        // A straight line bends on a logarithmic axis.
        let pieces = if x.logarithmic {
            ((x.at(to) - x.at(from)) / 4.0) as u32
        } else {
            0
        };
        let inner =
            (1..pieces).map(|piece| from * (to / from).powf(f64::from(piece) / f64::from(pieces)));
        curve.extend(
            [from]
                .into_iter()
                .chain(inner)
                .chain([to])
                .map(|cost| point(interval, cost)),
        );
    }
    line(out, OPTIMUM, curve)?;
    for interval in sweep.intervals.iter().skip(1) {
        let [cx, cy] = point(interval, interval.from_ns);
        writeln!(
            out,
            r##"<circle cx="{cx:.1}" cy="{cy:.1}" r="3.5" fill="#0072b2"><title>From {}: {} on PIM</title></circle>"##,
            duration(interval.from_ns),
            interval.offloaded()
        )?;
    }
    Ok(())
}

fn frame(out: &mut impl Write, x: &Axis, y: &Axis, name: &str) -> io::Result<()> {
    let [bottom, top] = y.pixels;
    for tick in x.ticks() {
        line(out, GRID, [[x.at(tick), bottom], [x.at(tick), top]])?;
    }
    for tick in y.ticks() {
        line(out, GRID, [[LEFT, y.at(tick)], [RIGHT, y.at(tick)]])?;
        label(
            out,
            [LEFT - 8.0, y.at(tick) + 4.0],
            "end",
            &SixDigits(tick).to_string(),
        )?;
    }
    line(
        out,
        r##"stroke="#555""##,
        [[LEFT, top], [LEFT, bottom], [RIGHT, bottom]],
    )?;
    let middle = (top + bottom) / 2.0;
    writeln!(
        out,
        r#"<text transform="translate(22 {middle}) rotate(-90)" text-anchor="middle">{name}</text>"#
    )
}

fn line(
    out: &mut impl Write,
    style: &str,
    points: impl IntoIterator<Item = [f64; 2]>,
) -> io::Result<()> {
    let points: Vec<String> = points
        .into_iter()
        .map(|[x, y]| format!("{x:.1},{y:.1}"))
        .collect();
    writeln!(
        out,
        r#"<polyline fill="none" {style} points="{}"/>"#,
        points.join(" ")
    )
}

/// `text` is never the user's, so it needs no escaping.
fn label(out: &mut impl Write, [x, y]: [f64; 2], anchor: &str, text: &str) -> io::Result<()> {
    writeln!(
        out,
        r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{text}</text>"#
    )
}

fn unit_for(ns: f64) -> (f64, &'static str) {
    [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
        .into_iter()
        .find(|&(unit, _)| ns >= unit)
        .unwrap_or((1.0, "ns"))
}

fn duration(ns: f64) -> String {
    let (unit_ns, unit) = unit_for(ns);
    format!("{} {unit}", SixDigits(ns / unit_ns))
}
