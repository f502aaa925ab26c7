use std::collections::VecDeque;

use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_keyed_state::{Key, TimeDomain};
use holdpoint_worker::api::StepContext;
use holdpoint_worker::{
    Batch, Checkpoints, Counts, Emitter, Keyed, Mark, Next, NodeResult, Progress, Records, Stamp,
    SyncPhase,
};

use super::reads::{Inbox, Ticket};
use super::{KeyScope, KeyedContext, KeyedOperator, Keys, Lookup, Timer};

/// State is fetched into the processor's cache for this many records at once, two such groups ahead.
const PREFETCH_RECORDS: usize = 8;

/// How many timers fire, or records they emit, before the worker turns to something else.
const SLICE: usize = 1024;

/// How many batches may wait for their state. The first waits alone, so that its reads do not queue.
const WAITING_BATCHES: usize = 4;

/// What waits, in order, behind a batch whose state is being read.
enum Waiting<K, T> {
    Records(Batch<Keyed<K, T>>, Option<Ticket>),
    Mark(Mark),
}

/// Runs a [`KeyedOperator`] over its state.
///
/// A batch's keys are known before the operator sees them, so the state that is not in memory is read
/// together and off the worker, while earlier batches are handled. So it is for timers that are due.
pub struct KeyedStep<K: 'static, T, O> {
    /// What it runs.
    pub operator: O,
    keys: Keys<K>,
    /// How many records the last batch gave, once there was one.
    emitted: Option<usize>,
    inbox: Inbox<K>,
    waiting: VecDeque<Waiting<K, T>>,
    passed: Option<Mark>,
    /// How many of the next timers have had their state asked for, and the load that is still out.
    loaded_timers: (usize, Option<Ticket>),
    /// The lookups whose state is being read.
    looking_up: Option<(Vec<Lookup<K>>, Ticket)>,
}

impl<K: Key, T, O: KeyedOperator<K, T>> KeyedStep<K, T, O> {
    /// Has `open` make the operator and declare its state, and restores that.
    pub fn open(
        step: &mut StepContext,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> NodeResult<O>,
    ) -> NodeResult<Self> {
        Keys::open(step, open).map(|(keys, operator)| Self {
            operator,
            keys,
            emitted: None,
            inbox: Inbox::new(step.waker()),
            waiting: VecDeque::new(),
            passed: None,
            loaded_timers: (0, None),
            looking_up: None,
        })
    }

    /// How far event time has come.
    pub fn watermark(&self) -> Timestamp {
        self.keys.watermark
    }

    /// Reads the processing time anew.
    pub fn tick(&mut self) -> Timestamp {
        self.keys.tick()
    }

    /// Whether any record waits for its state.
    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn fire(&mut self, domain: TimeDomain, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        let Some(first) = self.keys.state.next_timer(domain) else { return Ok(Progress::Done) };
        let (now, watermark) = (self.keys.tick(), self.keys.watermark);
        let event_time = domain == TimeDomain::Event;
        let up_to = if event_time { watermark } else { now };
        if first > up_to {
            return Ok(Progress::Done);
        }
        let Some(count) = self.load_timers(domain, up_to)? else { return Ok(Progress::Waiting) };
        out.set_times(watermark, now);
        for _ in 0..count {
            self.loaded_timers.0 = self.loaded_timers.0.saturating_sub(1);
            let Some(due) = self.keys.state.pop_timer(domain, up_to)? else {
                return Ok(Progress::Done);
            };
            let (timer, stamp) = match event_time {
                true => (Timer::EventTime(due.at), Stamp::at(due.at)),
                false => (Timer::ProcessingTime(due.at), Stamp::NONE),
            };
            out.set_stamp(stamp);
            let (state, hash, key) = (&mut self.keys.state, due.hash, &due.key);
            let mut scope = KeyScope { state, hash, key, watermark, now };
            self.operator.on_timer(timer, &mut scope, out)?;
            settle_timers(&mut scope, out)?;
            if out.waiting() >= SLICE {
                break;
            }
        }
        Ok(Progress::Again)
    }

