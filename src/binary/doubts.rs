//! Judging whether a simulation's numbers would mislead, with the help of the machine code.

use super::file::{Binary, Position};
use crate::format::sniper_stats::Stats;
use crate::solver::doubts::{Doubts, LEAST_MARKER_INSTRUCTIONS, Passage};

/// Judges a simulation whose regions lie at `positions`. The machine code tells how long the
/// markers are. If the switches between regions, `passages`, are unknown, the starts of each block
/// that calls nothing are derived from its length and its simulated instructions.
pub(super) fn judge(
    binary: &Binary,
    stats: &Stats,
    positions: &[Option<Position>],
    passages: Option<&[Passage]>,
) -> Doubts {
    let functions = binary.functions();
    let mut ran = vec![false; functions.len()];
    (positions.iter().flatten()).for_each(|at| ran[at.function] = true);
    let mut shapes = vec![None; functions.len()];
    let measured = binary.map_code(
        |index| ran[index],
        |index, code| (index, code.marker_length(), code.path_lengths()),
    );
    for (index, marker_length, path_lengths) in measured {
        shapes[index] = marker_length.map(|length| (length, path_lengths));
    }
    let shape = |index: usize| {
        let at = positions[index]?;
        let (marker_length, path_lengths) = shapes[at.function].as_ref()?;
        Some((at, *marker_length, path_lengths[at.region]))
    };

    let derived = (stats.regions.iter().enumerate()).filter_map(|(index, region)| {
        let (at, marker_length, path_length) = shape(index)?;
        let function = &functions[at.function];
        let starts = region.instructions() as f64 / (path_length + 2.0 * marker_length);
        let is_plain = function.has_blocks() && function.callees(at.region).next().is_none();
        is_plain.then_some((index, index, starts as u64))
    });
    // A derived passage stands for both a start marker and an end marker.
    let (passages, markers_each) = match passages {
        Some(passages) => (passages.to_vec(), 1.0),
        None => (derived.collect(), 2.0),
    };
    let (mut markers, mut instructions) = (0.0, 0.0);
    for &(_, to, count) in &passages {
        markers += count as f64;
        instructions += count as f64 * shape(to).map_or(LEAST_MARKER_INSTRUCTIONS, |it| it.1);
    }
    Doubts::of(
        stats,
        &passages,
        markers_each * instructions / markers.max(1.0),
    )
}
