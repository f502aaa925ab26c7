use std::fmt;
use std::task::Waker;

use holdpoint_codec::{Span, WorkerRange};
use holdpoint_core::Timestamp;
use holdpoint_state_files::StateKind;
use holdpoint_state_store::Store;

use crate::backend::{Backend, Host};
use crate::barriers::Barriers;
use crate::cells::TimersCell;
use crate::error::{Result, StateError};
use crate::spec::{Key, SpecFields, StateSpec};
use crate::table::{DynTable, Kind, Table, TableContext};
use crate::timer_queue::{TimeDomain, TimerQueue};

const MAX_STATES: usize = 4096;
/// One access evicts from at most this many shards, which frees far more than it adds.
const EVICTIONS_AT_ONCE: usize = 4;

/// The state of one step on one worker: values, lists, maps and timers, by key.
///
/// Declaring a state gives a handle. Each access passes the handle this state, a key that this
/// worker [owns](crate::owner), and that key's [`key_hash`](crate::key_hash).
///
/// # Errors of an access
/// - [`StateError::Unsavable`]: a key or value failed to serialize, or to read back from the disk.
/// - [`StateError::Disk`]: the disk back end's folder is full or failing.
/// - [`StateError::Storage`]: a checkpoint's file that is still in use is missing or damaged.
/// - [`StateError::Invalid`]: another worker owns the key, or the handle is of another state.
///
/// After any of them, drop the state and restore it from a checkpoint.
pub struct KeyedState<K> {
    /// Those of the timers, then those that were declared.
    pub(crate) tables: Vec<DynTable<K>>,
    pub(crate) timers: [TimerQueue<K>; 2],
    pub(crate) context: TableContext,
    pub(crate) now: Timestamp,
    pub(crate) barriers: Barriers,
    pub(crate) waker: Waker,
    pub(crate) may_drop_state: bool,
    pub(crate) is_strict: bool,
}

/// How far [`KeyedState::next_keys`] has come. The default is the start.
#[derive(Clone, Debug, Default)]
pub struct KeyCursor {
    position: u64,
}

impl<K: Key> KeyedState<K> {
    /// An empty state for the step named `step`, on the worker with index `worker`.
    ///
    /// # Errors
    /// [`StateError::Invalid`] unless `worker` is below `workers`. [`StateError::Disk`] if the back
    /// end's folder cannot be used.
    pub fn new(step: &str, worker: u32, workers: u32, backend: &Backend) -> Result<Self> {
        Self::hosted(step, WorkerRange { worker, workers }, backend, Host::default())
    }

    #[doc(hidden)]
    pub fn hosted(step: &str, range: WorkerRange, backend: &Backend, host: Host) -> Result<Self> {
        let (WorkerRange { worker, workers }, program) = (range, host.program);
        if worker >= workers {
            return Err(StateError::invalid(
                step,
                format_args!("there is no worker {worker} among {workers}"),
            ));
        }
        let (settings, budget) = backend.open(host)?;
        let context =
            TableContext { step: step.into(), range, store: Store::new(settings), budget, program };
        let mut state = Self {
            tables: Vec::new(),
            timers: TimeDomain::ALL.map(|domain| TimerQueue::new(&context, domain)),
            now: Timestamp::default(),
            barriers: Barriers::new(context.clone()),
            context,
            waker: Waker::noop().clone(),
            may_drop_state: false,
            is_strict: false,
        };
        for domain in TimeDomain::ALL {
            state.declare::<TimersCell>(StateKind::Timers, StateSpec::new(domain.state_name()))?;
        }
        Ok(state)
    }

    pub(crate) fn declare<C: Kind<K>>(
        &mut self,
        kind: StateKind,
        spec: StateSpec<C::Item>,
    ) -> Result<usize> {
        let spec = SpecFields::of(spec);
        let (step, index) = (&self.context.step, self.tables.len());
        if self.tables.iter().any(|table| *table.name().state == *spec.name) {
            return Err(StateError::invalid(
                step,
                format_args!("the name `{}` is taken", spec.name),
            ));
        }
        if spec.time_to_live.is_some_and(|time| time.as_millis() == 0) {
            return Err(StateError::invalid(
                step,
                format_args!("the time to live of `{}` is under 1 ms", spec.name),
            ));
        }
        if index >= MAX_STATES + TimeDomain::ALL.len() {
            return Err(StateError::invalid(
                step,
                format_args!("it declares more than {MAX_STATES} states"),
            ));
        }
        let generation = self.barriers.generation;
        self.tables.push(DynTable::new(Table::<K, C>::new(&self.context, generation, kind, spec)));
        Ok(index)
    }

