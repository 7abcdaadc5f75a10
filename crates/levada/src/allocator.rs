//! Small blocks come from mimalloc, which is quick, and large ones from the system, which is
//! frugal: mimalloc sets half a megabyte aside for each large size in each thread.

use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout, System};

const MOST_SMALL_BYTES: usize = 8 << 10;

pub struct BySize;

fn is_small(size: usize) -> bool {
    size <= MOST_SMALL_BYTES
}

macro_rules! by_size {
    ($size:expr, $method:ident($($argument:expr),*)) => {
        if is_small($size) { MiMalloc.$method($($argument),*) } else { System.$method($($argument),*) }
    };
}

// SAFETY: a block's size decides whose it is, and callers give that size back with it.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { by_size!(layout.size(), alloc(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { by_size!(layout.size(), alloc_zeroed(layout)) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { by_size!(layout.size(), dealloc(block, layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises a live block of this layout, and a size that suits it.
        unsafe {
            if is_small(size) == is_small(layout.size()) {
                return by_size!(size, realloc(block, layout, size));
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
