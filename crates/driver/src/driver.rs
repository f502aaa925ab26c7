use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, stream};
use holdpoint_checkpoint_store::{Cleaner, DurableStore};
use holdpoint_coordinator::{Coordinator, Now};
use holdpoint_core::{CheckpointId, Sleep};
use holdpoint_storage::Storage;

use crate::run::{Event, Run};
use crate::{Ending, Error, Input, Options, Output, Plan};

/// Does the coordinator's I/O for one run of a job. It comes from [`recover`](crate::recover).
#[derive(Debug)]
pub struct Driver {
    options: Options,
    store: DurableStore,
    cleaner: Cleaner,
    first: CheckpointId,
    finished: bool,
}

impl Driver {
    pub(crate) fn new(
        options: Options,
        store: DurableStore,
        cleaner: Cleaner,
        plan: &Plan,
    ) -> Self {
        Self { options, store, cleaner, first: plan.first, finished: plan.finished }
    }

    /// The storage in which the plan's paths resolve, and to which workers write.
    pub fn storage(&self) -> Arc<dyn Storage> {
        self.store.storage()
    }

    /// Takes checkpoints until the job ends, and resolves once the cleaner is idle.
    ///
    /// The end of `inputs` cancels the job. `outputs` must not block. Dropping the future is like
    /// a crash, and loses as little.
    ///
    /// # Errors
    /// [`Error::Replaced`] if another run took over, whatever failed first; [`Error::Stop`] if a
    /// stop with a savepoint failed; [`Error::Job`] if a worker or too many checkpoints did;
    /// [`Error::Store`] if a commit's outcome stayed unknown, or the end could not be recorded.
    pub async fn run(
        self,
        inputs: impl Stream<Item = Input> + Send,
        outputs: impl FnMut(Output) + Send,
    ) -> Result<Ending, Error> {
        let Self { options, store, cleaner, first, finished } = self;
        let clock = options.host.clock.clone();
        let mut coordinator =
            Coordinator::new(Now::read(&*clock), options.policy.clone(), options.workers, first);
        if finished {
            coordinator = coordinator.finishing();
        }
        let mut run = Run::new(options, coordinator, store, cleaner, outputs);
        let mut inputs = pin!(inputs.chain(stream::iter([Input::Cancel])).fuse());
        let mut timer: Option<(Duration, Sleep)> = None;
        loop {
            let due = run.poll_timeout();
            if due != timer.as_ref().map(|(at, _)| *at) {
                timer = due.map(|at| (at, clock.sleep(at.saturating_sub(clock.elapsed()))));
            }
            // A fixed order keeps a simulation repeatable. Input is last, as only it can flood.
            let event = poll_fn(|context| {
                if let Poll::Ready(Some(event)) = run.tasks.poll_next_unpin(context) {
                    return Poll::Ready(event);
                }
                if timer.take_if(|(_, sleep)| sleep.poll_unpin(context).is_ready()).is_some() {
                    return Poll::Ready(Event::Timeout);
                }
                match inputs.poll_next_unpin(context) {
                    Poll::Ready(Some(input)) => Poll::Ready(Event::Input(input)),
                    _ => Poll::Pending,
                }
            });
            let event = event.await;
            if let Some(result) = run.handle(event) {
                return result;
            }
        }
    }
}
