//! Operators that do their own work in a checkpoint's async phase.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use holdpoint::storage::FileStorage;
use holdpoint::{
    BoxError, CheckpointId, Ending, Error, Flow, Hook, HookContext, HookError, JobHandle, Operator,
    Output, Phase, ReadStatus, RestartPolicy, Source, SourceContext, SourceOutput, SourceReader,
    StepSnapshot, Stream, Summary,
};
use holdpoint_storage::testing::{Fault, FaultyStorage, Gate, Operation};

use crate::support::*;

/// Hands each record to its hook, and passes it on.
struct Flusher {
    hook: Hook<u64>,
    seen: Seen,
}

/// What the flushers of all workers have seen.
#[derive(Clone, Default)]
struct Seen {
    records: Watched<u64>,
    /// The worker, the checkpoint and the number of records offered.
    calls: Watched<Vec<(usize, u64, usize)>>,
    flushed: Watched<Vec<u64>>,
    committed: Watched<Vec<u64>>,
    aborted: Watched<Vec<u64>>,
}

impl Seen {
    /// Adds a flusher whose hook first runs `before`, and flushes only if that succeeds.
    fn attach<F>(&self, records: Stream<u64>, before: F) -> Stream<u64>
    where
        F: AsyncFn(&HookContext) -> Result<(), HookError> + Send + 'static,
    {
        let (seen, in_hook) = (self.clone(), self.clone());
        records.operator("flush", |context| {
            let hook = context.hook(async move |records: &mut Vec<u64>, context| {
                let call = (context.worker(), context.checkpoint().get(), records.len());
                in_hook.calls.with(|calls| calls.push(call));
                before(context).await?;
                in_hook.flushed.with(|flushed| flushed.append(records));
                Ok(())
            });
            Ok(Flusher { hook, seen })
        })
    }

    fn await_records(&self, count: u64) {
        self.records.wait(|records| *records == count);
    }

    fn checkpoints_by_worker(&self) -> Vec<Vec<u64>> {
        let mut by_worker = BTreeMap::<_, Vec<_>>::new();
        for (worker, checkpoint, _) in self.calls.with(|calls| calls.clone()) {
            by_worker.entry(worker).or_default().push(checkpoint);
        }
        by_worker.into_values().collect()
    }

    fn assert_flushed_once(&self, records: u64) {
        self.flushed.with(|flushed| flushed.sort_unstable());
        assert_eq!(self.flushed.with(|flushed| flushed.clone()), Vec::from_iter(0..records));
    }
}

impl Operator<u64> for Flusher {
    type Output = u64;

    fn process(&mut self, record: u64, out: &mut Output<u64>) -> Result<(), BoxError> {
        out.emit(record);
        self.seen.records.with(|records| *records += 1);
        self.hook.hand_over(record)
    }

    fn committed(&mut self, id: CheckpointId) -> Result<(), BoxError> {
        self.seen.committed.with(|ids| ids.push(id.get()));
        Ok(())
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.seen.aborted.with(|ids| ids.push(id.get()));
    }
}

const WORKERS: usize = 12;

struct FiveCheckpoints {
    ended: Result<Summary, Error>,
    /// For each checkpoint that was asked for.
    succeeded: Vec<bool>,
    committed: u64,
    seen: Seen,
    output: Vec<u64>,
}

/// Four checkpoints on demand and the last at the end of input, each after 120 more records. Every
/// hook takes a while, and one worker's then ends the third checkpoint with `third`.
fn five_checkpoints(third: fn() -> Result<(), HookError>) -> FiveCheckpoints {
    let (folder, input, output) =
        (tempfile::tempdir().unwrap(), Log::new(WORKERS), Published::default());
    let seen = Seen::default();
    let build = |flow: &Flow| {
        let flushed = seen.attach(flow.source("numbers", input.clone()), async move |context| {
            tokio::time::sleep(Duration::from_millis(20)).await;
            if (context.checkpoint().get(), context.worker()) == (3, 5) { third() } else { Ok(()) }
        });
        flushed.sink("out", output.clone());
    };
    let job = job(folder.path(), WORKERS).manual_checkpoints().tolerated_failures(10);
    let (mut handle, mut succeeded) = (None, Vec::new());
    let ended = run_with(job.restart(RestartPolicy::none()), build, |job| {
        handle = Some(job.clone());
        for round in 1..=4 {
            input.deal((round - 1) * 120..round * 120);
            let is_read = || seen.records.with(|records| *records == round * 120);
            await_status(job, |now| is_read() || now.phase == Phase::Failed);
            succeeded.push(job.checkpoint().is_ok());
        }
        input.deal(480..600);
        input.end();
    });
    let committed = handle.unwrap().status().checkpoints.committed;
    FiveCheckpoints { ended, succeeded, committed, seen, output: output.sorted() }
}

