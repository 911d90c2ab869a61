//! A table from addresses to values that only grows. Nothing in it changes or takes a lock, so
//! threads and signal handlers may use it at any time.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::system::{self, PAGE};

const BUCKET_BITS: u32 = 9;

pub struct AddressTable<T>([AtomicPtr<Node<T>>; 1 << BUCKET_BITS]);

#[repr(C)]
struct Node<T> {
    value: T,
    key: usize,
    next: *const Self,
}

impl<T> AddressTable<T> {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; _])
    }

    #[inline(always)]
    fn bucket(&self, key: usize) -> &AtomicPtr<Node<T>> {
        &self.0[((key as u32).wrapping_mul(0x9e37_79b1) >> (32 - BUCKET_BITS)) as usize]
    }

    /// The newest value under `key` that `holds`.
    #[inline(always)]
    pub fn find(&self, key: usize, mut holds: impl FnMut(&T) -> bool) -> Option<&T> {
        let mut next = self.bucket(key).load(Acquire).cast_const();
        // SAFETY: a bucket holds only complete nodes, which are never freed.
        while let Some(node) = unsafe { next.as_ref() } {
            if node.key == key && holds(&node.value) {
                return Some(&node.value);
            }
            next = node.next;
        }
        None
    }

    /// Fails if there is no memory left.
    pub fn insert(&self, key: usize, value: T) -> Option<&T> {
        let node = allocate::<Node<T>>(1)?.as_ptr();
        // SAFETY: the memory is new, and no other thread sees it before the exchange.
        unsafe {
            node.write(Node {
                value,
                key,
                next: ptr::null(),
            });
            _ = self.bucket(key).try_update(Release, Relaxed, |first| {
                (*node).next = first;
                Some(node)
            });
            Some(&(*node).value)
        }
    }
}

/// Zeroed room for `count` values, which is never freed.
pub fn allocate<T>(count: usize) -> Option<NonNull<T>> {
    Some(allocate_bytes((count * size_of::<T>()).next_multiple_of(8))?.cast())
}

#[inline(never)]
fn allocate_bytes(size: usize) -> Option<NonNull<u8>> {
    /// The first free byte of the last page that was mapped. A multiple of the page size means that
    /// none is free.
    static FREE: AtomicUsize = AtomicUsize::new(0);
    let fits = |free: usize| !free.is_multiple_of(PAGE) && free % PAGE + size <= PAGE;
    if size == 0 {
        return Some(NonNull::<u64>::dangling().cast());
    }
    if let Ok(free) = FREE.try_update(Relaxed, Relaxed, |free| fits(free).then_some(free + size)) {
        return NonNull::new(free as *mut u8);
    }
    let pages = system::map_zeros(size)?;
    FREE.store(pages.addr().get() + size, Relaxed);
    Some(pages)
}
