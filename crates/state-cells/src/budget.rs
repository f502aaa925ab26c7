//! The memory of the disk back end's cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use holdpoint_state_files::IndexBudget;

/// What all tables of one step on one worker share. Indexes take up to half of it as they need, since
/// a byte of a filter saves more reads than a byte of an entry.
#[derive(Debug)]
pub struct Budget {
    cache_bytes: usize,
    /// Only the worker counts this.
    table_bytes: AtomicUsize,
    pub indexes: Arc<IndexBudget>,
}

impl Budget {
    pub fn new(cache_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            cache_bytes,
            table_bytes: AtomicUsize::new(0),
            indexes: IndexBudget::new(cache_bytes / 2),
        })
    }

    pub fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    /// What one queue of timers may use.
    pub fn timer_bytes(&self) -> usize {
        (self.cache_bytes / 32).min(2 << 20)
    }

    #[inline]
    pub fn is_exceeded(&self) -> bool {
        let index_bytes = self.indexes.used_bytes().min(self.cache_bytes / 4 * 3);
        self.table_bytes.load(Relaxed) + index_bytes > self.cache_bytes - self.cache_bytes / 16
    }

    #[inline]
    pub fn account(&self, before_bytes: usize, after_bytes: usize) {
        self.table_bytes
            .store(self.table_bytes.load(Relaxed) + after_bytes - before_bytes, Relaxed);
    }
}
