//! The heat of the user's own lines of source: how much of a run each takes.

use rustc_hash::FxHashMap;

use super::calls::WeighedCalls;
use super::file::{Binary, Position};
use super::instruction::Role;
use super::profile::Profile;
use super::source::Source;

/// The heat of one line.
pub struct LineHeat<'a> {
    /// The line.
    pub source: Source<'a>,
    /// The region that adds most to it.
    pub hottest: Position,
    /// The heat of its instructions, and of the library's code that it leads to.
    pub heat: f64,
}

/// Each of the user's lines that ran, in order. A region's heat is shared evenly among its
/// instructions that have a line. The lines of `binary` must have been read.
pub fn by_line<'a>(
    binary: &'a Binary,
    profile: &Profile,
    calls: &WeighedCalls,
) -> Vec<LineHeat<'a>> {
    let is_users = |function: usize| {
        let source = binary.functions()[function].source();
        profile.ran(function) && source.is_some_and(|it| !it.is_library)
    };
    let parts = binary.map_code(is_users, |function, code| {
        let mut parts = Vec::new();
        let regions = 0..binary.functions()[function].regions().len();
        for (region, own) in regions.zip(code.by_region()) {
            let at = Position { function, region };
            let program = own.into_iter().filter(|it| it.role == Role::Program);
            let mut lines = Vec::from_iter(program.filter_map(|it| binary.own_source(it)));
            if lines.is_empty() {
                lines.extend(binary.functions()[function].region_source(region));
            }
            lines.sort_unstable();
            let share = profile.heat(at) / lines.len() as f64;
            let runs = lines.chunk_by(|a, b| a == b);
            parts.extend(runs.map(|run| (at, run[0], share * run.len() as f64)));
        }
        parts
    });
    let mut lines: FxHashMap<Source, (LineHeat, f64)> = FxHashMap::default();
    let parts = parts.into_iter().flatten();
    for (at, source, part) in parts.chain(calls.library_costs(binary, profile)) {
        let empty = LineHeat {
            source,
            hottest: at,
            heat: 0.0,
        };
        let (line, largest) = lines.entry(source).or_insert((empty, 0.0));
        line.heat += part;
        if part > *largest {
            (line.hottest, *largest) = (at, part);
        }
    }
    let mut lines = Vec::from_iter(
        lines
            .into_values()
            .map(|it| it.0)
            .filter(|it| it.heat > 0.0),
    );
    lines.sort_unstable_by_key(|it| it.source);
    lines
}
