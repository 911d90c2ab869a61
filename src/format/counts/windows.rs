//! When the region of interest was open. Each process of a family may start and end it once, and it
//! is open while any of them is inside.

use std::collections::HashMap;
use std::ops::Range;

use super::layout::{ChunkHeader, ROI_END, ROI_START};

/// One stretch during which it was open.
pub struct Window {
    /// The times of the start and the end, by which their copies of the counters are known.
    pub times: Range<u64>,
    /// The position of the chunk that notes the end. Counters after it were made too late.
    pub end_position: usize,
    /// The processes that are inside.
    inside: Vec<u64>,
}

/// The windows of each family, from the headers of one file.
pub fn of(headers: impl Iterator<Item = ChunkHeader>) -> HashMap<u64, Vec<Window>> {
    let mut families: HashMap<u64, Vec<Window>> = HashMap::new();
    // A copy of counters has their address, and the note of an event has none.
    for (position, note) in headers.enumerate().filter(|(_, it)| it.address == 0) {
        let latest = families.get_mut(&note.family).and_then(|it| it.last_mut());
        match (note.kind, latest.filter(|it| !it.inside.is_empty())) {
            (ROI_START, Some(open)) if open.inside.contains(&note.process) => {}
            (ROI_START, Some(open)) => open.inside.push(note.process),
            (ROI_START, None) => families.entry(note.family).or_default().push(Window {
                times: note.event..u64::MAX,
                end_position: usize::MAX,
                inside: vec![note.process],
            }),
            (ROI_END, Some(open)) => {
                // The child of `daemon` ends what its parent started.
                let own = open.inside.iter().position(|&it| it == note.process);
                open.inside.swap_remove(own.unwrap_or(0));
                if open.inside.is_empty() {
                    (open.times.end, open.end_position) = (note.event, position);
                }
            }
            _ => {}
        }
    }
    families
}
