//! The jumps, traps and stubs planted in one mapping of one file.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::images::Image;
use super::mapping::Mapping;
use super::marker::FoundMarker;
use super::remote::{PAGE, Remote};
use super::stub::{JUMP, JUMP_LENGTH, STUB_LENGTH, Stub, TRAP};

/// How far from the code its stubs may be. It is half of a jump's range, which leaves the other half
/// for the size of the code and its stubs.
const REACH: u64 = 1 << 30;
const LOWEST_ADDRESS: u64 = 1 << 16;

/// A marker in a process's memory.
pub struct PlantedMarker<'a> {
    pub marker: &'a FoundMarker,
    pub address: u64,
    /// Its number among the markers of all files.
    pub site: u32,
}

/// Memory that holds stubs, for the markers from `first` on.
#[derive(Clone)]
struct StubArea {
    range: Range<u64>,
    first: usize,
}

/// A mapping whose markers have been planted.
#[derive(Clone)]
pub struct Planted {
    pub mapping: Mapping,
    image: Rc<Image>,
    /// The image's markers that lie in the mapping.
    markers: Range<usize>,
    areas: Vec<StubArea>,
}

impl Planted {
    /// Plants the markers of `mapping`, over those of an earlier attempt if there are any. Stubs
    /// need a `gate` for system calls. Returns `None` if the memory does not hold the file's code.
    pub fn new(
        remote: &mut Remote,
        mapping: Mapping,
        image: Rc<Image>,
        gate: Option<u64>,
        has_buffers: bool,
    ) -> io::Result<Option<Self>> {
        let end = mapping.offset + (mapping.range.end - mapping.range.start);
        let all = &image.file.markers;
        let first = all.partition_point(|marker| marker.first_offset() < mapping.offset);
        let count = all[first..].partition_point(|it| it.offset + it.length() as u64 <= end);
        let mut planted = Self {
            mapping,
            image,
            markers: first..first + count,
            areas: Vec::new(),
        };
        let is_planted = count == 0 || planted.plant(remote, gate, has_buffers)?;
        Ok(is_planted.then_some(planted))
    }

    /// The memory that was mapped for stubs.
    pub fn stub_ranges(&self) -> impl Iterator<Item = &Range<u64>> {
        self.areas.iter().map(|area| &area.range)
    }

