use std::mem::{needs_drop, take};

use hashbrown::HashTable;
use holdpoint_codec::mix;

/// What a key that owns heap memory is taken to own.
const KEY_HEAP_BYTES: usize = 64;

/// What a shard knows of the keys in its span that it has no entry for.
#[derive(Debug)]
pub struct Elsewhere<K> {
    /// Whether any of them may have state in files. If not, none has state.
    pub may_have_state: bool,
    /// A count that its table sets when the shard has written to files. An earlier read is stale.
    pub written_at: u64,
    /// Those that have no state, whatever the files say, each with its hash.
    absent: HashTable<(u64, K)>,
}

impl<K> Default for Elsewhere<K> {
    fn default() -> Self {
        Self { may_have_state: false, written_at: 0, absent: HashTable::new() }
    }
}

/// The table takes some bits from the top of a hash, where a shard's keys all agree.
fn spread(hash: u64) -> u64 {
    mix(hash >> 8)
}

impl<K: Eq> Elsewhere<K> {
    /// Whether only the files can say what a key without an entry has.
    #[inline]
    pub fn is_unknown(&self, hash: u64, key: &K) -> bool {
        self.may_have_state
            && (self.absent.is_empty()
                || self.absent.find(spread(hash), |it| it.1 == *key).is_none())
    }

    /// Takes note that a key has no state.
    pub fn note_absent(&mut self, hash: u64, key: K) {
        if self.is_unknown(hash, &key) {
            self.absent.insert_unique(spread(hash), (hash, key), |it| spread(it.0));
        }
    }

    /// Forgets which keys are absent.
    pub fn forget(&mut self) {
        self.absent = HashTable::new();
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let heap_bytes = if needs_drop::<K>() { KEY_HEAP_BYTES } else { 0 };
        self.absent.allocation_size() + self.absent.len() * heap_bytes
    }

    /// Takes out what is about the positions `from` on, or about all.
    pub(crate) fn split_off(&mut self, from: Option<u64>) -> Self {
        let mut absent = HashTable::new();
        match from {
            None => absent = take(&mut self.absent),
            Some(from) => self.absent.extract_if(|it| it.0 >> 32 >= from).for_each(|it| {
                absent.insert_unique(spread(it.0), it, |it| spread(it.0));
            }),
        }
        Self { absent, ..*self }
    }
}
