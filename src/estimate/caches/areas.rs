//! Numbers the lines that a run touches densely, so that a tag fits in 32 bits and a table with an
//! entry for each line grows with the footprint.

use rustc_hash::FxHashMap;

use super::first_level::boxed;

/// An area is this many consecutive lines. They keep their order, and so their cache sets.
pub const AREA_LINES: usize = 1 << 15;
/// One fewer than 32 bits allow, as one tag means "empty".
pub const MAX_AREAS: usize = (1 << 32) / AREA_LINES - 1;

const RECENT: usize = 1 << 12;
const PROCESS_SHIFT: u32 = 32;

pub struct Areas {
    /// By number: the process, and the area's place in its memory.
    places: Vec<u64>,
    numbers: FxHashMap<u64, u32>,
    recent: Box<[(u64, u32); RECENT]>,
    /// Whether there were more than [`MAX_AREAS`], after which the numbers mean nothing.
    pub overflowed: bool,
}

impl Default for Areas {
    fn default() -> Self {
        Self {
            places: Vec::new(),
            numbers: FxHashMap::default(),
            recent: boxed((u64::MAX, 0)),
            overflowed: false,
        }
    }
}

impl Areas {
    /// The dense number of a line of `process`.
    #[inline(always)]
    pub fn line(&mut self, process: u32, program_line: u64) -> u32 {
        let place = u64::from(process) << PROCESS_SHIFT | (program_line / AREA_LINES as u64);
        let (known, mut first) = self.recent[place as usize % RECENT];
        if known != place {
            first = self.look_up(place);
        }
        first | (program_line % AREA_LINES as u64) as u32
    }

    #[cold]
    fn look_up(&mut self, place: u64) -> u32 {
        if self.places.len() == MAX_AREAS && !self.numbers.contains_key(&place) {
            self.overflowed = true;
            return 0;
        }
        let first = *self.numbers.entry(place).or_insert_with(|| {
            self.places.push(place);
            ((self.places.len() - 1) * AREA_LINES) as u32
        });
        self.recent[place as usize % RECENT] = (place, first);
        first
    }

    /// The number that `line` has in its process.
    pub fn program_line(&self, line: u32) -> u64 {
        let area = self.places[line as usize / AREA_LINES] % (1 << PROCESS_SHIFT);
        area * AREA_LINES as u64 + u64::from(line) % AREA_LINES as u64
    }
}

/// A table with `N` entries for each area. An area takes memory only once it is written.
pub struct ByArea<T, const N: usize>(Vec<Option<Box<[T; N]>>>);

impl<T, const N: usize> Default for ByArea<T, N> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy + Default, const N: usize> ByArea<T, N> {
    /// The entry that covers `line`, if its area has been written.
    #[inline(always)]
    pub fn existing(&mut self, line: u32) -> Option<&mut T> {
        let area = self.0.get_mut(line as usize / AREA_LINES)?.as_mut()?;
        Some(&mut area[line as usize / (AREA_LINES / N) % N])
    }

    /// The entry that covers `line`.
    #[inline(always)]
    pub fn entry(&mut self, line: u32) -> &mut T {
        let area = line as usize / AREA_LINES;
        if area >= self.0.len() {
            self.grow(area);
        }
        &mut self.0[area].get_or_insert_with(Self::new_area)[line as usize / (AREA_LINES / N) % N]
    }

    #[cold]
    fn grow(&mut self, area: usize) {
        self.0.resize_with(area + 1, || None);
    }

    #[cold]
    fn new_area() -> Box<[T; N]> {
        boxed(T::default())
    }
}

/// A set of lines.
pub type Footprint = ByArea<u64, { AREA_LINES / 64 }>;

impl Footprint {
    #[inline(always)]
    pub fn insert(&mut self, line: u32) {
        *self.entry(line) |= 1 << (line % 64);
    }

    pub fn lines(&self) -> u64 {
        let words = self.0.iter().flatten().flat_map(|area| area.iter());
        words.map(|word| u64::from(word.count_ones())).sum()
    }
}
