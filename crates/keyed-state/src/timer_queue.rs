//! Orders timers by time. The queue has a tree of its own in the store, so a restore need not read any
//! timer before it is due.
//!
//! ```text
//!   set, cancel --> fresh --barrier--> frozen --capture--> the store
//!                    |  ^                                      |
//!             pop <--+  +--------- the earliest few -----------+
//! ```
//! Timers fire only from the fresh ones, which are in no checkpoint yet. Before one fires, all earlier
//! ones are moved there from the store, where one *void* stands for their removal. So most timers,
//! which fire before the next barrier, are never written, and none that fires needs a record.

use std::collections::{BTreeMap, VecDeque, btree_map};
use std::iter::Peekable;
use std::mem::take;

use holdpoint_codec::{Decoder, Encoder, Shapes, key_hash, tag};
use holdpoint_core::Timestamp;
use holdpoint_state_files::{
    GroupBuilder, Rank, Ranks, Record, Role, SavedTree, StateKind, TreeSummary, timer_rank,
    timer_time,
};
use holdpoint_state_store::{Captured, Store};

use crate::error::{Result, StateName, from_files};
use crate::spec::Key;
use crate::table::TableContext;

/// How many timers one slice of capture encodes.
const SLICE_TIMERS: usize = if cfg!(test) { 3 } else { 4096 };
/// How many timers are first taken from the store after a barrier. Those that do not fire are saved
/// again, so it starts small and doubles.
const FIRST_TIMERS: usize = if cfg!(test) { 1 } else { 64 };

/// The clock that a timer goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeDomain {
    /// The time in the records, as watermarks advance it.
    Event,
    /// The time of day.
    Processing,
}

impl TimeDomain {
    /// In the order of their tables, which come before all others.
    pub(crate) const ALL: [Self; 2] = [Self::Event, Self::Processing];

    pub(crate) fn state_name(self) -> &'static str {
        match self {
            Self::Event => "event-timers",
            Self::Processing => "processing-timers",
        }
    }
}

/// A time and a hash.
type When = (Timestamp, u64);

/// Keys by when their timers are due. The last number tells apart keys with one hash.
type Timers<K> = BTreeMap<(When, u32), K>;

fn rank_of(((at, hash), _): &(When, u32)) -> Rank {
    timer_rank(*at, *hash)
}

fn keep<K>(timers: &mut Timers<K>, when: When, mut key: K) {
    let mut number = 0;
    while let Some(displaced) = timers.insert((when, number), key) {
        (key, number) = (displaced, number + 1);
    }
}

/// Returns whether it was there.
#[inline]
fn forget<K: Eq>(timers: &mut Timers<K>, when: When, key: &K) -> bool {
    let found = timers.range((when, 0)..=(when, u32::MAX)).find(|(_, other)| *other == key);
    found.map(|(place, _)| *place).is_some_and(|place| timers.remove(&place).is_some())
}

/// The changes of one generation that have yet to be encoded.
struct Frozen<K> {
    generation: u64,
    set: Peekable<btree_map::IntoIter<(When, u32), K>>,
    cancelled: Peekable<btree_map::IntoIter<(When, u32), K>>,
}

impl<K> Frozen<K> {
    /// The rank of the next timer, and whether it is cancelled.
    fn peek(&mut self) -> Option<(Rank, bool)> {
        let (set, cancelled) = (self.set.peek(), self.cancelled.peek());
        set.map(|it| (rank_of(&it.0), false))
            .into_iter()
            .chain(cancelled.map(|it| (rank_of(&it.0), true)))
            .min()
    }
}

/// Timers in the order in which they fire.
pub(crate) struct TimerQueue<K> {
    fresh: Timers<K>,
    /// Those that are frozen or in the store, and no longer count.
    cancelled: Timers<K>,
    /// Oldest first.
    frozen: VecDeque<Frozen<K>>,
    /// No timer that is frozen or in the store has a lower rank.
    stored_from: Rank,
    earliest: Option<Timestamp>,
    /// How many timers to take from the store next.
    batch: usize,
    /// With more changes than this, they go to the store without waiting for a barrier.
    most_fresh: usize,
    generation: u64,
    /// How many stored timers were cancelled in this generation.
    cancellations: u64,
    pops: usize,
    /// How many due timers may next have their state read together.
    most_due: usize,
    rewrites: bool,
    store: Store,
    tree: usize,
    name: StateName,
    shapes: Shapes,
}

