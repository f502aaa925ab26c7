use std::hint::select_unpredictable;
use std::mem::{needs_drop, replace};
use std::num::NonZeroU64;

use holdpoint_codec::{Span, mix};

use crate::bits::Bits;
use crate::elsewhere::Elsewhere;
use crate::log::Log;

/// The low byte of an entry's hash gives way to these.
pub mod flag {
    /// All flags.
    pub const MASK: u64 = 0xFF;
    /// A checkpoint may hold the key, so its removal must be recorded.
    pub const CAPTURED: u64 = 2;
    /// It was used since eviction last considered it.
    pub const USED: u64 = 4;
}

/// A key and what a state holds for it.
#[derive(Debug)]
pub struct Entry<K, C> {
    word: NonZeroU64,
    /// The key.
    pub key: K,
    /// Its value, list or map.
    pub cell: C,
}

impl<K, C> Entry<K, C> {
    /// Whether an entry can be larger than its slot.
    pub const OWNS_HEAP: bool = needs_drop::<K>() || needs_drop::<C>();

    /// An entry with these [flags](flag).
    #[inline]
    pub fn new(hash: u64, flags: u64, key: K, cell: C) -> Self {
        Self { word: NonZeroU64::MIN | (hash & !flag::MASK | flags), key, cell }
    }

    /// The hash, without its low byte.
    #[inline]
    pub fn hash(&self) -> u64 {
        self.word.get() & !flag::MASK
    }

    /// Whether it has this flag.
    #[inline]
    pub fn has(&self, flag: u64) -> bool {
        self.word.get() & flag != 0
    }

    /// Sets flags.
    #[inline]
    pub fn raise(&mut self, flags: u64) {
        self.word |= flags;
    }

    /// Clears flags.
    pub fn lower(&mut self, flags: u64) {
        self.word = NonZeroU64::MIN | (self.word.get() & !flags);
    }
}

/// What only some tables keep for an entry. It lies beside the slots, so the others do not pay.
#[derive(Clone, Copy, Debug)]
pub struct Extra {
    /// When it expires, or `i64::MAX`.
    pub expires_ms: i64,
    /// About how much heap memory it owns.
    pub heap_bytes: usize,
}

impl Extra {
    /// It never expires, and owns nothing.
    pub const NONE: Self = Self { expires_ms: i64::MAX, heap_bytes: 0 };
}

/// What one snapshot still needs of a shard.
#[derive(Debug)]
pub struct Pending {
    /// The generation that the snapshot ends.
    pub generation: u64,
    /// The entries that have yet to be encoded. Each is still as it was at the barrier.
    pub slots: Bits,
    /// The records so far.
    pub records: Log,
}

/// A hash table with linear probing, small enough to be rebuilt in one go.
///
/// Entries lie in the slots themselves, so a lookup is one cache miss, at an address that the hash
/// alone gives. They are kept in the order of those *home* slots (Robin Hood hashing), so that hardly
/// any lies beyond what was prefetched.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct Shard<K, C> {
    // The first four fields are all that most writes read, and share a cache line.
    /// The entries, with gaps.
    pub slots: Box<[Option<Entry<K, C>>]>,
    /// The entries written in `generation`.
    pub changed: Bits,
    /// Differs between sizes, or entries read in slot order would pile up in a smaller shard.
    multiplier: u64,
    /// The generation in which a write has nothing to do but mark its slot, or else 0.
    pub fast_generation: u64,
    /// The generation that the shard has caught up with.
    pub generation: u64,
    /// How many entries it has.
    pub len: usize,
    /// The positions of its keys.
    pub span: Span,
    /// Its offsets are those that agree with `first_offset` in their highest `depth` bits.
    pub(crate) first_offset: u64,
    pub(crate) depth: u32,
    /// One for each slot, or none at all.
    pub extras: Box<[Extra]>,
    /// The sum of the extras' heap memory.
    pub heap_bytes: usize,
    /// What its table has last counted of its [memory](Self::memory_bytes).
    pub counted_bytes: usize,
    /// The records of entries that were removed in `generation`.
    pub log: Log,
    /// Oldest first.
    pub pending: Vec<Pending>,
    /// What it knows of its keys that are not here.
    pub elsewhere: Elsewhere<K>,
}

/// Where a shard lies among a table's.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) span: Span,
    pub(crate) first_offset: u64,
    pub(crate) depth: u32,
}

const MIN_SLOTS: usize = 8;
/// How much is prefetched from a home slot on. Nearly all small entries lie within it.
const NEAR_BYTES: usize = 128;

