use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::executor::LocalPool;
use futures::future::RemoteHandle;
use futures::task::LocalSpawnExt;
use holdpoint_operator_async_snapshot::{
    Barrier, CheckpointId, HookBuilder, HookError, HookHandle, HookReport, Outcome, SnapshotError,
    Timestamp,
};
use parking_lot::Mutex;

pub(crate) fn id(number: u64) -> CheckpointId {
    CheckpointId::new(number)
}

pub(crate) fn barrier(number: u64) -> Barrier {
    Barrier::new(id(number), Timestamp::from_millis(0))
}

/// How an outcome stands now, in a word.
pub(crate) fn state(outcome: &mut Outcome) -> &'static str {
    outcome.now_or_never().as_ref().map_or("pending", word)
}

pub(crate) fn word(ended: &Result<HookReport, SnapshotError>) -> &'static str {
    match ended {
        Ok(_) => "done",
        Err(SnapshotError::Aborted { .. }) => "aborted",
        Err(SnapshotError::Retriable { .. }) => "retriable",
        Err(_) => "fatal",
    }
}

/// How many items the hook takes out of its `Vec`, and what it then returns.
type Ending = (usize, Result<(), HookError>);

#[derive(Default)]
struct Calls {
    offered: Vec<(u64, Vec<u32>)>,
    gate: Option<oneshot::Sender<Ending>>,
}

/// A hook that notes what it is offered, and waits until the test tells it how to end.
pub(crate) struct Rig {
    pub(crate) handle: HookHandle<u32>,
    pub(crate) lane: RemoteHandle<Result<(), SnapshotError>>,
    pool: LocalPool,
    calls: Arc<Mutex<Calls>>,
}

impl Rig {
    pub(crate) fn new(builder: HookBuilder) -> Self {
        let calls = Arc::new(Mutex::new(Calls::default()));
        let noted = Arc::clone(&calls);
        let (handle, lane) = builder.build(async move |work: &mut Vec<u32>, context| {
            let (gate, ending) = oneshot::channel();
            noted.lock().offered.push((context.checkpoint().get(), work.clone()));
            noted.lock().gate = Some(gate);
            context.attach(context.checkpoint().to_string());
            let (taken, result): Ending = ending.await.unwrap();
            work.drain(..taken);
            result
        });
        let pool = LocalPool::new();
        let lane = pool.spawner().spawn_local_with_handle(lane.run()).unwrap();
        Self { handle, lane, pool, calls }
    }

    pub(crate) fn begin(&mut self, checkpoint: u64, work: Range<u32>) -> Outcome {
        work.for_each(|item| self.handle.hand_over(item).unwrap());
        let outcome = self.handle.begin(barrier(checkpoint));
        self.settle();
        outcome
    }

    pub(crate) fn settle(&mut self) {
        self.pool.run_until_stalled();
    }

    pub(crate) fn end_call(&mut self, taken: usize, result: Result<(), HookError>) {
        self.calls.lock().gate.take().unwrap().send((taken, result)).unwrap();
        self.settle();
    }

    /// False once the future of the last call has ended or was dropped.
    pub(crate) fn is_running(&self) -> bool {
        self.calls.lock().gate.as_ref().is_some_and(|gate| !gate.is_canceled())
    }

    pub(crate) fn offered(&self) -> Vec<(u64, Vec<u32>)> {
        self.calls.lock().offered.clone()
    }
}
