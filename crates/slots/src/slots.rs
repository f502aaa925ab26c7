use std::ops::{Index, IndexMut};

use holdpoint_codec::{Span, WorkerRange};

use crate::shard::{Entry, Extent, Extra, Shard};

/// Past this depth shards only grow, which bounds the directory when hashes collide on purpose.
const MAX_DEPTH: u32 = 20;

/// A shard and a slot in it. It holds until an entry is added or removed.
pub type Place = (usize, usize);

/// The entries of one state on one worker. Indexing gives a shard.
#[derive(Debug)]
pub struct Slots<K, C> {
    shards: Vec<Shard<K, C>>,
    /// The shard for each value of an offset's highest `depth` bits.
    directory: Vec<u32>,
    depth: u32,
    range: WorkerRange,
    len: u64,
    /// Whether entries have an [`Extra`].
    has_extras: bool,
    /// A shard that fills up with more entries than this is split.
    shard_entries: usize,
}

impl<K: Eq, C> Slots<K, C> {
    /// Empty slots, whose shards have caught up with `generation`.
    pub fn new(range: WorkerRange, generation: u64, has_extras: bool) -> Self {
        let shard_entries = ((256 << 10) / size_of::<Option<Entry<K, C>>>()).max(256);
        let (shards, directory) = Default::default();
        let mut slots =
            Self { shards, directory, depth: 0, range, len: 0, has_extras, shard_entries };
        slots.lay_out(0, generation);
        slots
    }

    /// Splits shards at so many entries, if that is fewer than it would.
    #[must_use]
    pub fn with_shard_entries(self, most: usize) -> Self {
        Self { shard_entries: self.shard_entries.min(most), ..self }
    }

    /// How many entries a shard has before it is split.
    pub fn shard_entries(&self) -> usize {
        self.shard_entries
    }

    /// Drops all entries, and makes as many shards as `keys` will need. Each is small until it is
    /// [given room](Self::make_room), so this is quick for any number.
    pub fn lay_out(&mut self, keys: usize, generation: u64) {
        let shards = keys.div_ceil(self.shard_entries).next_power_of_two();
        self.depth = shards.ilog2().min(MAX_DEPTH).min(self.span().len().ilog2());
        (self.directory, self.len) = ((0..1 << self.depth).collect(), 0);
        let shard = |&index: &u32| {
            self.empty_shard(u64::from(index) << (32 - self.depth), self.depth, 0, generation)
        };
        self.shards = self.directory.iter().map(shard).collect();
    }

    /// The worker's range.
    pub fn span(&self) -> Span {
        self.range.span()
    }

    /// How many entries there are.
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// How many shards there are.
    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    /// The shard for a hash that this worker owns.
    #[inline(always)]
    pub fn shard_of(&self, hash: u64) -> usize {
        self.directory[(self.range.offset(hash) >> (32 - self.depth)) as usize] as usize
    }

    /// The shard whose span has this position.
    #[inline]
    pub fn shard_at(&self, position: u64) -> usize {
        self.shard_of(position << 32)
    }

    /// Where the key is.
    #[inline(always)]
    pub fn find(&self, hash: u64, key: &K) -> Option<Place> {
        let shard = self.shard_of(hash);
        self.shards[shard].find(hash, key).map(|slot| (shard, slot))
    }

