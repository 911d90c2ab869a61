//! Numbers the lines that a run touches densely, so that a tag fits in 32 bits and a table with an
//! entry for each line grows with the footprint. It also keeps each region's footprint.

use rustc_hash::FxHashMap;

use crate::estimate::tables::{boxed, wide_place};

/// An area is this many consecutive lines. They keep their order, and so their cache sets.
pub const AREA_LINES: usize = 1 << 15;
/// One fewer than 32 bits allow, as one tag means "empty".
pub const MAX_AREAS: usize = (1 << 32) / AREA_LINES - 1;

const RECENT: usize = 1 << 12;
/// A key has the area's place in its process's memory, and from here up a process or a region.
const OWNER_SHIFT: u32 = 32;

/// An area of the running process that a region has used lately.
#[derive(Clone, Copy)]
struct Recent {
    key: u64,
    first_line: u32,
    /// Its place in `footprints`.
    footprint: u32,
}

const NOT_RECENT: Recent = Recent {
    key: u64::MAX,
    first_line: 0,
    footprint: 0,
};

pub struct Areas {
    process: u32,
    /// By number: the key of the area, with its process.
    keys: Vec<u64>,
    numbers: FxHashMap<u64, u32>,
    /// A bit for each line of one area, set once one region has used it.
    footprints: Vec<[u64; AREA_LINES / 64]>,
    /// By region, and then by the area's number: the place in `footprints`.
    places: Vec<FxHashMap<u32, u32>>,
    recent: Box<[Recent; RECENT]>,
    /// Whether there were more than [`MAX_AREAS`], after which the numbers mean nothing.
    pub overflowed: bool,
}

impl Default for Areas {
    fn default() -> Self {
        Self {
            process: 0,
            keys: Vec::new(),
            numbers: FxHashMap::default(),
            footprints: Vec::new(),
            places: Vec::new(),
            recent: boxed(NOT_RECENT),
            overflowed: false,
        }
    }
}

impl Areas {
    pub fn switch_to(&mut self, process: u32) {
        if std::mem::replace(&mut self.process, process) != process {
            self.recent.fill(NOT_RECENT);
        }
    }

    /// Adds a line of the running process to the footprint of `region`, and returns its dense number.
    #[inline(always)]
    pub fn touch(&mut self, region: u32, program_line: u64) -> u32 {
        let (area, line) = (
            program_line / AREA_LINES as u64,
            program_line as usize % AREA_LINES,
        );
        let key = u64::from(region) << OWNER_SHIFT | area;
        let index = wide_place::<RECENT>(key);
        if self.recent[index].key != key {
            self.look_up(index, region, area);
        }
        let recent = self.recent[index];
        self.footprints[recent.footprint as usize][line / 64] |= 1 << (line % 64);
        recent.first_line | line as u32
    }

    #[cold]
    #[inline(never)]
    fn look_up(&mut self, index: usize, region: u32, area: u64) {
        let key = u64::from(self.process) << OWNER_SHIFT | area;
        let number = if self.keys.len() == MAX_AREAS && !self.numbers.contains_key(&key) {
            self.overflowed = true;
            0
        } else {
            *self.numbers.entry(key).or_insert_with(|| {
                self.keys.push(key);
                self.keys.len() as u32 - 1
            })
        };
        if self.places.len() <= region as usize {
            self.places
                .resize_with(region as usize + 1, FxHashMap::default);
        }
        let footprint = *self.places[region as usize]
            .entry(number)
            .or_insert_with(|| {
                self.footprints.push([0; _]);
                self.footprints.len() as u32 - 1
            });
        self.recent[index] = Recent {
            key: u64::from(region) << OWNER_SHIFT | area,
            first_line: number * AREA_LINES as u32,
            footprint,
        };
    }

    /// The number that `line` has in its process.
    pub fn program_line(&self, line: u32) -> u64 {
        let area = self.keys[line as usize / AREA_LINES] % (1 << OWNER_SHIFT);
        area * AREA_LINES as u64 + u64::from(line) % AREA_LINES as u64
    }

    /// How many lines `region` has used.
    pub fn footprint(&self, region: usize) -> u64 {
        let places = self
            .places
            .get(region)
            .into_iter()
            .flat_map(|it| it.values());
        let words = places.flat_map(|&place| &self.footprints[place as usize]);
        words.map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn forget_footprints(&mut self) {
        (self.footprints, self.places) = Default::default();
        self.recent.fill(NOT_RECENT);
    }
}

/// A table with an entry for each line. An area takes memory only once it is written.
pub struct ByLine<T>(Vec<Option<Box<[T; AREA_LINES]>>>);

impl<T> Default for ByLine<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy + Default> ByLine<T> {
    /// The entry of `line`, if its area has been written.
    #[inline(always)]
    pub fn existing(&mut self, line: u32) -> Option<&mut T> {
        let area = self.0.get_mut(line as usize / AREA_LINES)?.as_mut()?;
        Some(&mut area[line as usize % AREA_LINES])
    }

    #[inline]
    pub fn entry(&mut self, line: u32) -> &mut T {
        let area = line as usize / AREA_LINES;
        if area >= self.0.len() {
            self.0.resize_with(area + 1, || None);
        }
        &mut self.0[area].get_or_insert_with(|| boxed(T::default()))[line as usize % AREA_LINES]
    }
}
