//! The command's memory allocator.

use mimalloc::{MiMalloc, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Gives freed memory back to the system at once, unless `MIMALLOC_PURGE_DELAY` says otherwise.
///
/// State on disk goes through many buffers, and mimalloc keeps a second's worth of them. With a cache
/// of 32 MiB that makes a peak of 230 MiB, against 125 with this, at the same speed.
#[expect(unsafe_code, reason = "mimalloc has no safe way to set an option")]
pub(crate) fn free_at_once() {
    // SAFETY: The option is one that mimalloc defines, and any value is valid. Options are not
    // synchronized, and the command calls this before it starts a thread.
    unsafe { sys::mi_option_set_default(sys::mi_option_purge_delay, 0) }
}