    #[inline]
    pub(crate) fn peek_table<C: Kind<K>>(&self, index: usize) -> Option<&Table<K, C>> {
        self.tables.get(index)?.typed()
    }

    /// Every access starts here.
    #[inline(always)]
    pub(crate) fn table<C: Kind<K>>(
        &mut self,
        index: usize,
    ) -> Result<(&mut Table<K, C>, Timestamp)> {
        if self.is_over_budget() {
            self.evict()?;
        }
        match self.tables.get_mut(index).and_then(DynTable::typed_mut) {
            Some(table) => Ok((table, self.now)),
            None => Err(foreign_handle(&self.context.step)),
        }
    }

    #[inline]
    fn is_over_budget(&self) -> bool {
        self.context.budget.as_ref().is_some_and(|budget| budget.is_exceeded())
    }

    /// Evicts from the largest table until the cache is within its size, or for a short while.
    #[inline(never)]
    pub(crate) fn evict(&mut self) -> Result<()> {
        for _ in 0..EVICTIONS_AT_ONCE {
            if !self.is_over_budget() {
                break;
            }
            let largest = self.tables.iter_mut().max_by_key(|table| table.cached_bytes());
            largest.expect("there are always tables").evict()?;
        }
        Ok(())
    }

    /// Sets the processing time, by which state expires. Call it before a restore, before each
    /// batch of records and before [`work`](Self::work).
    #[inline]
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// When [`work`](Self::work) will next have state to expire.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.tables.iter().filter_map(|table| table.next_expiry()).min()
    }

    /// Starts to bring the keys with these hashes into the processor's cache, in every state. It
    /// works best on about 8 at a time, one such group ahead of their use.
    #[inline]
    pub fn prefetch(&self, hashes: &[u64]) {
        self.tables.iter().for_each(|table| table.prefetch_all(hashes));
    }

    /// How many entries there are. A key counts once for each state and kind of timer that has it.
    ///
    /// On the disk back end it is an estimate once a job has changed its number of workers.
    pub fn entries(&self) -> u64 {
        self.tables.iter().map(|table| table.keys()).sum()
    }

    /// Appends the next keys that have a value, list or map, with their hashes, and returns whether
    /// more may follow. A call gives some thousands at most, in the order of their hashes.
    ///
    /// The state may be changed between calls. A key that stays throughout comes exactly once.
    ///
    /// # Errors
    /// Those of an access.
    pub fn next_keys(&mut self, cursor: &mut KeyCursor, out: &mut Vec<(u64, K)>) -> Result<bool> {
        let all = self.context.range.span();
        let mut span = Span { start: cursor.position.max(all.start), end: all.end };
        if span.is_empty() {
            return Ok(false);
        }
        let tables = &mut self.tables[TimeDomain::ALL.len()..];
        for table in tables.iter_mut() {
            span.end = table.read_slice(span)?;
        }
        let mut keys = Vec::new();
        tables.iter().for_each(|table| table.collect_keys(span, self.now, &mut keys));
        keys.sort_unstable_by_key(|&(hash, _)| hash);
        let first = out.len();
        for (hash, key) in keys {
            let mut same_hash = out[first..].iter().rev().take_while(|(other, _)| *other == hash);
            if !same_hash.any(|(_, other)| *other == key) {
                out.push((hash, key));
            }
        }
        cursor.position = span.end;
        Ok(span.end < all.end)
    }
}

#[cold]
fn foreign_handle(step: &str) -> StateError {
    StateError::invalid(step, "it was given another state's handle")
}

impl<K> fmt::Debug for KeyedState<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedState")
            .field("step", &self.context.step)
            .field("worker", &self.context.range.worker)
            .finish_non_exhaustive()
    }
}
