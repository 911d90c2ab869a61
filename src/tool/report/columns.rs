//! The table's columns that only some reports have.

use serde::Serialize;
use serde_json::Value;

use super::comparison::{Placed, SideBySide};
use super::memory::EstimatedRun;
use crate::binary::Position;
use crate::binary::profile::Profile;
use crate::format::estimate::RegionEstimate;
use crate::tool::placement::OffloadEffect;

/// The regions of one row: a function's index, and rising indices of its regions.
pub type Members<'a> = (usize, &'a [usize]);

#[derive(Serialize)]
pub struct Column<'a> {
    title: &'static str,
    help: &'static str,
    #[serde(skip)]
    pub value: Box<dyn Fn(Members) -> Value + 'a>,
}

fn column<'a, T: Into<Value>>(
    title: &'static str,
    help: &'static str,
    value: impl Fn(Members) -> T + 'a,
) -> Column<'a> {
    let value = Box::new(move |members: Members| value(members).into());
    Column { title, help, value }
}

fn positions((function, regions): Members<'_>) -> impl Iterator<Item = Position> + Clone {
    (regions.iter()).map(move |&region| Position { function, region })
}

/// The columns that `comparison` and `traffic` have values for.
pub fn all<'a>(
    cpu: &'a Profile,
    comparison: &'a SideBySide,
    traffic: Option<&'a EstimatedRun>,
) -> Vec<Column<'a>> {
    let times = (comparison.pim.iter()).flat_map(|pim| of_times(cpu, pim));
    times
        .chain(comparison.placed.iter().flat_map(of_placement))
        .chain(traffic.into_iter().flat_map(of_traffic))
        .collect()
}

fn of_times<'a>(cpu: &'a Profile, pim: &'a Profile) -> [Column<'a>; 2] {
    let time = |run: &Profile, (function, regions): Members| run.sum(function, regions).time_ns;
    [
        column("PIM (ns)", "Its time in the PIM run", move |row| {
            time(pim, row).round() as i64
        }),
        column(
            "Gain (ns)",
            "Its time on the CPU less its time on PIM",
            move |row| (time(cpu, row) - time(pim, row)).round() as i64,
        ),
    ]
}

fn of_placement(placed: &Placed) -> [Column<'_>; 3] {
    let offloaded = |row: Members, part: fn(&OffloadEffect) -> f64| {
        let effects = positions(row).map(|at| &placed.effects[at.function][at.region]);
        let parts = effects.filter(|it| it.is_on_pim).map(part);
        parts.reduce(|a, b| a + b).map(|ns| ns.round() as i64)
    };
    let switches = |row @ (function, regions): Members| {
        let is_inside =
            |at: Position| at.function == function && regions.binary_search(&at.region).is_ok();
        let all = positions(row)
            .filter_map(|at| placed.switches.get(&at))
            .flatten();
        let crossing = all.filter(|(other, _)| !other.is_some_and(is_inside));
        crossing
            .map(|&(_, count)| count)
            .fold(0, u64::saturating_add)
    };
    [
        column(
            "Saved (ns)",
            "The gain of its regions that go to PIM",
            move |row| offloaded(row, |it| it.gain_ns),
        ),
        column(
            "Switches",
            "How often control enters or leaves it",
            switches,
        ),
        column(
            "Switch cost (ns)",
            "What its switches between the sides cost",
            move |row| offloaded(row, |it| it.switch_ns),
        ),
    ]
}

fn of_traffic<'a>(traffic: &'a EstimatedRun) -> [Column<'a>; 7] {
    let each = |row: Members| -> Vec<&'a RegionEstimate> {
        positions(row)
            .filter_map(|at| traffic.regions.get(&at))
            .collect()
    };
    let sum = move |row: Members, part: fn(&RegionEstimate) -> u64| {
        each(row).into_iter().map(part).reduce(u64::saturating_add)
    };
    let ratio = move |row: Members, part, whole| {
        let whole = sum(row, whole).filter(|&whole| whole > 0)?;
        Some(sum(row, part)? as f64 / whole as f64)
    };
    let last_misses = |it: &RegionEstimate| it.misses.last().copied().unwrap_or(0);
    [
        column("Limit", "What limits its slowest region", move |row| {
            let slowest = each(row)
                .into_iter()
                .max_by(|a, b| a.time_ns.total_cmp(&b.time_ns));
            slowest.map(|it| it.limit.to_string())
        }),
        column(
            "MPKI",
            "Last-level misses for each thousand instructions",
            move |row| ratio(row, last_misses, |it| it.instructions).map(|it| 1000.0 * it),
        ),
        column(
            "Ops/byte",
            "Arithmetic for each byte that is loaded or stored",
            move |row| ratio(row, |it| it.arithmetic, |it| it.bytes),
        ),
        column("Loads", "Reads of memory", move |row| {
            sum(row, |it| it.loads)
        }),
        column("Stores", "Writes of memory", move |row| {
            sum(row, |it| it.stores)
        }),
        column("DRAM", "Lines read from DRAM or written back", move |row| {
            sum(row, RegionEstimate::dram_accesses)
        }),
        column(
            "Footprint",
            "Bytes in the lines that its largest region touched",
            move |row| each(row).into_iter().map(|it| it.footprint_bytes).max(),
        ),
    ]
}