impl<K: Key> TimerQueue<K> {
    pub(crate) fn new(context: &TableContext, domain: TimeDomain) -> Self {
        let timer_bytes = context.budget.as_ref().map_or(usize::MAX, |budget| budget.timer_bytes());
        Self {
            fresh: BTreeMap::new(),
            cancelled: BTreeMap::new(),
            frozen: VecDeque::new(),
            stored_from: Ranks::END,
            earliest: None,
            batch: FIRST_TIMERS,
            most_fresh: (timer_bytes / (2 * size_of::<((When, u32), K)>() + 32)).max(8),
            generation: 1,
            cancellations: 0,
            pops: 0,
            most_due: 8,
            rewrites: false,
            store: context.store.clone(),
            tree: context.store.add_tree(Role::Queue),
            name: StateName { step: context.step.clone(), state: domain.state_name().into() },
            shapes: Shapes::default(),
        }
    }

    /// Makes an empty queue go on from the `saved` ones. It reads their first timer.
    pub(crate) async fn adopt(&mut self, saved: &[&SavedTree]) -> Result<()> {
        self.store.adopt(self.tree, saved);
        let first =
            self.store.scan(self.tree, Ranks::ALL, true).next(1).await.map_err(from_files)?;
        self.stored_from = first.as_ref().map_or(Ranks::END, |group| group.ranks().start);
        self.earliest = first.map(|_| timer_time(self.stored_from));
        Ok(())
    }

