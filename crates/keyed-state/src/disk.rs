//! Ordered rows on a local disk, and the budget of the cache in front of them.

use std::fmt::{self, Display};
use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

pub(crate) use holdpoint_disk_rows::{Row, Rows};

use crate::error::{Result, StateError};

const WRITE_COUNTS: usize = 1 << 14;
/// A longer key is stood for by its 128-bit hash.
const LONGEST_KEY_BYTES: usize = 256;

/// A row's key: its table, the words that order it, and its identity. With no identity it is a
/// prefix, which is below all keys that have it.
pub(crate) fn row_key(table: u16, words: &[u64], identity: &[u8]) -> Vec<u8> {
    let mut key = Vec::with_capacity(3 + 8 * words.len() + identity.len().min(LONGEST_KEY_BYTES));
    key.extend_from_slice(&table.to_be_bytes());
    words.iter().for_each(|word| key.extend_from_slice(&word.to_be_bytes()));
    if identity.len() > LONGEST_KEY_BYTES {
        key.push(1);
        key.extend_from_slice(&xxhash_rust::xxh3::xxh3_128(identity).to_be_bytes());
    } else if !identity.is_empty() {
        key.push(0);
        key.extend_from_slice(identity);
    }
    key
}

/// The position of a row whose first word is a hash.
pub(crate) fn row_position(key: &[u8]) -> u64 {
    key[2..6].iter().fold(0, |position, &byte| position << 8 | u64::from(byte))
}

pub(crate) struct Disk {
    rows: Box<dyn Rows>,
    folder: PathBuf,
    /// What the entries of all tables may use, and what they do. Only the worker counts.
    entry_bytes: usize,
    used_bytes: AtomicUsize,
    /// Counts writes, by hash, so that a read off the worker can be found stale.
    write_counts: Box<[AtomicU32]>,
}

impl Disk {
    /// An empty one in `folder`.
    #[cfg(feature = "disk")]
    pub(crate) fn open(folder: PathBuf, cache_bytes: usize) -> Result<Self> {
        match holdpoint_disk_rows::Tree::open(&folder, cache_bytes / 8) {
            // The rest is for the queues of timers, and for records that wait in their shards.
            Ok(tree) => Ok(Self::new(Box::new(tree), folder, cache_bytes / 4 * 3)),
            Err(error) => Err(StateError::Disk { folder, cause: error.to_string() }),
        }
    }

    #[cfg(any(test, feature = "disk"))]
    pub(crate) fn new(rows: Box<dyn Rows>, folder: PathBuf, entry_bytes: usize) -> Self {
        let write_counts = (0..WRITE_COUNTS).map(|_| AtomicU32::new(0)).collect();
        Self { rows, folder, entry_bytes, used_bytes: AtomicUsize::new(0), write_counts }
    }

    #[cold]
    pub(crate) fn error(&self, cause: impl Display) -> StateError {
        StateError::Disk { folder: self.folder.clone(), cause: cause.to_string() }
    }

    #[inline]
    pub(crate) fn is_over_budget(&self) -> bool {
        self.used_bytes.load(Relaxed) > self.entry_bytes
    }

    #[inline]
    pub(crate) fn account(&self, before_bytes: usize, after_bytes: usize) {
        self.used_bytes.store(self.used_bytes.load(Relaxed) + after_bytes - before_bytes, Relaxed);
    }

    /// What one queue of timers may use.
    pub(crate) fn timer_bytes(&self) -> usize {
        self.entry_bytes / 20
    }

    fn write_count(&self, hash: u64) -> &AtomicU32 {
        &self.write_counts[(hash >> 8) as usize % WRITE_COUNTS]
    }

    /// Changes whenever a row with this hash does.
    pub(crate) fn writes(&self, hash: u64) -> u32 {
        self.write_count(hash).load(Relaxed)
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.rows.get(key).map_err(|error| self.error(error))
    }

    pub(crate) fn put(&self, hash: u64, key: &[u8], value: &[u8]) -> Result<()> {
        self.write_count(hash).fetch_add(1, Relaxed);
        self.rows.put(key, value).map_err(|error| self.error(error))
    }

    pub(crate) fn delete(&self, hash: u64, key: &[u8]) -> Result<()> {
        self.write_count(hash).fetch_add(1, Relaxed);
        self.rows.delete(key).map_err(|error| self.error(error))
    }

    /// The first rows after the key `after`, up to the last with the prefix `last`.
    pub(crate) fn scan(&self, after: &[u8], last: &[u8], bytes: usize) -> Result<Vec<Row>> {
        let before = [last, &[u8::MAX]].concat();
        if *after >= *before {
            return Ok(Vec::new());
        }
        self.rows.scan(after, &before, bytes).map_err(|error| self.error(error))
    }

    pub(crate) fn scratch_file(&self) -> Result<File> {
        self.rows.scratch_file().map_err(|error| self.error(error))
    }
}

impl fmt::Debug for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Disk").field("folder", &self.folder).finish_non_exhaustive()
    }
}
