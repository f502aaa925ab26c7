//! A replayable source, as in the peer: reader `s` of `n` emits records `s`, `s + n`, `s + 2n`, …

use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use holdpoint::{BoxError, ReadStatus, Source, SourceContext, SourceOutput, SourceReader};

/// How far the readers may go.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    /// They wait before this index.
    Before(u64),
    /// They end before this index.
    End(u64),
    /// Records become due at a steady rate, whether or not the job keeps up.
    Paced(Pace),
}

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) from: Instant,
    pub(super) first: u64,
    pub(super) per_second: f64,
}

/// Steers the readers from the benchmark's thread.
pub(super) struct Gate(Mutex<(Limit, Vec<Lane>)>);

#[derive(Clone)]
struct Lane {
    waker: Option<Waker>,
    /// The index before which it waits, if it has done so since the limit was set.
    waits_at: Option<u64>,
}

impl Gate {
    pub(super) fn new(lanes: usize, limit: Limit) -> Arc<Self> {
        Arc::new(Self(Mutex::new((limit, vec![Lane { waker: None, waits_at: None }; lanes]))))
    }

    pub(super) fn set(&self, limit: Limit) {
        let (current, lanes) = &mut *self.0.lock().unwrap();
        *current = limit;
        for lane in lanes {
            lane.waits_at = None;
            lane.waker.iter().for_each(Waker::wake_by_ref);
        }
    }

    /// The next index of each reader, once all wait.
    pub(super) fn ends(&self) -> Option<Vec<u64>> {
        self.0.lock().unwrap().1.iter().map(|lane| lane.waits_at).collect()
    }
}

pub(super) struct Generator<F> {
    gate: Arc<Gate>,
    record: F,
    lane: usize,
    lanes: u64,
    next: u64,
    /// Where it starts, whatever was saved.
    first: Option<u64>,
}

impl<F> Generator<F> {
    pub(super) fn new(gate: &Arc<Gate>, record: F) -> Self {
        Self { gate: gate.clone(), record, lane: 0, lanes: 1, next: 0, first: None }
    }

    /// Ignores the saved positions, and so runs on any number of workers.
    pub(super) fn always_from(self, first: u64) -> Self {
        Self { first: Some(first), ..self }
    }
}

impl<T: 'static, F: Fn(u64) -> T + 'static> Source for Generator<F> {
    type Record = T;
    type Position = (usize, u64);
    type Reader = Self;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<(usize, u64)>,
    ) -> Result<Self, BoxError> {
        let (lane, lanes) = (context.worker(), context.workers());
        if self.first.is_none() && !saved.is_empty() && saved.len() != lanes {
            return Err("the generator cannot be rescaled".into());
        }
        self.gate.0.lock().unwrap().1[lane].waker = Some(context.waker().clone());
        let next = saved.iter().find(|saved| saved.0 == lane).map_or(lane as u64, |saved| saved.1);
        let next = self.first.map_or(next, |first| first + lane as u64);
        Ok(Self { lane, lanes: lanes as u64, next, ..self })
    }
}

impl<T: 'static, F: Fn(u64) -> T + 'static> SourceReader for Generator<F> {
    type Record = T;
    type Position = (usize, u64);

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, BoxError> {
        let mut gate = self.gate.0.lock().unwrap();
        let (end, then) = match gate.0 {
            Limit::Before(end) => (end, ReadStatus::Wait(Duration::from_secs(1))),
            Limit::End(end) => (end, ReadStatus::End),
            Limit::Paced(Pace { from, first, per_second }) => {
                let due = first + (from.elapsed().as_secs_f64() * per_second) as u64;
                (due, ReadStatus::Wait(Duration::from_micros(100)))
            }
        };
        let available = end.saturating_sub(self.next).div_ceil(self.lanes);
        let (first, count) = (self.next, available.min(out.wanted() as u64));
        self.next += count * self.lanes;
        gate.1[self.lane].waits_at = (count == available).then_some(self.next);
        drop(gate);
        (0..count).for_each(|number| out.push((self.record)(first + number * self.lanes)));
        Ok(if count == available { then } else { ReadStatus::More })
    }

    fn positions(&mut self) -> Vec<(usize, u64)> {
        vec![(self.lane, self.next)]
    }
}
