use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::CheckpointId;
use holdpoint_keyed_state::Data;
use holdpoint_storage::{MemoryStorage, Storage};
use holdpoint_worker::api::{
    BoxError, Operator, Output, ReadStatus, Source, SourceContext, SourceOutput, SourceReader,
    StepSnapshot,
};
use parking_lot::Mutex;

use super::{CRASH, Violation, WORKERS, difference, job, run};

/// Checks that a source gives each of `expected` exactly once, in any order, through crashes and
/// rescales. Every third start is saved and crashed before its first read.
///
/// `make` is called for each worker of each start. The input may be one that never ends. Give it
/// several pieces, such as files or partitions, and a few hundred records, so that the crashes fall
/// in the middle of them.
///
/// # Errors
/// If a record is lost, repeated or unexpected, or the source fails or hangs.
pub fn check_source<S>(make: impl Fn() -> S + Sync, expected: &[S::Record]) -> Result<(), Violation>
where
    S: Source<Record: Data + Clone + Ord + Debug>,
{
    let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
    let crashes = 2 * WORKERS.len();
    for start in 0..=crashes {
        let (seen, is_last) = (Arc::<Mutex<Vec<S::Record>>>::default(), start == crashes);
        let reads = (!is_last).then_some(start % 3);
        let build = |flow: &crate::Flow| {
            let seen = Arc::clone(&seen);
            let records = flow.source(
                "source",
                Crashing { inner: make(), reads, saved_at: None, is_saved: false },
            );
            drop(records.operator("collect", move |context| {
                let own = context.restored::<S::Record>("records")?;
                seen.lock().extend(own.iter().cloned());
                Ok(Collect { own, seen })
            }));
        };
        let count = expected.len();
        let result = run(job(&storage, start), build, || is_last && seen.lock().len() >= count);
        let checked = result.and_then(|()| difference(seen.lock().clone(), expected, is_last));
        let workers = WORKERS[start % WORKERS.len()];
        checked.map_err(|fault| {
            Violation(format!("after {start} crashes, with {workers} workers: {fault}"))
        })?;
    }
    Ok(())
}

/// Keeps all that it is given in its state, and shows it to the check.
struct Collect<T> {
    own: Vec<T>,
    seen: Arc<Mutex<Vec<T>>>,
}

impl<T: Data + Clone> Operator<T> for Collect<T> {
    type Output = ();

    fn process(&mut self, record: T, _: &mut Output<()>) -> Result<(), BoxError> {
        self.seen.lock().push(record.clone());
        self.own.push(record);
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        snapshot.save("records", &self.own)
    }
}

/// Reads so many times, waits until that is saved, and crashes.
struct Crashing<S> {
    inner: S,
    /// `None` if it is not to crash.
    reads: Option<usize>,
    saved_at: Option<CheckpointId>,
    is_saved: bool,
}

impl<S: Source> Source for Crashing<S> {
    type Record = S::Record;
    type Position = S::Position;
    type Reader = Crashing<S::Reader>;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<S::Position>,
    ) -> Result<Self::Reader, BoxError> {
        let Self { inner, reads, saved_at, is_saved } = self;
        Ok(Crashing { inner: inner.open(context, saved)?, reads, saved_at, is_saved })
    }
}

impl<R: SourceReader> SourceReader for Crashing<R> {
    type Record = R::Record;
    type Position = R::Position;

    fn read(&mut self, out: &mut SourceOutput<R::Record>) -> Result<ReadStatus, BoxError> {
        match &mut self.reads {
            None => self.inner.read(out),
            Some(0) if self.is_saved => Err(CRASH.into()),
            Some(0) => Ok(ReadStatus::Blocked(Duration::from_millis(1))),
            Some(left) => {
                let wanted = out.wanted();
                let status = self.inner.read(out)?;
                // A reader that is still connecting has not had its turn. One that has ended must
                // not let the job finish.
                *left = match status {
                    ReadStatus::End => 0,
                    ReadStatus::Wait(_) => *left - 1,
                    _ => *left - usize::from(out.wanted() < wanted),
                };
                Ok(if *left == 0 { ReadStatus::More } else { status })
            }
        }
    }

    fn positions(&mut self) -> Vec<R::Position> {
        self.inner.positions()
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        if self.reads == Some(0) {
            self.saved_at.get_or_insert(snapshot.checkpoint());
        }
        self.inner.snapshot(snapshot)
    }

    fn committed(&mut self, id: CheckpointId) -> Result<(), BoxError> {
        self.is_saved = self.saved_at.is_some_and(|saved_at| saved_at <= id);
        self.inner.committed(id)
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.inner.aborted(id);
    }
}