#[test]
fn five_checkpoints_run_the_hook_five_times_on_each_of_twelve_workers() {
    let run = five_checkpoints(|| Ok(()));
    assert_eq!((run.ended.unwrap().ending, run.committed), (Ending::Finished, 5));
    assert_eq!(run.seen.checkpoints_by_worker(), [[1, 2, 3, 4, 5]; WORKERS]);
    assert_eq!(run.output, Vec::from_iter(0..600));
    run.seen.assert_flushed_once(600);
}

#[test]
fn a_fatal_error_at_the_third_fails_the_job_and_no_later_checkpoint_completes() {
    let run = five_checkpoints(|| Err(HookError::fatal("the table is gone")));
    let error = run.ended.unwrap_err().to_string();
    assert!(
        error.contains("`flush`") && error.ends_with("3 failed for good: the table is gone"),
        "{error}"
    );
    assert_eq!(run.succeeded, [true, true, false, false]);
    assert_eq!((run.committed, run.output), (2, Vec::from_iter(0..240)));
}

#[test]
fn a_panic_at_the_third_does_the_same() {
    let run = five_checkpoints(|| panic!("a bug in the hook"));
    let error = run.ended.unwrap_err().to_string();
    assert!(error.ends_with("the hook panicked: a bug in the hook"), "{error}");
    assert_eq!(run.succeeded, [true, true, false, false]);
    assert_eq!((run.committed, run.output), (2, Vec::from_iter(0..240)));
}

#[test]
fn a_retriable_error_at_the_third_fails_only_that_checkpoint_and_loses_nothing() {
    let run = five_checkpoints(|| Err(HookError::retriable("the store is busy")));
    assert_eq!((run.ended.unwrap().ending, run.committed), (Ending::Finished, 4));
    assert_eq!(run.succeeded, [true, true, false, true]);
    assert_eq!(run.output, Vec::from_iter(0..600));
    run.seen.assert_flushed_once(600);
    assert!(run.seen.calls.with(|calls| calls.contains(&(5, 4, 20))), "two rounds in one call");
    assert_eq!(run.seen.aborted.with(|ids| ids.clone()), [3; WORKERS]);
    let mut committed = run.seen.committed.with(|ids| ids.clone());
    committed.sort_unstable();
    assert_eq!(committed, [1, 2, 4, 5].map(|id| [id; WORKERS]).concat());
}

/// Takes a checkpoint, and runs `meanwhile` beside it.
fn checkpoint_while(job: &JobHandle, meanwhile: impl FnOnce()) -> Result<CheckpointId, Error> {
    std::thread::scope(|scope| {
        let checkpoint = scope.spawn(|| job.checkpoint());
        meanwhile();
        checkpoint.join().unwrap()
    })
}

/// Saves how many records it has seen, and attaches the same from its hook.
struct Counter {
    count: u64,
    hook: Hook<u64>,
}

impl Operator<(u64, u64)> for Counter {
    type Output = (u64, u64);

    fn process(
        &mut self,
        record: (u64, u64),
        out: &mut Output<(u64, u64)>,
    ) -> Result<(), BoxError> {
        self.count += 1;
        out.emit(record);
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        snapshot.save("count", [self.count])?;
        self.hook.hand_over(self.count)
    }
}