    /// Starts to bring the key with this hash into the processor's cache.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        self.shards[self.shard_of(hash)].prefetch(hash, false);
    }

    /// Like [`prefetch`](Self::prefetch), for a key that may be pending for a snapshot.
    #[inline(always)]
    pub fn prefetch_pending(&self, hash: u64) {
        self.shards[self.shard_of(hash)].prefetch(hash, true);
    }

    /// The entry at a place that is in use.
    #[inline]
    pub fn entry(&self, (shard, slot): Place) -> &Entry<K, C> {
        self.shards[shard].entry(slot)
    }

    /// Adds an entry to its shard, which has room for it and does not have its key.
    #[inline]
    pub fn insert(&mut self, shard: usize, entry: Entry<K, C>, extra: Extra) -> Place {
        self.len += 1;
        (shard, self.shards[shard].place(entry, extra))
    }

    /// Where the key is, after adding it if need be. It is for slots that no snapshot waits on.
    #[inline(always)]
    pub fn find_or_insert(&mut self, hash: u64, key: K, make: impl FnOnce() -> C) -> Place {
        if let Some(place) = self.find(hash, &key) {
            return place;
        }
        let mut shard = self.shard_of(hash);
        if self.shards[shard].is_full() {
            if self.is_due_to_split(shard) {
                self.split(shard)
            } else {
                self.resize(shard)
            }
            shard = self.shard_of(hash);
        }
        self.insert(shard, Entry::new(hash, 0, key, make()), Extra::NONE)
    }

    /// All its entries.
    pub fn into_entries(self) -> impl Iterator<Item = Entry<K, C>> {
        self.shards.into_iter().flat_map(|shard| shard.slots).flatten()
    }

    /// Takes out an entry that is not pending.
    pub fn take(&mut self, (shard, slot): Place) -> Entry<K, C> {
        self.len -= 1;
        let entry = self.shards[shard].take(slot);
        if self.shards[shard].is_sparse() {
            self.resize(shard);
        }
        entry
    }

    /// Drops the entries of a shard, none of them pending, that are not to be kept.
    pub fn retain(&mut self, index: usize, mut keep: impl FnMut(&mut Entry<K, C>) -> bool) {
        let shard = &mut self.shards[index];
        let dropped =
            shard.slots.iter_mut().filter_map(|slot| slot.take_if(|it| !keep(it))).count();
        shard.len -= dropped;
        self.len -= dropped as u64;
        if dropped > 0 {
            self.resize(index);
        }
    }

    /// Rebuilds a shard at the size that suits its entries.
    #[cold]
    pub fn resize(&mut self, shard: usize) {
        self.make_room(shard, 0);
    }

    /// Rebuilds a shard at the size that suits its entries, or so many if that is more.
    pub fn make_room(&mut self, shard: usize, entries: usize) {
        let old = &self.shards[shard];
        let entries = entries.max(old.len);
        let mut new = [self.empty_shard(old.first_offset, old.depth, entries, old.generation)];
        self.shards[shard].move_into(&mut new);
        [self.shards[shard]] = new;
    }

    /// Whether a shard has enough entries and positions to be split.
    pub fn can_split(&self, shard: usize) -> bool {
        let shard = &self.shards[shard];
        shard.len >= 8 && shard.depth < MAX_DEPTH && shard.span.len() > 2
    }

    /// Whether a full shard should be split rather than resized.
    pub fn is_due_to_split(&self, shard: usize) -> bool {
        self.shards[shard].len > self.shard_entries && self.can_split(shard)
    }

    /// Halves the span of a shard. The upper half becomes the last shard.
    pub fn split(&mut self, shard: usize) {
        let old = &self.shards[shard];
        let (first_offset, depth) = (old.first_offset, old.depth);
        let half = 1 << (31 - depth);
        let middle = first_offset + half;
        let is_low = |entry: &&Entry<K, C>| self.range.offset(entry.hash()) < middle;
        let low = old.slots.iter().flatten().filter(is_low).count();
        let mut halves = [(first_offset, low), (middle, old.len - low)]
            .map(|(first, entries)| self.empty_shard(first, depth + 1, entries, old.generation));
        self.shards[shard].move_into(&mut halves);

        if depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&shard| [shard; 2]).collect();
            self.depth += 1;
        }
        let index = |offset: u64| (offset >> (32 - self.depth)) as usize;
        self.directory[index(middle)..index(middle + half)].fill(self.shards.len() as u32);
        let [low, high] = halves;
        self.shards[shard] = low;
        self.shards.push(high);
    }

    fn empty_shard(
        &self,
        first_offset: u64,
        depth: u32,
        entries: usize,
        generation: u64,
    ) -> Shard<K, C> {
        let span = self.range.between(first_offset, first_offset + (1 << (32 - depth)));
        Shard::new(Extent { span, first_offset, depth }, entries, generation, self.has_extras)
    }
}

impl<K, C> Index<usize> for Slots<K, C> {
    type Output = Shard<K, C>;

    #[inline(always)]
    fn index(&self, shard: usize) -> &Shard<K, C> {
        &self.shards[shard]
    }
}

impl<K, C> IndexMut<usize> for Slots<K, C> {
    #[inline(always)]
    fn index_mut(&mut self, shard: usize) -> &mut Shard<K, C> {
        &mut self.shards[shard]
    }
}