    /// Starts to read what is not in memory of the state of `keys`, if anything.
    fn load(&mut self, keys: &[(u64, &K)]) -> NodeResult<Option<Ticket>> {
        let load = self.keys.state.load_borrowed(keys)?;
        Ok(self.inbox.start(&self.keys.reader, load, keys.len()))
    }

    /// Whether a load, if there is one, has come. If so it is now in the cache.
    fn install(&mut self, ticket: Option<&Ticket>) -> NodeResult<bool> {
        let Some(ticket) = ticket else { return Ok(true) };
        let Some(loaded) = self.inbox.take(&self.keys.reader, ticket)? else { return Ok(false) };
        Ok(self.keys.state.install(loaded).map(|()| true)?)
    }

    /// How many due timers can fire now, unless their state has yet to come.
    fn load_timers(&mut self, domain: TimeDomain, up_to: Timestamp) -> NodeResult<Option<usize>> {
        if self.loaded_timers.0 == 0 && self.keys.state.is_complete() {
            return Ok(Some(SLICE));
        } else if self.loaded_timers.0 == 0 {
            let due = self.keys.state.due_keys(domain, up_to, SLICE)?;
            self.loaded_timers =
                (due.len().max(1), self.load(&Vec::from_iter(due.iter().map(|it| (it.0, &it.1))))?);
        }
        let ticket = self.loaded_timers.1.take();
        if !self.install(ticket.as_ref())? {
            self.loaded_timers.1 = ticket;
            return Ok(None);
        }
        Ok(Some(self.loaded_timers.0))
    }

    /// Answers lookups ahead of the records that wait, one load at a time.
    fn look_up(&mut self) -> NodeResult<()> {
        loop {
            let (lookups, ticket) = match self.looking_up.take() {
                Some((lookups, ticket)) => (lookups, Some(ticket)),
                None => {
                    let lookups = Vec::from_iter(std::iter::from_fn(|| self.keys.lookups.next()));
                    if lookups.is_empty() {
                        return Ok(());
                    }
                    let keys = Vec::from_iter(lookups.iter().map(|it| (it.hash(), &it.key)));
                    let ticket = self.load(&keys)?;
                    (lookups, ticket)
                }
            };
            if !self.install(ticket.as_ref())? {
                self.looking_up = ticket.map(|ticket| (lookups, ticket));
                return Ok(());
            }
            lookups.into_iter().try_for_each(|lookup| lookup.answer(&mut self.keys.state))?;
        }
    }

    /// Handles the first of what waits, if it can.
    fn go_on(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        let Some(first) = self.waiting.pop_front() else { return Ok(Progress::Done) };
        let progress = match first {
            Waiting::Records(batch, ticket) if self.install(ticket.as_ref())? => {
                return self.process(batch, out).map(|()| Progress::Again);
            }
            Waiting::Records(..) => Progress::Waiting,
            Waiting::Mark(mark) => match self.advance(mark.watermark, out)? {
                Progress::Done => {
                    self.passed = Some(mark);
                    return Ok(Progress::Again);
                }
                progress => progress,
            },
        };
        self.waiting.push_front(first);
        Ok(progress)
    }

    fn process(
        &mut self,
        batch: Batch<Keyed<K, T>>,
        out: &mut Emitter<O::Output>,
    ) -> NodeResult<()> {
        let (now, step_watermark) = (self.keys.tick(), self.keys.watermark);
        let (mut records, mut stamps) = (batch.records.into_iter(), batch.stamps.into_iter());
        out.set_times(step_watermark, now);
        // A step that emitted for the last batch tends to go on, so its output is sized once.
        out.reserve(records.len().min(2 * self.emitted.unwrap_or(0)));
        while records.len() > 0 {
            if let Some(ahead) = records.as_slice().get(2 * PREFETCH_RECORDS..3 * PREFETCH_RECORDS)
            {
                let hashes: [u64; PREFETCH_RECORDS] = std::array::from_fn(|i| ahead[i].hash);
                self.keys.state.prefetch(&hashes);
            }
            for Keyed { hash, key, record } in records.by_ref().take(PREFETCH_RECORDS) {
                let stamp = stamps.next().unwrap_or(Stamp::NONE);
                out.set_stamp(stamp);
                let (state, watermark) =
                    (&mut self.keys.state, step_watermark.max(stamp.watermark()));
                let mut scope = KeyScope { state, hash, key: &key, watermark, now };
                self.operator.process(record, &mut scope, out)?;
                if out.has_timers() {
                    settle_timers(&mut scope, out)?;
                }
            }
        }
        self.emitted = Some(out.waiting());
        Ok(())
    }
}