#[test]
fn f18_records_flow_while_the_async_phase_is_held_and_the_restored_state_is_that_of_the_barrier() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(1), Published::default());
    let (released, restored) = (Watched::<bool>::default(), Watched::<Vec<_>>::default());
    let build = |flow: &Flow| {
        let (released, restored) = (released.clone(), restored.clone());
        let keyed = flow.source("numbers", input.clone()).key_by(|number: &u64| number % 150);
        let counts = keyed.process("count", |_, count: &mut u64, out| {
            *count += 1;
            out.emit((*out.key(), *count));
        });
        let counted = counts.operator("counter", move |context| {
            let saved = (context.restored::<u64>("count")?, context.attachments()?);
            restored.with(|restored| restored.push(saved));
            let hook = context.hook(async move |counts: &mut Vec<u64>, context| {
                released.wait(|released| *released);
                context.attach(format!("{counts:?}"));
                Ok(())
            });
            Ok(Counter { count: 0, hook })
        });
        counted.sink("counts", output.clone());
    };
    let (uploads, storage) = (Gate::default(), faulty(folder.path()));
    let held = job(folder.path(), 1).checkpoint_storage(Arc::new(storage.clone()));
    let ended = run_with(held.manual_checkpoints(), build, |job| {
        let await_output = |count| {
            await_status(job, |now| now.steps.last().is_some_and(|sink| sink.records_in == count))
        };
        input.deal(0..100);
        await_output(100);
        hold_uploads(&storage, &uploads, Watched::default());
        let checkpoint = checkpoint_while(job, || {
            await_status(job, |_| uploads.arrivals() == 1);
            // These change all the 100 keys that there are, and add 50.
            input.deal(100..400);
            assert_eq!(await_output(400).checkpoints.committed, 0);
            uploads.open();
            released.with(|released| *released = true);
        });
        checkpoint.unwrap();
        job.cancel();
    });
    ended.unwrap();

    input.end();
    assert_eq!(job(folder.path(), 1).build().unwrap().run(build).unwrap().records_read, 300);
    assert_eq!(restored.with(Vec::pop), Some((vec![100], vec![b"[100]".to_vec()])));
    assert_eq!(output.sorted(), expected_counts(400, 150));
}

/// Makes uploads of state wait at `gate`, and notes what is deleted.
fn hold_uploads(storage: &FaultyStorage, gate: &Gate, deleted: Watched<Vec<String>>) {
    let gate = gate.clone();
    storage.inject(move |operation, path| match operation {
        Operation::Put if path.starts_with("state") => gate.hold(),
        Operation::Delete => {
            deleted.with(|paths| paths.push(path.to_owned()));
            Fault::None
        }
        _ => Fault::None,
    });
}

fn faulty(folder: &Path) -> FaultyStorage {
    FaultyStorage::new(Arc::new(FileStorage::new(folder).unwrap()))
}

#[test]
fn f19_a_hook_that_blocks_past_many_timeouts_holds_up_no_record_and_is_not_replayed_in_a_burst() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(1), Published::default());
    let (seen, released) = (Seen::default(), Watched::<bool>::default());
    let build = |flow: &Flow| {
        let released = released.clone();
        let flushed = seen.attach(flow.source("numbers", input.clone()), async move |context| {
            released.wait(|released| *released);
            if context.is_canceled() { Err(HookError::retriable("too late")) } else { Ok(()) }
        });
        flushed.sink("out", output.clone());
    };
    let job =
        job(folder.path(), 1).manual_checkpoints().checkpoint_timeout(Duration::from_millis(150));
    let mut last_stalled = 0;
    let ended = run_with(job.tolerated_failures(1000), build, |job| {
        // On a busy machine a checkpoint can time out before its hook has even started.
        while last_stalled < 5 || seen.calls.with(|calls| calls.is_empty()) {
            input.deal(last_stalled * 10..(last_stalled + 1) * 10);
            last_stalled += 1;
            seen.await_records(last_stalled * 10);
            let error = job.checkpoint().unwrap_err().to_string();
            assert!(error.contains("did not answer"), "{error}");
        }
        seen.aborted.wait(|ids| ids.contains(&last_stalled));
        assert_eq!((job.status().checkpoints.committed, output.sorted()), (0, vec![]));
        released.with(|released| *released = true);
        input.end();
    });
    assert_eq!(ended.unwrap().checkpoints, 1);
    let calls = &seen.checkpoints_by_worker()[0];
    assert_eq!(calls.iter().filter(|id| **id <= last_stalled).count(), 1, "{calls:?}");
    seen.assert_flushed_once(last_stalled * 10);
    assert_eq!(output.sorted(), Vec::from_iter(0..last_stalled * 10));
}