impl<K: Eq, C> Shard<K, C> {
    /// An empty shard with room for `entries` and some more.
    pub(crate) fn new(extent: Extent, entries: usize, generation: u64, extras: bool) -> Self {
        let Extent { span, first_offset, depth } = extent;
        let salt = mix(first_offset ^ (entries as u64) << 32 ^ u64::from(depth) << 59);
        // Shards fill at the same rate. Unequal room keeps them from all growing in one batch.
        let load_percent = 50 + salt as usize % 16;
        let slots = MIN_SLOTS + entries * 100 / load_percent;
        Self {
            slots: (0..slots).map(|_| None).collect(),
            changed: Bits::new(slots),
            multiplier: mix(salt) | 1,
            fast_generation: 0,
            generation,
            len: 0,
            span,
            first_offset,
            depth,
            extras: vec![Extra::NONE; if extras { slots } else { 0 }].into(),
            heap_bytes: 0,
            counted_bytes: 0,
            log: Log::default(),
            pending: Vec::new(),
            elsewhere: Elsewhere::default(),
        }
    }

    /// Whether it must grow before the next entry.
    pub fn is_full(&self) -> bool {
        self.len * 4 >= self.slots.len() * 3
    }

    /// About how much memory would be freed if it had no entries and no records.
    pub fn memory_bytes(&self) -> usize {
        let slots = if self.len == 0 { 0 } else { size_of_val(&*self.slots) };
        let extras = if self.len == 0 { 0 } else { size_of_val(&*self.extras) };
        let logs = self.pending.iter().map(|pending| &pending.records).chain([&self.log]);
        let logs: usize = logs.map(Log::memory_bytes).sum();
        // These come and go all the time, and the gaps between them cost about a quarter more.
        let scattered = self.heap_bytes + logs;
        slots + extras + scattered + scattered / 4 + self.elsewhere.memory_bytes()
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.slots.len() > 4 * (self.len + MIN_SLOTS)
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        let spread = (hash >> 8).wrapping_mul(self.multiplier) >> 32;
        ((spread * self.slots.len() as u64) >> 32) as usize
    }

    #[inline]
    fn after(&self, slot: usize) -> usize {
        if slot + 1 == self.slots.len() { 0 } else { slot + 1 }
    }

    /// How far the entry in a slot lies from its home.
    #[inline]
    fn distance(&self, slot: usize) -> usize {
        let home = self.home(self.entry(slot).hash());
        if home <= slot { slot - home } else { slot + self.slots.len() - home }
    }

