use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_operator_async_snapshot::{HookContext, HookError};
use holdpoint_storage::{MemoryStorage, Storage};
use holdpoint_worker::api::{
    BoxError, Publisher, ReadStatus, Sink, SinkWriter, Source, SourceContext, SourceOutput,
    SourceReader, StepContext, StepSnapshot,
};
use parking_lot::{Condvar, Mutex};

use super::{CRASH, Violation, WORKERS, difference, job, run};

/// Every number of workers in [`WORKERS`] gets an even share of these.
const PARTITIONS: u64 = 6;
/// How many records each start adds to each partition.
const RECORDS_A_START: u64 = 2;
/// How long the last worker lags. It waits for something that must not happen, so it always does.
const LAG: Duration = Duration::from_millis(50);

/// Where each worker of a start is when it crashes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    /// The checkpoint never commits, so what it staged is stale.
    AfterPreparing,
    /// The checkpoint has committed, and no worker has published.
    BeforePublishing,
    /// All have published, and no checkpoint says so.
    AfterPublishing,
}

/// Checks that a sink shows each record exactly once, and only when its checkpoint has committed,
/// through crashes and rescales.
///
/// The job writes the records that `record` makes of the numbers from 0 on, a few hundred in all.
/// `visible` returns the number of each record that a reader of the outside system sees now, in any
/// order and with any repeats. It must be empty at first. `make` is called for each worker of each
/// start. A sink that can keep output pending must be set to publish at every checkpoint.
///
/// The job crashes after preparing, before publishing and after publishing. At each start one worker
/// lags behind the others, first in publishing and then in discarding stale output.
///
/// # Errors
/// If a record is lost, repeated or shown too early, or the sink fails or hangs.
pub fn check_sink<T: 'static, S: Sink<T>>(
    make: impl Fn() -> S + Sync,
    record: fn(u64) -> T,
    mut visible: impl FnMut() -> Result<Vec<u64>, BoxError>,
) -> Result<(), Violation> {
    use Moment::{AfterPreparing, AfterPublishing, BeforePublishing};
    let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
    let moments = [BeforePublishing, AfterPreparing, BeforePublishing, AfterPublishing];
    let crashes = moments.into_iter().cycle().take(2 * WORKERS.len()).map(Some);
    let (mut committed, mut history) = (0, "at the first start".to_owned());
    for (start, moment) in crashes.chain([None]).enumerate() {
        let (workers, until) = (WORKERS[start % WORKERS.len()], committed + RECORDS_A_START);
        let script =
            Arc::new(Script { moment, workers, counts: Mutex::default(), changed: Condvar::new() });
        let build = |flow: &crate::Flow| {
            let numbers = Numbers { until, ends: moment.is_none(), next: Vec::new() };
            let sink = Scripted::new(make(), Arc::clone(&script));
            flow.source("numbers", numbers).map(record).sink("sink", sink);
        };
        let checked =
            run(job(&storage, start).manual_checkpoints(), build, || false).and_then(|()| {
                committed = if moment == Some(AfterPreparing) { committed } else { until };
                let expected: Vec<_> = (0..committed * PARTITIONS).collect();
                let shown =
                    visible().map_err(|error| format!("cannot read the output: {error}"))?;
                let is_whole = moment != Some(BeforePublishing);
                difference(shown, &expected, is_whole).map_err(|fault| format!("record {fault}"))
            });
        let now = format!("with {workers} workers {history}");
        checked.map_err(|fault| Violation(format!("{fault}, in a run {now}")))?;
        history = match moment {
            Some(AfterPreparing) => format!("after {workers} had crashed once they had prepared"),
            Some(BeforePublishing) => format!("after {workers} had crashed before they published"),
            _ => format!("after {workers} had crashed once they had published"),
        };
    }
    Ok(())
}

/// What the workers of one start share.
struct Script {
    moment: Option<Moment>,
    workers: usize,
    /// How many workers have come to each point.
    counts: Mutex<BTreeMap<&'static str, usize>>,
    changed: Condvar,
}

impl Script {
    fn reach(&self, point: &'static str) {
        *self.counts.lock().entry(point).or_default() += 1;
        self.changed.notify_all();
    }

    fn count(&self, point: &str) -> usize {
        self.counts.lock().get(point).copied().unwrap_or(0)
    }

    /// Lets nobody wait any longer for a worker whose sink has failed.
    fn watch<T, E>(&self, result: Result<T, E>) -> Result<T, E> {
        result.inspect_err(|_| self.reach("failed"))
    }

    /// Waits until `workers` have come to `point`, or for `limit`.
    fn wait_for(&self, point: &str, workers: usize, limit: Duration) {
        let is_short = |counts: &mut BTreeMap<_, _>| {
            counts.get(point).copied().unwrap_or(0) < workers && !counts.contains_key("failed")
        };
        self.changed.wait_while_for(&mut self.counts.lock(), is_short, limit);
    }

    /// If this is the moment, waits until all workers are here, and crashes.
    fn pass(&self, moment: Moment) -> Result<(), BoxError> {
        if self.moment != Some(moment) {
            return Ok(());
        }
        self.reach("crash");
        self.wait_for("crash", self.workers, super::PATIENCE);
        Err(CRASH.into())
    }
}