    #[inline]
    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        self.earliest
    }

    /// Adds a timer that it does not have.
    #[inline]
    pub(crate) fn insert(&mut self, when: When, key: &K) -> Result<()> {
        if self.cancelled.is_empty() || !forget(&mut self.cancelled, when, key) {
            keep(&mut self.fresh, when, key.clone());
        }
        self.earliest = Some(self.earliest.map_or(when.0, |earliest| earliest.min(when.0)));
        self.spill()
    }

    /// Removes a timer that it has.
    pub(crate) fn remove(&mut self, when: When, key: &K) -> Result<()> {
        if !forget(&mut self.fresh, when, key) {
            keep(&mut self.cancelled, when, key.clone());
            self.cancellations += 1;
        }
        if self.earliest == Some(when.0) {
            self.settle()?;
        }
        self.spill()
    }

    /// Takes the earliest timer, if it is set for `up_to` or before.
    pub(crate) fn pop(&mut self, up_to: Timestamp) -> Result<Option<(When, K)>> {
        if self.earliest.is_none_or(|earliest| earliest > up_to) {
            return Ok(None);
        }
        self.settle()?;
        let first = self.fresh.pop_first().map(|((when, _), key)| (when, key));
        self.settle().map(|()| first)
    }

    /// Once in as many calls as `hashes` has room, writes the hashes of the timers that come after as
    /// many more. Returns how many it wrote.
    #[inline]
    pub(crate) fn upcoming(&mut self, hashes: &mut [u64]) -> usize {
        self.pops = self.pops.wrapping_add(1);
        if !self.pops.is_multiple_of(hashes.len()) {
            return 0;
        }
        let timers = self.fresh.keys().skip(hashes.len());
        hashes.iter_mut().zip(timers).map(|(place, ((_, hash), _))| *place = *hash).count()
    }

    pub(crate) fn due_keys(&mut self, up_to: Timestamp, most: usize) -> Result<Vec<(u64, K)>> {
        // After a restore, the first records should not queue behind the reads for a thousand timers.
        let most = most.min(self.most_due);
        self.most_due = 2 * most;
        self.batch = self.batch.max(most.min(self.most_fresh / 2));
        self.settle()?;
        let due = self
            .fresh
            .iter()
            .take_while(|(place, _)| place.0.0 <= up_to && rank_of(place) < self.stored_from);
        Ok(due.take(most).map(|(((_, hash), _), key)| (*hash, key.clone())).collect())
    }

    /// Makes the first fresh timer the earliest of all.
    #[inline]
    fn settle(&mut self) -> Result<()> {
        loop {
            let first = self.fresh.keys().next();
            if self.stored_from == Ranks::END
                || first.is_some_and(|first| rank_of(first) < self.stored_from)
            {
                self.earliest = first.map(|((at, _), _)| *at);
                return Ok(());
            }
            self.refill()?;
        }
    }

    /// Moves the store's earliest timers to the fresh ones.
    #[inline(never)]
    fn refill(&mut self) -> Result<()> {
        let mut end = Ranks::END;
        for index in 0..self.frozen.len() {
            end = end.min(self.encode(index, self.batch)?);
        }
        self.frozen.retain_mut(|frozen| frozen.peek().is_some());
        let mut scan =
            self.store.scan(self.tree, Ranks { start: self.stored_from.min(end), end }, true);
        if let Some(group) = pollster::block_on(scan.next(self.batch)).map_err(from_files)? {
            for record in group.records() {
                let key: K = Decoder::new(record.key(), &group.dictionary)
                    .take()
                    .map_err(|it| self.name.unsavable(it))?;
                let when = (timer_time(record.rank), key_hash(&key));
                if self.cancelled.is_empty() || !forget(&mut self.cancelled, when, &key) {
                    keep(&mut self.fresh, when, key);
                }
            }
        }
        self.store.void(self.tree, self.generation, scan.position());
        self.stored_from = self.stored_from.max(scan.position());
        self.batch = (2 * self.batch).min(SLICE_TIMERS).min(self.most_fresh / 2);
        Ok(())
    }

    /// Gives the store about `count` more timers of a frozen generation, and returns the rank of the next.
    fn encode(&mut self, index: usize, mut count: usize) -> Result<Rank> {
        let (frozen, mut bytes) = (&mut self.frozen[index], Vec::new());
        let (mut builder, mut last) = (GroupBuilder::new(self.store.settings().sizes, false), None);
        loop {
            // The timers of one rank stay together.
            let next = frozen.peek().filter(|(rank, _)| count > 0 || last == Some(*rank));
            if next.is_none_or(|(rank, _)| builder.is_full(rank))
                && let Some(group) = builder.finish(self.shapes.dictionary())
            {
                self.store.add(self.tree, frozen.generation, group).map_err(from_files)?;
            }
            let Some((rank, is_cancelled)) = next else {
                return Ok(frozen.peek().map_or(Ranks::END, |next| next.0));
            };
            let timers = if is_cancelled { &mut frozen.cancelled } else { &mut frozen.set };
            bytes.clear();
            let written =
                timers.peek().map(|(_, key)| Encoder::new(&mut bytes, &mut self.shapes).put(key));
            written.transpose().map_err(|error| self.name.unsavable(error))?;
            timers.next();
            bytes.push(if is_cancelled { tag::REMOVED } else { tag::UNIT });
            builder.push(Record { rank, bytes: &bytes, key_bytes: bytes.len() - 1 });
            (count, last) = (count.saturating_sub(1), Some(rank));
        }
    }

    fn freeze(&mut self) {
        self.stored_from =
            self.fresh.keys().next().map_or(Ranks::END, rank_of).min(self.stored_from);
        if !self.fresh.is_empty() || !self.cancelled.is_empty() {
            let [set, cancelled] =
                [&mut self.fresh, &mut self.cancelled].map(|it| take(it).into_iter().peekable());
            self.frozen.push_back(Frozen { generation: self.generation, set, cancelled });
        }
    }

    #[inline]
    fn spill(&mut self) -> Result<()> {
        if self.fresh.len() + self.cancelled.len() <= self.most_fresh {
            return Ok(());
        }
        self.freeze();
        self.encode_frozen()
    }

    /// Gives the store all that is frozen.
    pub(crate) fn encode_frozen(&mut self) -> Result<()> {
        while self.capture(u64::MAX)? {}
        Ok(())
    }

    /// Makes the next barrier's checkpoint need no earlier file.
    pub(crate) fn request_rewrite(&mut self) {
        self.rewrites = true;
    }

    /// Ends the generation, and sums its tree up.
    pub(crate) fn barrier(&mut self) -> (usize, Captured) {
        self.freeze();
        if take(&mut self.rewrites) {
            self.store.rewrite(self.tree, self.generation);
        }
        (self.generation, self.batch) = (self.generation + 1, FIRST_TIMERS);
        let summary = TreeSummary {
            state: self.name.state.clone(),
            role: Role::Queue,
            kind: StateKind::Timers,
            version: 1,
            keys: 0,
            expires: false,
            next_expiry: None,
            program: None,
            next_chunk: None,
        };
        (
            self.tree,
            Captured {
                summary,
                removed_keys: take(&mut self.cancellations),
                is_complete: false,
                awaits_whole: false,
            },
        )
    }

    /// Does one slice of what is frozen of `generation` or earlier, and returns whether there was any.
    pub(crate) fn capture(&mut self, generation: u64) -> Result<bool> {
        if self.frozen.front().is_none_or(|frozen| frozen.generation > generation) {
            return Ok(false);
        }
        if self.encode(0, SLICE_TIMERS)? == Ranks::END {
            self.frozen.pop_front();
        }
        Ok(true)
    }
}