/// Sets and cancels the timers that the operator asked its output for.
#[inline(never)]
fn settle_timers<K: Key, O>(scope: &mut KeyScope<'_, K>, out: &mut Emitter<O>) -> NodeResult<()> {
    for (timer, set) in out.take_timers() {
        if set { scope.set_timer(timer)? } else { scope.cancel_timer(timer)? }
    }
    Ok(())
}

impl<K: Key, T, O: KeyedOperator<K, T>> Records<Keyed<K, T>> for KeyedStep<K, T, O> {
    type Output = O::Output;

    fn push(&mut self, batch: Batch<Keyed<K, T>>, out: &mut Emitter<O::Output>) -> NodeResult<()> {
        let ticket = if self.keys.state.is_complete() {
            self.keys.reader.hit(batch.len());
            None
        } else {
            self.load(&Vec::from_iter(
                batch.records.iter().map(|record| (record.hash, &record.key)),
            ))?
        };
        if ticket.is_none() && self.waiting.is_empty() {
            return self.process(batch, out);
        }
        self.waiting.push_back(Waiting::Records(batch, ticket));
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.waiting.iter().filter(|it| matches!(it, Waiting::Records(..))).count()
            < self.emitted.map_or(1, |_| WAITING_BATCHES)
    }

    fn defer_mark(&mut self, mark: Mark) -> bool {
        match self.waiting.back_mut() {
            None => return false,
            Some(Waiting::Mark(earlier)) => *earlier = mark,
            Some(Waiting::Records(..)) => self.waiting.push_back(Waiting::Mark(mark)),
        }
        true
    }

    fn passed_mark(&mut self) -> Option<Mark> {
        self.passed.take()
    }

    fn counts(&self) -> Counts {
        self.inbox.count(self.keys.reader.counts())
    }

    fn drain(&mut self, _: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        Ok(if self.waiting.is_empty() { Progress::Done } else { Progress::Waiting })
    }

    fn poll(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Next> {
        let has_moved = self.go_on(out)? == Progress::Again;
        for domain in [TimeDomain::Event, TimeDomain::Processing] {
            match self.fire(domain, out)? {
                Progress::Done => {}
                Progress::Waiting if !has_moved => return Ok(Next::Idle),
                _ => return Ok(Next::Again),
            }
        }
        Ok(if has_moved { Next::Again } else { self.keys.until_next_timer() })
    }

    fn advance(&mut self, to: Timestamp, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        self.keys.advance(to);
        self.fire(TimeDomain::Event, out)
    }

    fn finish(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        if let progress @ (Progress::Again | Progress::Waiting) =
            self.fire(TimeDomain::Event, out)?
        {
            return Ok(progress);
        }
        let (now, watermark) = (self.keys.tick(), self.keys.watermark);
        let Some(keys) = self.keys.next_unfinished()? else { return Ok(Progress::Done) };
        out.set_stamp(Stamp::NONE);
        out.set_times(watermark, now);
        for (hash, key) in &keys {
            let mut scope =
                KeyScope { state: &mut self.keys.state, hash: *hash, key, watermark, now };
            self.operator.finish(&mut scope, out)?;
            settle_timers(&mut scope, out)?;
        }
        Ok(Progress::Again)
    }
}

impl<K: Key, T, O: KeyedOperator<K, T>> Checkpoints for KeyedStep<K, T, O> {
    fn maintain(&mut self) -> NodeResult<Next> {
        let next = self.keys.maintain()?;
        self.look_up()?;
        Ok(next)
    }

    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        self.keys.snapshot(snapshot)?;
        self.operator.snapshot(snapshot)
    }

    fn committed(&mut self, id: CheckpointId) -> NodeResult<()> {
        self.operator.committed(id)
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.operator.aborted(id);
    }
}
