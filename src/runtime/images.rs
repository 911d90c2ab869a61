//! Finds the unwind entry for an address among the loaded files, without an unwinder.

use core::ffi::c_int;
use core::ops::Range;
use core::slice;

use super::call_frame::{Common, FrameEntry};
use crate::system::{self, ProgramHeader};

const PT_LOAD: u32 = 1;
const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
/// The version and the encodings of `.eh_frame_hdr`, as every linker writes them.
const USUAL_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
pub const PC_RELATIVE: u8 = 0x10;

/// A loaded program or library.
#[derive(Clone, Default)]
pub struct LoadedFile {
    pub extent: Range<usize>,
    /// The address of its `.eh_frame_hdr`, or 0.
    pub index: usize,
}

impl LoadedFile {
    fn of(segments: &[ProgramHeader], bias: usize) -> Self {
        let (mut start, mut end, mut index) = (usize::MAX, 0, 0);
        for segment in segments {
            let address = bias.wrapping_add(segment.address);
            match segment.kind {
                PT_LOAD => (start, end) = (start.min(address), end.max(address + segment.size)),
                PT_GNU_EH_FRAME => index = address,
                _ => {}
            }
        }
        Self {
            extent: start..end,
            index,
        }
    }

    /// The file that holds this code.
    pub fn own() -> Option<Self> {
        let (header, segments) = (system::own_header(), system::own_segments()?);
        let first = segments.iter().find(|segment| segment.kind == PT_LOAD)?;
        Some(Self::of(
            segments,
            (header + first.offset).wrapping_sub(first.address),
        ))
    }

    /// The file that holds `pc`, as the dynamic loader knows it.
    pub fn around(pc: usize) -> Option<Self> {
        // glibc has this from version 2.35. It takes no lock, so it is safe in a handler or a child.
        if let Some(find) = weak!(_dl_find_object: extern "C" fn(usize, *mut [usize; 12]) -> c_int)
        {
            let mut found = [0; 12];
            return (find(pc, &mut found) == 0).then(|| Self {
                extent: found[1]..found[2],
                index: found[4],
            });
        }
        let iterate = weak!(dl_iterate_phdr: extern "C" fn(Visitor, &mut Search) -> c_int)?;
        let mut search = (pc, None);
        iterate(visit, &mut search);
        search.1
    }

    /// The last entry that starts at or before `pc`.
    pub fn search(&self, pc: usize) -> Option<Record> {
        let header = self.index as *const [u8; 4];
        // SAFETY: such an index has a count at offset 8, and then as many pairs of offsets.
        let table = unsafe {
            if header.as_ref() != Some(&USUAL_INDEX) {
                return None;
            }
            slice::from_raw_parts(
                header.add(3).cast::<[i32; 2]>(),
                *header.add(2).cast::<u32>() as usize,
            )
        };
        let address = |offset: i32| self.index.wrapping_add_signed(offset as isize);
        let after = table.partition_point(|&[start, _]| address(start) <= pc);
        Some(Record(address(table.get(after.checked_sub(1)?)?[1])))
    }
}

/// The start of `dl_phdr_info`.
#[repr(C)]
struct Loaded {
    bias: usize,
    _name: usize,
    segments: *const ProgramHeader,
    count: u16,
}

type Search = (usize, Option<LoadedFile>);
type Visitor = extern "C" fn(&Loaded, usize, &mut Search) -> c_int;

extern "C" fn visit(loaded: &Loaded, _: usize, (pc, found): &mut Search) -> c_int {
    // SAFETY: the loader describes a file that it holds loaded during this call.
    let segments = unsafe { slice::from_raw_parts(loaded.segments, usize::from(loaded.count)) };
    *found = Some(LoadedFile::of(segments, loaded.bias)).filter(|image| image.extent.contains(pc));
    c_int::from(found.is_some())
}

/// The address of a frame description entry of loaded code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Record(pub usize);

/// An entry with all that it refers to.
pub struct Described {
    /// The address of its code.
    pub start: usize,
    pub entry: FrameEntry<'static>,
    pub common: Common<'static>,
}

impl Record {
    /// Asks the unwinder, if one is linked. It also knows generated code, and `gcc -static`'s
    /// programs, which have no index.
    pub fn registered(pc: usize) -> Option<Self> {
        let find = weak!(_Unwind_Find_FDE: extern "C" fn(usize, *mut [usize; 3]) -> usize)?;
        Some(Self(find(pc, &mut [0; 3]))).filter(|record| record.0 != 0)
    }

    /// The bytes after its length.
    fn body(self) -> &'static [u8] {
        // SAFETY: an entry starts with its length, and stays loaded while its code has a frame.
        unsafe {
            slice::from_raw_parts(
                (self.0 + 4) as *const u8,
                (self.0 as *const u32).read_unaligned() as usize,
            )
        }
    }

    /// The common information entry that it refers to.
    pub fn common(self) -> Option<Self> {
        Some(Self(
            self.0 + 4 - u32::from_le_bytes(*self.body().first_chunk()?) as usize,
        ))
    }

    /// Reads the entry, if it covers `pc`.
    pub fn describe(self, pc: usize) -> Option<Described> {
        let common = Common::parse(self.common()?.body())?;
        let entry = FrameEntry::parse(self.body(), &common)?;
        let base = if common.pointer_encoding & PC_RELATIVE == 0 {
            0
        } else {
            self.0 + 8
        };
        let start = base.wrapping_add(entry.start as usize);
        (pc.wrapping_sub(start) < entry.length as usize).then_some(Described {
            start,
            entry,
            common,
        })
    }
}