/// Saves so much that the section gets a private file.
struct Bulky;

impl Operator<u64> for Bulky {
    type Output = u64;

    fn process(&mut self, record: u64, out: &mut Output<u64>) -> Result<(), BoxError> {
        out.emit(record);
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        snapshot.save("bulk", ["x".repeat(100_000)])
    }
}

#[test]
fn f19_the_private_files_of_a_first_operator_go_when_the_second_fails_before_or_after_the_upload() {
    for upload_is_late in [false, true] {
        let (folder, input) = (tempfile::tempdir().unwrap(), Log::new(1));
        let (seen, may_fail) = (Seen::default(), Watched::<bool>::default());
        let build = |flow: &Flow| {
            let may_fail = may_fail.clone();
            let first = flow.source("numbers", input.clone()).operator("bulky", |_| Ok(Bulky));
            let second = seen.attach(first, async move |_| {
                may_fail.wait(|may_fail| *may_fail);
                Err(HookError::retriable("the store is busy"))
            });
            second.for_each(drop);
        };
        let (uploads, storage) = (Gate::default(), faulty(folder.path()));
        let deleted = Watched::<Vec<String>>::default();
        let files = || std::fs::read_dir(folder.path().join("state")).map_or(0, Iterator::count);
        let job = job(folder.path(), 1).checkpoint_storage(Arc::new(storage.clone()));
        let ended = run_with(job.manual_checkpoints().tolerated_failures(1), build, |job| {
            hold_uploads(&storage, &uploads, deleted.clone());
            let checkpoint = checkpoint_while(job, || {
                await_status(job, |_| uploads.arrivals() == 1);
                if !upload_is_late {
                    uploads.open();
                    await_status(job, |_| files() == 1);
                }
                may_fail.with(|may_fail| *may_fail = true);
            });
            assert!(checkpoint.unwrap_err().to_string().ends_with("the store is busy"));
            seen.aborted.wait(|ids| ids == &[1]);
            uploads.open();
            deleted.wait(|paths| paths.iter().any(|path| path.starts_with("state")));
            assert_eq!(await_status(job, |_| files() == 0).checkpoints.committed, 0);
            job.cancel();
        });
        ended.unwrap();
    }
}

/// Counts to 100, and hands each number to a hook whose first call fails.
struct Receipts(Seen);

struct ReceiptReader(Hook<u64>, std::ops::Range<u64>);

impl Source for Receipts {
    type Record = u64;
    type Position = u64;
    type Reader = ReceiptReader;

    fn open(self, context: &mut SourceContext<'_>, _: Vec<u64>) -> Result<ReceiptReader, BoxError> {
        let mut has_failed = false;
        let hook = context.hook(async move |numbers: &mut Vec<u64>, _| {
            if !std::mem::replace(&mut has_failed, true) {
                return Err(HookError::retriable("the broker is away"));
            }
            self.0.flushed.with(|flushed| flushed.append(numbers));
            Ok(())
        });
        Ok(ReceiptReader(hook, 0..100))
    }
}

impl SourceReader for ReceiptReader {
    type Record = u64;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<u64>) -> Result<ReadStatus, BoxError> {
        let Some(number) = self.1.next() else { return Ok(ReadStatus::End) };
        out.push(number);
        self.0.hand_over(number).map(|()| ReadStatus::More)
    }

    fn positions(&mut self) -> Vec<u64> {
        vec![self.1.start]
    }
}

#[test]
fn a_source_has_a_hook_too_and_its_work_outlasts_a_retriable_error() {
    let (folder, seen) = (tempfile::tempdir().unwrap(), Seen::default());
    let job = job(folder.path(), 1).tolerated_failures(1).build().unwrap();
    let handle = job.handle();
    job.run(|flow| flow.source("numbers", Receipts(seen.clone())).for_each(drop)).unwrap();
    assert_eq!(handle.status().checkpoints.failed, 1);
    seen.assert_flushed_once(100);
}
