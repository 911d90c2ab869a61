//! When the region of interest was open. Each process of a family may start and end it once, and it
//! is open while any of them is inside.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::layout::{ChunkHeader, ROI_END, ROI_START};

/// One stretch during which it was open.
pub struct Window {
    /// The times of the start and the end, by which their copies of the counters are known.
    pub times: Range<u64>,
    /// The positions of the chunks that note those.
    pub positions: Range<usize>,
    /// The processes that are inside, and will say when they leave.
    inside: HashSet<u64>,
}

/// The windows of each family, from the headers of one file.
pub fn of(headers: impl Iterator<Item = ChunkHeader>) -> HashMap<u64, Vec<Window>> {
    // A copy of counters has their address, and the note of an event has none.
    let notes = Vec::from_iter(headers.enumerate().filter(|(_, it)| it.address == 0));
    // A process may exit inside, or leave the end to the child of its `daemon`.
    let ends = notes.iter().filter(|(_, it)| it.kind == ROI_END);
    let leavers: HashSet<_> = ends.map(|(_, it)| (it.family, it.process)).collect();
    let mut families: HashMap<u64, Vec<Window>> = HashMap::new();
    for (position, note) in notes {
        let latest = families.get(&note.family).and_then(|it| it.last());
        if note.kind == ROI_START && !latest.is_some_and(Window::is_open) {
            families.entry(note.family).or_default().push(Window {
                times: note.event..u64::MAX,
                positions: position..usize::MAX,
                inside: HashSet::new(),
            });
        }
        let latest = families.get_mut(&note.family).and_then(|it| it.last_mut());
        let Some(open) = latest.filter(|it| it.is_open()) else {
            continue;
        };
        if note.kind == ROI_START && leavers.contains(&(note.family, note.process)) {
            open.inside.insert(note.process);
        } else if note.kind == ROI_END {
            open.inside.remove(&note.process);
            if open.inside.is_empty() {
                (open.times.end, open.positions.end) = (note.event, position);
            }
        }
    }
    families
}

impl Window {
    fn is_open(&self) -> bool {
        self.positions.end == usize::MAX
    }
}