    pub fn marker_at(&self, address: u64) -> Option<PlantedMarker<'_>> {
        let offset = address.wrapping_sub(self.mapping.bias());
        let index = (self.markers()).binary_search_by_key(&offset, |marker| marker.offset);
        index.ok().map(|index| self.marker(index))
    }

    /// The stub that holds an address.
    pub fn stub_at(&self, address: u64) -> Option<Stub<'_>> {
        let area = (self.areas.iter()).find(|area| area.range.contains(&address))?;
        let position = (address - area.range.start) as usize / STUB_LENGTH;
        let address = area.range.start + (position * STUB_LENGTH) as u64;
        (area.first + position < self.markers.len())
            .then(|| self.stub(area.first + position, address))
    }

    fn markers(&self) -> &[FoundMarker] {
        &self.image.file.markers[self.markers.clone()]
    }

    fn marker(&self, index: usize) -> PlantedMarker<'_> {
        let marker = &self.markers()[index];
        PlantedMarker {
            marker,
            address: self.mapping.bias().wrapping_add(marker.offset),
            site: self.image.first_site + (self.markers.start + index) as u32,
        }
    }

    fn stub(&self, index: usize, address: u64) -> Stub<'_> {
        let planted = self.marker(index);
        Stub {
            address,
            marker: planted.marker,
            marker_address: planted.address,
        }
    }

    fn plant(
        &mut self,
        remote: &mut Remote,
        gate: Option<u64>,
        has_buffers: bool,
    ) -> io::Result<bool> {
        let (first, last) = (self.marker(0), self.marker(self.markers.len() - 1));
        let start = first.address - first.marker.displaced as u64;
        let end = last.address + last.marker.length().max(JUMP_LENGTH) as u64;
        let mut code = vec![0; (end.min(self.mapping.range.end) - start) as usize];
        remote.read(start, &mut code)?;
        let is_intact = |planted: PlantedMarker| {
            let there = &code[(planted.address - start) as usize..];
            there.starts_with(&planted.marker.bytes[planted.marker.displaced..])
                || matches!(there[0], TRAP | JUMP)
        };
        if !(0..self.markers.len()).all(|index| is_intact(self.marker(index))) {
            return Ok(false);
        }

        let mut stubs = vec![TRAP; self.markers.len() * STUB_LENGTH];
        let main_area = gate.map_or(Ok(None), |gate| self.map_nearby(remote, gate, stubs.len()))?;
        // Backwards, since a jump may borrow the first bytes of the marker after it.
        for index in (0..self.markers.len()).rev() {
            let PlantedMarker {
                marker,
                address,
                site,
            } = self.marker(index);
            let here = &mut code[(address - start) as usize - marker.displaced..];
            here[..marker.bytes.len()].copy_from_slice(&marker.bytes);
            // Code that branches among the displaced instructions still reaches this trap.
            here[marker.displaced] = TRAP;
            if marker.bytes.len() >= JUMP_LENGTH {
                if let Some(area) = main_area {
                    let stub = self.stub(index, area + (index * STUB_LENGTH) as u64);
                    stubs[index * STUB_LENGTH..][..STUB_LENGTH]
                        .copy_from_slice(&stub.code(site, has_buffers));
                    here[..JUMP_LENGTH].copy_from_slice(&stub.entrance());
                }
            } else if let Some(gate) = gate.filter(|_| !self.image.file.has_text_relocations)
                && let Some(borrowed) = here.get(marker.length()..JUMP_LENGTH)
                && let Some(page) = map_for_short_jump(remote, gate, address, borrowed)?
            {
                let stub = self.stub(index, page);
                remote.write(page, &stub.code(site, has_buffers))?;
                here[..JUMP_LENGTH].copy_from_slice(&stub.entrance());
                self.add_area(page, STUB_LENGTH, index);
            }
        }
        if let Some(area) = main_area {
            remote.write(area, &stubs)?;
            self.add_area(area, stubs.len(), 0);
        }
        remote.write(start, &code)?;
        Ok(true)
    }

    fn add_area(&mut self, start: u64, length: usize, first: usize) {
        let range = start..start + length as u64;
        self.areas.push(StubArea { range, first });
    }

    /// Maps room within a jump of the code: just below it, or else far above, clear of the heap.
    fn map_nearby(&self, remote: &mut Remote, gate: u64, length: usize) -> io::Result<Option<u64>> {
        let (code, size) = (&self.mapping.range, (length as u64).next_multiple_of(PAGE));
        if code.end - code.start >= REACH {
            return Ok(None);
        }
        let mut taken_to = LOWEST_ADDRESS.max(code.start.saturating_sub(REACH));
        let (mut below, mut above) = (Vec::new(), None);
        for Mapping { range, .. } in Mapping::all(remote.tid)? {
            let end = range.start.min(code.start + REACH);
            if end >= taken_to.saturating_add(size) {
                if end <= code.start {
                    below.push(end - size);
                } else {
                    above = Some(end - size);
                }
            }
            taken_to = taken_to.max(range.end);
        }
        // Another thread may take the nearest gap meanwhile.
        remote.map_code_at_any(gate, below.into_iter().rev().chain(above), size)
    }
}

/// Maps a page for the stub of a marker that is shorter than a jump. The jump's last bytes are
/// `borrowed` from the next instruction and must stay, so only a small window is in its reach.
fn map_for_short_jump(
    remote: &mut Remote,
    gate: u64,
    marker: u64,
    borrowed: &[u8],
) -> io::Result<Option<u64>> {
    const SMALLEST_WINDOW: u64 = 1 << 16;
    if borrowed.len() > 2 {
        return Ok(None);
    }
    let mut distance = [0; 4];
    distance[4 - borrowed.len()..].copy_from_slice(borrowed);
    let from = marker + JUMP_LENGTH as u64;
    let Some(window) = from.checked_add_signed(i32::from_le_bytes(distance).into()) else {
        return Ok(None);
    };
    let lowest = window.max(LOWEST_ADDRESS).next_multiple_of(PAGE);
    let pages = (lowest..window + SMALLEST_WINDOW).step_by(PAGE as usize);
    remote.map_code_at_any(gate, pages, PAGE)
}
