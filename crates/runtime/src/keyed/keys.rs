use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Clock, Timestamp};
use holdpoint_keyed_state::{KeyCursor, KeyedState, TimeDomain};

use crate::flow::{Next, NodeResult};
use crate::{Key, KeyedContext, StepContext, StepSnapshot};

const WATERMARK: &str = "watermark";

/// The clock can jump, so a long wait for it is checked now and then.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What every keyed step keeps on a worker: its keys' state, and how far time has come for them.
pub(super) struct Keys<K: 'static> {
    pub(super) state: KeyedState<K>,
    pub(super) watermark: Timestamp,
    clock: Arc<dyn Clock>,
    /// The watermark before the input ended.
    last_finite: Timestamp,
    /// The keys that have yet to be finished at the end of input.
    unfinished: Option<KeyCursor>,
}

impl<K: Key> Keys<K> {
    /// Lets `open` declare the state, and then restores it.
    pub(super) fn open<O>(
        step: &mut StepContext,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> NodeResult<O>,
    ) -> NodeResult<(Self, O)> {
        // The highest, so that no window that one old worker has closed is opened again.
        let saved = step.saved().each(WATERMARK, |_| true)?;
        let watermark = saved.into_iter().max().unwrap_or(Timestamp::MIN);
        let last_finite = if watermark == Timestamp::MAX { Timestamp::MIN } else { watermark };
        let clock = Arc::clone(&step.run.clock);
        let mut context = KeyedContext::new(step)?;
        let operator = open(&mut context)?;
        let unfinished = context.finishes_keys.then(KeyCursor::default);
        Ok((
            Self { state: context.restore()?, clock, watermark, last_finite, unfinished },
            operator,
        ))
    }

    pub(super) fn tick(&mut self) -> Timestamp {
        let now = self.clock.now();
        self.state.set_time(now);
        now
    }

    pub(super) fn until_next_timer(&self) -> Next {
        let event_time = self.state.next_timer(TimeDomain::Event);
        if event_time.is_some_and(|at| at <= self.watermark) {
            return Next::Again;
        }
        match self.state.next_timer(TimeDomain::Processing) {
            Some(at) => Next::After(at.since(self.clock.now()).min(LONGEST_WAIT)),
            None => Next::Idle,
        }
    }

    pub(super) fn maintain(&mut self) -> NodeResult<Next> {
        let now = self.tick();
        Ok(match (self.state.work()?, self.state.next_expiry()) {
            (true, _) => Next::Again,
            (false, Some(at)) => Next::After(at.since(now).min(LONGEST_WAIT)),
            (false, None) => Next::Idle,
        })
    }

    pub(super) fn advance(&mut self, to: Timestamp) {
        self.watermark = self.watermark.max(to);
        if self.watermark < Timestamp::MAX {
            self.last_finite = self.watermark;
        }
    }

    /// The next slice of keys to finish, with their hashes, or `None` after the last.
    pub(super) fn next_unfinished(&mut self) -> NodeResult<Option<Vec<(u64, K)>>> {
        let Some(cursor) = &mut self.unfinished else { return Ok(None) };
        let mut keys = Vec::new();
        if !self.state.next_keys(cursor, &mut keys)? {
            self.unfinished = None;
        }
        Ok(Some(keys))
    }

    pub(super) fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> NodeResult<()> {
        // A job that starts from this one's state has more input, so time has not ended for it.
        let watermark = if snapshot.is_for_heirs() { self.last_finite } else { self.watermark };
        snapshot.section(WATERMARK, &watermark)?;
        snapshot.upload = Some(self.state.barrier(snapshot.checkpoint()));
        Ok(())
    }
}
