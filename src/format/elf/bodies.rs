//! Finding marked code through the notes in `.eh_frame`.

use anyhow::Result;

use super::image::ElfImage;
use super::unwind_entries;
use crate::format::frame_notes::{self, Note, Open};
use crate::format::ids::{FunctionId, RegionId};

/// The code of one unwind entry: a marked function, a copy of one, or a part of one.
pub struct MarkedBody<'a> {
    /// Whose code it is.
    pub function: FunctionId,
    /// The index of the image that holds it.
    pub image: usize,
    /// Where it starts.
    pub address: u64,
    /// Its machine code.
    pub bytes: &'a [u8],
    /// Its notes, by rising address.
    pub marks: Vec<(u64, Mark)>,
}

/// What a note means for the instructions around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The number of the function's innermost open region.
    Open(Option<u32>),
    /// The instructions up to the next note are pimcc's.
    MarkerCode,
}

/// The marked code of `image`, whose index is `index`, by rising address.
pub(super) fn read<'a>(image: &ElfImage<'a>, index: usize) -> Result<Vec<MarkedBody<'a>>> {
    let mut bodies = Vec::new();
    for section in image.sections_named(".eh_frame") {
        let content = image.content(&section)?;
        for entry in unwind_entries::read(&content, image.address_of(&section))? {
            let address = entry.address;
            // `ld -r` may keep the entry of a function that it folded away.
            let Some(bytes) = image.code(address, entry.length) else {
                continue;
            };
            let (mut function, mut marks) = (None, Vec::new());
            for (distance, note) in frame_notes::read(&content, entry.offset)? {
                let address = address.saturating_add(distance);
                match note {
                    Note::Function(id, _) => function = Some(id),
                    Note::Open(open) => marks.push((address, Mark::Open(innermost(&open)))),
                    Note::MarkerCode => marks.push((address, Mark::MarkerCode)),
                }
            }
            if let Some(function) = function {
                bodies.push(MarkedBody {
                    function,
                    image: index,
                    address,
                    bytes,
                    marks,
                });
            }
        }
    }
    bodies.sort_by_key(|body| body.address);
    // Entries overlap only in a damaged file, where they would multiply the work.
    bodies.dedup_by(|next, kept| next.address < kept.address + kept.bytes.len() as u64);
    Ok(bodies)
}

fn innermost(open: &[Open]) -> Option<u32> {
    open.iter().rev().find_map(|open| match open {
        Open::Region(region) if region.id != RegionId::MAIN => region.id.block.try_into().ok(),
        _ => None,
    })
}
