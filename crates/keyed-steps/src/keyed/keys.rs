use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Clock, Timestamp};
use holdpoint_keyed_state::{Key, KeyCursor, KeyedState, TimeDomain};
use holdpoint_worker::api::StepContext;
use holdpoint_worker::{Next, NodeResult, Saved, SyncPhase};

use super::{KeyedContext, Lookups, Reader};

const WATERMARK: &str = "watermark";

/// The clock can jump, so a long wait for it is checked now and then.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What every keyed step keeps on a worker: its keys' state, and how far time has come for them.
pub(crate) struct Keys<K: 'static> {
    pub(crate) state: KeyedState<K>,
    pub(crate) watermark: Timestamp,
    pub(crate) reader: Reader,
    pub(crate) lookups: Lookups<K>,
    clock: Arc<dyn Clock>,
    /// The watermark before the input ended.
    last_finite: Timestamp,
    /// The keys that have yet to be finished at the end of input.
    unfinished: Option<KeyCursor>,
}

impl<K: Key> Keys<K> {
    /// Lets `open` declare the state, and then restores it.
    pub(crate) fn open<O>(
        step: &mut StepContext,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> NodeResult<O>,
    ) -> NodeResult<(Self, O)> {
        let saved = Saved::of(step);
        // The highest, so that no window that one old worker has closed is opened again.
        let watermarks = saved.each::<Timestamp>(WATERMARK, |_| true)?.into_iter();
        let watermark = watermarks.map(|(_, watermark)| watermark).max().unwrap_or(Timestamp::MIN);
        let watermark = saved.reset_watermarks_to().map_or(watermark, |to| watermark.min(to));
        saved.run.check_watermark(step.step(), watermark);
        let last_finite = if watermark == Timestamp::MAX { Timestamp::MIN } else { watermark };
        let clock = Arc::clone(&saved.run.job.clock);
        let reader = Reader::new(Arc::clone(&saved.run.executor));
        let mut context = KeyedContext::new(step)?;
        let operator = open(&mut context)?;
        let (state, lookups, finishes_keys) = context.restore()?;
        let unfinished = finishes_keys.then(KeyCursor::default);
        Ok((Self { state, clock, watermark, reader, lookups, last_finite, unfinished }, operator))
    }

    pub(crate) fn tick(&mut self) -> Timestamp {
        let now = self.clock.now();
        self.state.set_time(now);
        now
    }

    pub(crate) fn until_next_timer(&self) -> Next {
        let event_time = self.state.next_timer(TimeDomain::Event);
        if event_time.is_some_and(|at| at <= self.watermark) {
            return Next::Again;
        }
        match self.state.next_timer(TimeDomain::Processing) {
            Some(at) => Next::After(at.since(self.clock.now()).min(LONGEST_WAIT)),
            None => Next::Idle,
        }
    }

    pub(crate) fn maintain(&mut self) -> NodeResult<Next> {
        let now = self.tick();
        Ok(match (self.state.work()?, self.state.next_expiry()) {
            (true, _) => Next::Again,
            (false, Some(at)) => Next::After(at.since(now).min(LONGEST_WAIT)),
            (false, None) => Next::Idle,
        })
    }

    pub(crate) fn advance(&mut self, to: Timestamp) {
        self.watermark = self.watermark.max(to);
        if self.watermark < Timestamp::MAX {
            self.last_finite = self.watermark;
        }
    }

    /// The next slice of keys to finish, with their hashes, or `None` after the last.
    pub(crate) fn next_unfinished(&mut self) -> NodeResult<Option<Vec<(u64, K)>>> {
        let Some(cursor) = &mut self.unfinished else { return Ok(None) };
        let mut keys = Vec::new();
        if !self.state.next_keys(cursor, &mut keys)? {
            self.unfinished = None;
        }
        Ok(Some(keys))
    }

    pub(crate) fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        // A job that starts from this one's state has more input, so time has not ended for it.
        let watermark =
            if snapshot.may_start_another_job() { self.last_finite } else { self.watermark };
        snapshot.save_section(WATERMARK, &watermark)?;
        snapshot.upload = Some(self.state.barrier(snapshot.checkpoint()));
        Ok(())
    }
}
