//! Keeps the unused part of a connection's buffers out of memory.
//!
//! HTTP/2 gives each connection 24 KiB of buffers, of a size that can't be set, and a quiet one uses little of them. That
//! would cost nothing on new pages, but an allocator hands out pages that something else has touched.
//! Only the allocator sees where those buffers lie, so it makes the `madvise` call.

use std::{
    alloc::{GlobalAlloc, Layout},
    cell::Cell,
};

/// A smaller block may hold no whole page.
const SMALLEST: usize = 8 << 10;

thread_local!(static IS_SPARING: Cell<bool> = const { Cell::new(false) });

/// The allocator `A`, except within [`sparingly`].
pub struct Sparing<A>(pub A);

/// The large blocks that `allocate` gets take up memory only as they are written, if the global allocator is [`Sparing`].
pub fn sparingly<T>(allocate: impl FnOnce() -> T) -> T {
    IS_SPARING.set(true);
    let allocated = allocate();
    IS_SPARING.set(false);
    allocated
}

// SAFETY: every block is `A`'s, and goes back to it.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Sparing<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on. The block is new, so nobody relies on what it holds.
        unsafe {
            let block = self.0.alloc(layout);
            if layout.size() >= SMALLEST && IS_SPARING.get() && !block.is_null() {
                release_whole_pages(block, layout.size());
            }
            block
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.0.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.0.dealloc(block, layout) }
    }
}

/// # Safety
///
/// The block must be the caller's, who gives up what it holds.
#[cold]
unsafe fn release_whole_pages(block: *mut u8, size: usize) {
    // SAFETY: it only reads a setting.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let (start, end) = (block.addr().next_multiple_of(page), (block.addr() + size) / page * page);
    if start < end {
        // SAFETY: these pages lie within the block. If the call fails, they merely stay.
        unsafe { libc::madvise(block.with_addr(start).cast(), end - start, libc::MADV_DONTNEED) };
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// Gives out one address, whatever it is asked.
    struct Fixed(*mut u8);

    // SAFETY: the test asks it only for blocks that fit, one at a time.
    unsafe impl GlobalAlloc for Fixed {
        unsafe fn alloc(&self, _: Layout) -> *mut u8 {
            self.0
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }

    #[test]
    fn only_pages_within_a_sparing_block_are_released() {
        const SIZE: usize = 256 << 10;
        let mut heap = vec![1; 2 * SIZE];
        // The bytes that read as zero once a block that begins at 100 has been allocated.
        let mut released = |is_sparing: bool| {
            let allocator = Sparing(Fixed(heap[100..].as_mut_ptr()));
            // SAFETY: the size is not zero.
            let allocate = || unsafe { allocator.alloc(Layout::new::<[u8; SIZE]>()) };
            let _ = if is_sparing { sparingly(allocate) } else { allocate() };
            let zeros = heap.iter().position(|byte| *byte == 0).zip(heap.iter().rposition(|byte| *byte == 0));
            heap.fill(1);
            zeros
        };
        let (first, last) = released(true).unwrap();
        assert!(first >= 100 && last < 100 + SIZE && last - first >= SIZE / 2, "{first}..={last}");
        assert_eq!(released(false), None);
    }
}