/// Each partition's records up to `until`, all in one read.
struct Numbers {
    until: u64,
    ends: bool,
    /// Each of this worker's partitions, with how many of its records have been read.
    next: Vec<(u64, u64)>,
}

impl Source for Numbers {
    type Record = u64;
    type Position = (u64, u64);
    type Reader = Self;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<(u64, u64)>,
    ) -> Result<Self, BoxError> {
        let saved = BTreeMap::from_iter(saved);
        let own = (0..PARTITIONS).filter(|partition| context.owns(*partition));
        Ok(Self {
            next: own.map(|it| (it, saved.get(&it).copied().unwrap_or(0))).collect(),
            ..self
        })
    }
}

impl SourceReader for Numbers {
    type Record = u64;
    type Position = (u64, u64);

    fn read(&mut self, out: &mut SourceOutput<u64>) -> Result<ReadStatus, BoxError> {
        for (partition, next) in &mut self.next {
            (*next..self.until).for_each(|round| out.push(round * PARTITIONS + *partition));
            *next = self.until;
        }
        Ok(if self.ends { ReadStatus::End } else { ReadStatus::Wait(super::PATIENCE) })
    }

    fn positions(&mut self) -> Vec<(u64, u64)> {
        self.next.clone()
    }
}

/// A sink, or its writer, that follows a [`Script`].
struct Scripted<S> {
    inner: S,
    script: Arc<Script>,
    wants_checkpoint: bool,
    /// Since the last barrier.
    has_written: bool,
}

impl<S> Scripted<S> {
    fn new(inner: S, script: Arc<Script>) -> Self {
        Self { inner, script, wants_checkpoint: false, has_written: false }
    }
}

impl<T, S: Sink<T>> Sink<T> for Scripted<S> {
    type Writer = Scripted<S::Writer>;
    type Publisher = ScriptedPublisher<S::Publisher>;

    fn open(self, context: &mut StepContext) -> Result<(Self::Writer, Self::Publisher), BoxError> {
        let (script, is_last) = (self.script, context.worker() + 1 == context.workers());
        let (writer, publisher) = script.watch(self.inner.open(context))?;
        script.reach("opened");
        if is_last && script.workers > 1 {
            // Whatever the others delete as they open or start, they do before this one publishes.
            script.wait_for("opened", script.workers, super::PATIENCE);
            script.wait_for("discarded", 1, LAG);
        }
        let publisher = ScriptedPublisher {
            inner: publisher,
            script: Arc::clone(&script),
            is_last,
            has_started: false,
        };
        Ok((Scripted::new(writer, script), publisher))
    }
}

impl<T, W: SinkWriter<T>> SinkWriter<T> for Scripted<W> {
    type Sealed = W::Sealed;

    fn write(&mut self, records: Vec<T>) -> Result<(), BoxError> {
        self.write_timed(records, &mut std::iter::repeat(None))
    }

    fn write_timed(
        &mut self,
        records: Vec<T>,
        times: &mut dyn Iterator<Item = Option<Timestamp>>,
    ) -> Result<(), BoxError> {
        self.script.watch(self.inner.write_timed(records, times))?;
        self.script.reach("written");
        self.has_written = true;
        self.wants_checkpoint = self.script.count("written") >= self.script.workers;
        Ok(())
    }

    fn on_watermark(&mut self, watermark: Timestamp) {
        self.inner.on_watermark(watermark);
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        self.script.watch(self.inner.snapshot(snapshot))
    }

    fn seal(&mut self, id: CheckpointId) -> Result<Option<W::Sealed>, BoxError> {
        self.wants_checkpoint = false;
        let has_written = std::mem::take(&mut self.has_written);
        self.script.watch(match self.inner.seal(id) {
            Ok(None) if has_written => Err("what was written is lost: `seal` gave nothing".into()),
            sealed => sealed,
        })
    }

    /// The last worker to write asks for the start's one checkpoint.
    fn is_full(&self) -> bool {
        self.wants_checkpoint
    }
}

struct ScriptedPublisher<P> {
    inner: P,
    script: Arc<Script>,
    /// Whether this is the worker that lags.
    is_last: bool,
    /// Until then, what it publishes is restored.
    has_started: bool,
}

impl<P: Publisher> Publisher for ScriptedPublisher<P> {
    type Sealed = P::Sealed;
    type Commit = P::Commit;

    fn prepare(
        &mut self,
        sealed: &mut P::Sealed,
        context: &HookContext,
    ) -> Result<P::Commit, HookError> {
        let commit = self.script.watch(self.inner.prepare(sealed, context))?;
        self.script.pass(Moment::AfterPreparing).map_err(HookError::fatal).map(|()| commit)
    }

    fn publish(&mut self, commit: &P::Commit) -> Result<(), BoxError> {
        if !self.has_started {
            return self.script.watch(self.inner.publish(commit));
        }
        self.script.pass(Moment::BeforePublishing)?;
        self.script.watch(self.inner.publish(commit))?;
        self.script.pass(Moment::AfterPublishing)
    }

    fn discard_stale(&mut self) -> Result<(), BoxError> {
        if self.is_last {
            // So that it meets what the others have written in this epoch.
            self.script.wait_for("written", self.script.workers - 1, super::PATIENCE);
        }
        self.has_started = true;
        self.script.watch(self.inner.discard_stale()).inspect(|()| self.script.reach("discarded"))
    }
}