    /// During a capture, a write also looks at its slot's pending bit.
    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: u64, is_capturing: bool) {
        let slot = self.home(hash);
        prefetch(self.changed.address(slot));
        if is_capturing {
            prefetch(self.pending.first().map_or(&self.changed, |it| &it.slots).address(slot));
        }
        let home = self.slots.as_ptr().wrapping_add(slot);
        for offset in (0..=NEAR_BYTES).step_by(64) {
            prefetch(home.wrapping_byte_add(offset));
        }
    }

    /// Starts to bring a slot into the processor's cache.
    #[inline]
    pub fn prefetch_slot(&self, slot: usize) {
        prefetch(self.slots.as_ptr().wrapping_add(slot));
    }

    /// The first slot near its home that has this hash, or else its home. How far an entry lies
    /// from home cannot be predicted, so this takes no branch on it.
    #[inline(always)]
    fn probe_start(&self, hash: u64) -> usize {
        let (home, count) = (self.home(hash), NEAR_BYTES / size_of::<Option<Entry<K, C>>>());
        let Some(near) = self.slots.get(home..home + count.min(4)) else { return home };
        let mut found = 0;
        for (step, slot) in near.iter().enumerate().rev() {
            let word = slot.as_ref().map_or(0, |entry| entry.word.get());
            found = select_unpredictable(word ^ hash <= flag::MASK, step, found);
        }
        home + found
    }

    #[inline(always)]
    pub(crate) fn find(&self, hash: u64, key: &K) -> Option<usize> {
        let mut slot = self.probe_start(hash);
        loop {
            let entry = self.slots[slot].as_ref()?;
            if entry.word.get() ^ hash <= flag::MASK && entry.key == *key {
                return Some(slot);
            }
            slot = self.after(slot);
        }
    }

    /// The entry in a slot that is in use.
    #[inline]
    pub fn entry(&self, slot: usize) -> &Entry<K, C> {
        self.slots[slot].as_ref().expect("the slot was found to be in use")
    }

    /// The entry in a slot that is in use.
    #[inline]
    pub fn entry_mut(&mut self, slot: usize) -> &mut Entry<K, C> {
        self.slots[slot].as_mut().expect("the slot was found to be in use")
    }

    /// The slot's extra, or [`Extra::NONE`] if the table keeps none.
    #[inline]
    pub fn extra(&self, slot: usize) -> Extra {
        self.extras.get(slot).copied().unwrap_or(Extra::NONE)
    }

    /// Adds an entry whose key is not here, as neither changed nor pending. Those with a later home
    /// move up to make room for it.
    #[inline]
    pub(crate) fn place(&mut self, entry: Entry<K, C>, extra: Extra) -> usize {
        let (mut gap, mut distance) = (self.home(entry.hash()), 0);
        while self.slots[gap].is_some() {
            (gap, distance) = (self.after(gap), distance + 1);
        }
        while distance > 1
            && let slot = gap.checked_sub(1).unwrap_or(self.slots.len() - 1)
            && self.distance(slot) < distance - 1
        {
            self.shift(slot, gap);
            (gap, distance) = (slot, distance - 1);
        }
        self.slots[gap] = Some(entry);
        self.len += 1;
        if let Some(place) = self.extras.get_mut(gap) {
            *place = extra;
            self.heap_bytes += extra.heap_bytes;
        }
        self.change_marks(|bits| bits.put(gap, false));
        gap
    }

    /// Takes out an entry that is not pending. Later entries move back towards their homes.
    pub(crate) fn take(&mut self, mut gap: usize) -> Entry<K, C> {
        let taken = self.slots[gap].take().expect("the slot was found to be in use");
        self.len -= 1;
        self.heap_bytes -= self.extra(gap).heap_bytes;
        while let slot = self.after(gap)
            && self.slots[slot].is_some()
            && self.distance(slot) > 0
        {
            self.shift(slot, gap);
            gap = slot;
        }
        self.change_marks(|bits| bits.put(gap, false));
        if let Some(extra) = self.extras.get_mut(gap) {
            *extra = Extra::NONE;
        }
        taken
    }

    /// Moves an entry to an empty slot, with its extra and its marks.
    #[inline]
    fn shift(&mut self, slot: usize, gap: usize) {
        self.slots.swap(gap, slot);
        if !self.extras.is_empty() {
            self.extras.swap(gap, slot);
        }
        self.change_marks(|bits| bits.put(gap, bits.get(slot)));
    }

    #[inline(always)]
    fn change_marks(&mut self, change: impl Fn(&mut Bits)) {
        change(&mut self.changed);
        self.pending.iter_mut().for_each(|pending| change(&mut pending.slots));
    }

    /// Moves every entry, mark and record to the one of the empty `successors` that spans it.
    pub(crate) fn move_into(&mut self, successors: &mut [Self]) {
        for successor in successors.iter_mut().rev() {
            let (start, count) = (successor.span.start, successor.slots.len());
            let from = (start > self.span.start).then_some(start);
            successor.log = self.log.split_off(from);
            successor.elsewhere = self.elsewhere.split_off(from);
            successor.pending.extend(self.pending.iter_mut().map(|pending| Pending {
                generation: pending.generation,
                slots: Bits::new(count),
                records: pending.records.split_off(from),
            }));
        }
        successors[0].counted_bytes = self.counted_bytes;
        successors.iter_mut().for_each(|successor| successor.take_entries(self));
        let moved: usize = successors.iter().map(|successor| successor.len).sum();
        assert_eq!(moved, self.len, "the successors span all of its entries");
    }

    /// Fills an empty shard with the entries of `old` that it spans. Counting the entries of each home
    /// first gives every one its final slot, so none has to be moved again.
    fn take_entries(&mut self, old: &mut Self) {
        let (mut moves, mut count) = (vec![(0, 0); old.len + 1], 0);
        for (from, entry) in old.slots.iter().enumerate() {
            // Whether a slot is in use cannot be predicted, so this takes no branch on it.
            let hash = entry.as_ref().map_or(0, Entry::hash);
            moves[count] = (from, self.home(hash));
            count += usize::from(entry.is_some() & self.span.contains(hash));
        }
        let (moves, mut next) = (&moves[..count], vec![0; self.slots.len()]);
        moves.iter().for_each(|&(_, home)| next[home] += 1);
        let after = |free: usize, (home, count): (usize, usize)| free.max(home) + count;
        let wrapped = next.iter().copied().enumerate().fold(0, after).saturating_sub(next.len());
        next.iter_mut().enumerate().fold(wrapped, |free, (home, count)| {
            after(free, (home, replace(count, free.max(home))))
        });
        for &(from, home) in moves {
            let to = next[home].checked_sub(next.len()).unwrap_or(next[home]);
            next[home] += 1;
            self.slots[to] = old.slots[from].take();
            if let Some(extra) = self.extras.get_mut(to) {
                *extra = old.extras[from];
                self.heap_bytes += extra.heap_bytes;
            }
            self.changed.put(to, old.changed.get(from));
            for (new, old) in self.pending.iter_mut().zip(&old.pending) {
                new.slots.put(to, old.slots.get(from));
            }
        }
        self.len = count;
    }
}

#[inline]
#[allow(unsafe_code, reason = "overlapping cache misses is most of the speed of a large table")]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that faults on no address, and every x86-64 has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that faults on no address and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
