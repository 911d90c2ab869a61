//! A *site* is an address at which a frame stands. This module remembers what the unwind table says
//! about each, so that unwinding along a path that was seen before reads no table.

use core::ptr::NonNull;
use core::slice;

use super::images::{Described, LoadedFile, Record};
use super::layout::{self, Fields, OpenList, Protocol, Stored};
use super::steps::{Base, CallerRules};
use super::table::{AddressTable, allocate};

static SITES: AddressTable<FrameSite> = AddressTable::new();

/// What holds for a frame that stands at one address.
pub struct FrameSite {
    /// How to tell that the code is still loaded, unless it is in this file.
    origin: Option<Origin>,
    pub step: CallerRules,
    /// The version of its notes, or 0 if the code is not marked.
    pub version: u8,
    /// Whether the frame is a wrapper with the note [`Stored::Settled`].
    pub is_settled: bool,
    /// Whether it is one with [`Stored::Forking`].
    pub is_forking: bool,
    /// Whether it is in this file, and needs only the usual rules and Sniper's usual markers.
    pub is_ordinary: bool,
    pub protocol: Protocol,
    pub function: u64,
    /// Outermost first.
    pub open: &'static [Fields],
}

/// Where in another file a site was read. That file may be unloaded, and its place taken.
#[derive(Clone, Copy)]
struct Origin {
    record: Record,
    /// The address of the file's `.eh_frame_hdr`, or 0 if the unwinder found the entry.
    index: usize,
    /// Eight bytes of the entry that other code is unlikely to have there, and their address.
    proof: (u64, NonNull<u64>),
}

/// Looks up the sites of one stack. Their files cannot be unloaded meanwhile, as they have frames
/// on it.
#[derive(Clone, Default)]
pub struct Sites {
    /// The other file that was asked about last.
    image: LoadedFile,
}

impl Sites {
    /// The site at `pc`, if it is known and ordinary.
    #[inline(always)]
    pub fn ordinary(pc: usize) -> Option<&'static FrameSite> {
        SITES.find(pc, |site| site.is_ordinary)
    }

    /// The site at `pc`, unless no unwind table covers that address.
    #[inline(always)]
    pub fn at(&mut self, pc: usize) -> Option<&'static FrameSite> {
        let holds = |site: &FrameSite| {
            site.origin
                .as_ref()
                .is_none_or(|origin| self.is_current(pc, origin))
        };
        SITES.find(pc, holds).or_else(|| self.add(pc))
    }

    /// The other file that holds `pc`. The piece `frames` never asks the loader, so that programs
    /// need no further import. It meets only frames of its own file.
    pub fn image(&mut self, pc: usize) -> Option<&LoadedFile> {
        if cfg!(piece = "frames") {
            return None;
        }
        if !self.image.extent.contains(&pc) {
            self.image = LoadedFile::around(pc)?;
        }
        Some(&self.image)
    }

    #[inline(never)]
    fn is_current(&mut self, pc: usize, origin: &Origin) -> bool {
        let (bytes, place) = origin.proof;
        let is_loaded = match origin.index {
            0 => Record::registered(pc) == Some(origin.record),
            index => (self.image(pc))
                .is_some_and(|it| it.index == index && it.extent.contains(&place.addr().get())),
        };
        // SAFETY: the file that holds the place is loaded.
        is_loaded && unsafe { place.read_unaligned() } == bytes
    }

    #[cold]
    #[inline(never)]
    fn add(&mut self, pc: usize) -> Option<&'static FrameSite> {
        let own = LoadedFile::own().filter(|image| image.extent.contains(&pc));
        let image = own.as_ref().or_else(|| self.image(pc));
        let (record, index) = match image.and_then(|image| Some((image.search(pc)?, image.index))) {
            Some(found) => found,
            None => (Record::registered(pc)?, 0),
        };
        let (mut site, proof) = read(pc, &record.describe(pc)?)?;
        if own.is_none() {
            // Code without notes has no function id, so the entry's address and length are the
            // proof.
            let place = proof.unwrap_or(NonNull::new((record.0 + 8) as *mut u64)?);
            // SAFETY: those bytes are part of the entry.
            let proof = (unsafe { place.read_unaligned() }, place);
            site.origin = Some(Origin {
                record,
                index,
                proof,
            });
        }
        site.is_ordinary = own.is_some()
            && (site.version, site.protocol) == (layout::VERSION as u8, Protocol::Sniper)
            && site
                .open
                .iter()
                .all(|fields| fields.flags & !layout::WHOLE_FUNCTION == 0)
            && site.step.is_usual();
        SITES.insert(pc, site)
    }
}

/// Gives the site, and the place of the last bytes of the function's id.
fn read(pc: usize, described: &Described) -> Option<(FrameSite, Option<NonNull<u64>>)> {
    let mut site = FrameSite {
        origin: None,
        step: if cfg!(piece = "frames") {
            CallerRules::new(Base::Unknown, 0)
        } else {
            CallerRules::at(pc, described)
        },
        version: 0,
        is_settled: false,
        is_forking: false,
        is_ordinary: false,
        protocol: Protocol::Silent,
        function: 0,
        open: &[],
    };
    let (mut open, mut proof) = (OpenList::EMPTY, None);
    for (distance, note) in layout::notes(described.entry.instructions) {
        match note {
            _ if distance as usize > pc - described.start => break,
            Stored::Function {
                version: version @ ..=layout::VERSION,
                protocol,
                id,
                bytes,
            } => {
                site.version = version as u8;
                site.protocol = Protocol::from_number(protocol).unwrap_or(Protocol::Silent);
                site.function = id;
                proof = bytes
                    .last_chunk::<8>()
                    .map(|last| NonNull::from(last).cast());
            }
            Stored::Open(list) if site.version != 0 => open = list,
            Stored::Settled => site.is_settled = true,
            Stored::Forking => site.is_forking = true,
            _ => {}
        }
    }
    let count = open.count();
    let first = allocate::<Fields>(count)?;
    // SAFETY: the memory is new and has room for all, and zeros are valid fields.
    let fields = unsafe { slice::from_raw_parts_mut(first.as_ptr(), count) };
    fields
        .iter_mut()
        .zip(open)
        .for_each(|(slot, read)| *slot = read);
    site.open = fields;
    Some((site, proof))
}
