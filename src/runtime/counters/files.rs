//! Files and short texts, through system calls alone.

use core::ffi::CStr;

use crate::system::call;

const WRITE: usize = 1;
const OPEN: usize = 2;
const CLOSE: usize = 3;
const LSEEK: usize = 8;
const PREAD: usize = 17;
const FCNTL: usize = 72;
const FLOCK: usize = 73;
const FTRUNCATE: usize = 77;
const MEMFD_CREATE: usize = 319;

const CLOSE_ON_EXEC: usize = 0o2_000_000;
const INTERRUPTED: isize = -4;

/// A descriptor, which is closed when this is dropped.
pub struct Descriptor(pub usize);

impl Descriptor {
    fn opened(result: isize) -> Option<Self> {
        usize::try_from(result).ok().map(Self)
    }

    pub fn for_reading(path: &CStr) -> Option<Self> {
        // SAFETY: the path ends with a zero.
        Self::opened(unsafe { call(OPEN, [path.as_ptr().expose_provenance(), CLOSE_ON_EXEC]) })
    }

    /// Opens a file for reading and appending, and creates it if need be.
    pub fn for_appending(path: &CStr) -> Option<Self> {
        const FLAGS: usize = 0o2102 | CLOSE_ON_EXEC;
        // SAFETY: the path ends with a zero.
        Self::opened(unsafe { call(OPEN, [path.as_ptr().expose_provenance(), FLAGS, 0o666]) })
    }

    pub fn in_memory(name: &CStr) -> Option<Self> {
        // SAFETY: the name ends with a zero.
        Self::opened(unsafe { call(MEMFD_CREATE, [name.as_ptr().expose_provenance(), 1]) })
    }

    /// A copy that `exec` keeps, under the first free number from `least` on.
    pub fn duplicate(&self, least: usize) -> Option<Self> {
        // SAFETY: the call takes only numbers.
        Self::opened(unsafe { call(FCNTL, [self.0, 0, least]) })
    }

    /// Gives the number of bytes read.
    pub fn read_at<T>(&self, offset: usize, into: &mut [T]) -> usize {
        let (address, size) = (into.as_mut_ptr().expose_provenance(), size_of_val(into));
        // SAFETY: the buffer has that size, and holds only numbers.
        unsafe { call(PREAD, [self.0, address, size, offset]) }.max(0) as usize
    }

    /// Writes all bytes at once, and gives the offset at which they start.
    pub fn append<T>(&self, items: &[T]) -> Option<usize> {
        let size = size_of_val(items);
        // SAFETY: the buffer has that size.
        unsafe {
            let written = call(WRITE, [self.0, items.as_ptr().expose_provenance(), size]);
            let end = usize::try_from(call(LSEEK, [self.0, 0, 1])).ok()?;
            (written as usize == size).then(|| end.checked_sub(size))?
        }
    }

    /// Takes an exclusive lock, unless another lock is held. On a file system without locks, this
    /// succeeds.
    pub fn try_lock_alone(&self) -> bool {
        const WOULD_BLOCK: isize = -11;
        // SAFETY: the call takes only numbers.
        unsafe { call(FLOCK, [self.0, 2 | 4]) != WOULD_BLOCK }
    }

    /// The lock lasts as long as any mapping that is made from this descriptor.
    pub fn lock_shared(&self) {
        // SAFETY: the call takes only numbers.
        while unsafe { call(FLOCK, [self.0, 1]) } == INTERRUPTED {}
    }

    pub fn truncate(&self) {
        // SAFETY: the call takes only numbers.
        unsafe { call(FTRUNCATE, [self.0, 0]) };
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        unsafe { call(CLOSE, [self.0]) };
    }
}

pub fn report(message: &str) {
    // SAFETY: the text has that length.
    unsafe {
        call(
            WRITE,
            [2, message.as_ptr().expose_provenance(), message.len()],
        )
    };
}

/// A path or a part of one. A text that overflows is cut off, but stays longer than the kernel
/// accepts, so it never names a wrong file.
#[repr(C)]
pub struct Text {
    pub bytes: [u8; 4104],
}

impl Text {
    pub const EMPTY: Self = Self { bytes: [0; _] };

    #[inline(never)]
    pub fn get(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }

    pub fn clear(&mut self) {
        self.bytes[0] = 0;
    }

    #[inline(never)]
    pub fn push(&mut self, more: &[u8]) {
        let length = self.get().count_bytes();
        let room = self
            .bytes
            .split_last_mut()
            .map_or(&mut [][..], |(_, all)| all);
        for (slot, &byte) in room.iter_mut().skip(length).zip(more.iter().chain(&[0])) {
            *slot = byte;
        }
    }

    pub fn push_number(&mut self, number: usize) {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(&[b'0' + (number % 10) as u8]);
    }
}
