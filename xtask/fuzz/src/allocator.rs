//! Fails any one huge allocation, which aborts the process. Memory that is asked for and never
//! touched would not show in the limit on the whole process.

#![allow(unsafe_code, reason = "an allocator cannot do without")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

/// Twice what one of Flink's values may grow to, since a vector doubles.
const MOST_BYTES: usize = 256 << 20;

struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

// SAFETY: Every call goes to the system's allocator unchanged, or else fails with a null pointer.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller has promised what `System` asks for.
        if layout.size() > MOST_BYTES { ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: The memory came from `System`, with this layout.
        unsafe { System.dealloc(memory, layout) }
    }
}
