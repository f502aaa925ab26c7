//! Turns events into calls to the coordinator, and its actions into I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use holdpoint_checkpoint_store::{
    CheckpointStore, Cleaner, DurableStore, PinnedCheckpoint, StoreError,
};
use holdpoint_coordinator::{
    Action, CheckpointStats, CheckpointStatus, CommitResult, Coordinator, End, Now, Refusal,
    Request, RequestId,
};
use holdpoint_core::{Checkpoint, CheckpointId};
use holdpoint_storage::{Storage, StorageError};

use crate::closing::{self, Saved, Stop};
use crate::orphans::{self, Sweeps};
use crate::savepoint::{self, Order};
use crate::{Ending, Error, Input, Options, Output, Reply};

/// How many savepoints may be under way. Each keeps a checkpoint's files.
const MAX_SAVEPOINTS: usize = 16;

pub(crate) enum Event {
    Input(Input),
    Timeout,
    Committed(Result<(), StoreError>),
    FenceChecked(Result<(), StoreError>),
    Swept,
    CleanerCaughtUp,
    Opened(Order, Result<Arc<dyn Storage>, StorageError>),
    Copied(Order, CheckpointId, Result<(), Error>),
    Closed(Result<Ending, Error>),
}

/// A request that waits for its checkpoint.
enum Waiting {
    Checkpoint(Reply),
    Stop(Reply),
    Savepoint(Order, Arc<dyn Storage>),
}

/// A savepoint that waits for its checkpoint's output to be published.
struct Pinned {
    id: CheckpointId,
    pin: PinnedCheckpoint,
    order: Order,
    to: Arc<dyn Storage>,
}

pub(crate) struct Run<O> {
    pub(crate) tasks: FuturesUnordered<BoxFuture<'static, Event>>,
    options: Options,
    coordinator: Coordinator,
    store: DurableStore,
    cleaner: Cleaner,
    outputs: O,
    waiting: BTreeMap<RequestId, Waiting>,
    pinned: Vec<Pinned>,
    /// Savepoints between their request and the end of their copy.
    savepoints: usize,
    /// Those of them whose copy has begun.
    copying: usize,
    stops: Vec<Stop>,
    sweeps: Sweeps,
    checking_fence: bool,
    cleaner_behind: bool,
    cleaner_counts: (usize, u64),
    /// Why the store takes no more commits. It outranks the coordinator's account of the end.
    store_stopped: Option<Error>,
    /// How the job ended, until the savepoints are copied and the store can be closed.
    ended: Option<Result<Ending, Error>>,
}

impl<O: FnMut(Output)> Run<O> {
    pub(crate) fn new(
        options: Options,
        coordinator: Coordinator,
        store: DurableStore,
        cleaner: Cleaner,
        outputs: O,
    ) -> Self {
        Self {
            tasks: FuturesUnordered::new(),
            options,
            coordinator,
            store,
            cleaner,
            outputs,
            waiting: BTreeMap::new(),
            pinned: Vec::new(),
            savepoints: 0,
            copying: 0,
            stops: Vec::new(),
            sweeps: Sweeps::default(),
            checking_fence: false,
            cleaner_behind: false,
            cleaner_counts: (0, 0),
            store_stopped: None,
            ended: None,
        }
    }

    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        self.coordinator.poll_timeout()
    }

    /// Returns the run's result once there is one.
    pub(crate) fn handle(&mut self, event: Event) -> Option<Result<Ending, Error>> {
        let now = Now::read(&*self.options.host.clock);
        // First, since the event may be the commit that has filled the backlog.
        self.watch_cleaner(now, matches!(event, Event::CleanerCaughtUp));
        match event {
            Event::Input(input) => self.take(now, input),
            Event::Timeout => self.coordinator.handle_timeout(now),
            Event::Committed(result) => self.committed(now, result),
            Event::FenceChecked(result) => {
                self.checking_fence = false;
                if let Some(fenced) = result.map_err(Error::from).err().filter(Error::is_fenced) {
                    self.store_stopped = Some(fenced);
                    self.coordinator.handle_cancel(now);
                }
            }
            Event::Swept => self.sweeps.ended(),
            Event::CleanerCaughtUp => {}
            Event::Opened(order, Ok(to)) => {
                self.request(now, order.request, Waiting::Savepoint(order, to));
            }
            Event::Opened(order, Err(error)) => {
                self.savepoints -= 1;
                order.refuse(error);
            }
            Event::Copied(order, id, result) => {
                self.copying -= 1;
                (self.outputs)(Output::Copying(self.copying > 0));
                self.copied(order, id, result);
            }
            Event::Closed(ended) => {
                return Some(closing::answer(std::mem::take(&mut self.stops), ended));
            }
        }
        while let Some(action) = self.coordinator.poll_action() {
            self.act(action);
        }
        if let Some(ended) = self.ended.take_if(|_| self.savepoints == 0) {
            let (store, cleaner) = (self.store.clone(), self.cleaner.clone());
            let closed = closing::close(store, cleaner, self.options.host.clock.clone(), ended);
            self.start(async move { Event::Closed(closed.await) });
        }
        None
    }

    fn start(&self, task: impl Future<Output = Event> + Send + 'static) {
        self.tasks.push(Box::pin(task));
    }

    fn watch_cleaner(&mut self, now: Now, wait_has_ended: bool) {
        if wait_has_ended || !self.cleaner_behind {
            let behind = self.cleaner.is_behind();
            if behind {
                let cleaner = self.cleaner.clone();
                self.start(async move {
                    cleaner.caught_up().await;
                    Event::CleanerCaughtUp
                });
            }
            if std::mem::replace(&mut self.cleaner_behind, behind) != behind {
                self.coordinator.handle_cleaner(now, behind);
            }
        }
        let stats = self.cleaner.stats();
        let (backlog, failures) = (stats.backlog_files, stats.failed_files);
        if std::mem::replace(&mut self.cleaner_counts, (backlog, failures)) != (backlog, failures) {
            (self.outputs)(Output::Cleaner { backlog, failures });
        }
    }

    fn take(&mut self, now: Now, input: Input) {
        match input {
            Input::Report(report) => self.coordinator.handle_report(now, report),
            Input::Checkpoint(reply) => {
                self.request(now, Request::Checkpoint, Waiting::Checkpoint(reply));
            }
            Input::Stop(None, reply) => self.request(now, Request::Stop, Waiting::Stop(reply)),
            Input::Stop(Some(location), reply) => {
                self.order(Order { location, request: Request::StopWithSavepoint, reply })
            }
            Input::Finish(None, reply) => self.request(now, Request::Finish, Waiting::Stop(reply)),
            Input::Finish(Some(location), reply) => {
                self.order(Order { location, request: Request::FinishWithSavepoint, reply })
            }
            Input::Savepoint(location, reply) => {
                self.order(Order { location, request: Request::Savepoint, reply })
            }
            Input::Cancel => self.coordinator.handle_cancel(now),
        }
    }

    fn request(&mut self, now: Now, request: Request, waiting: Waiting) {
        self.waiting.insert(self.coordinator.handle_request(now, request), waiting);
    }

    fn order(&mut self, order: Order) {
        if self.savepoints >= MAX_SAVEPOINTS {
            return order
                .reply
                .send(Err(Refusal::TooManyRequests { limit: MAX_SAVEPOINTS }.into()));
        }
        self.savepoints += 1;
        let host = self.options.host.clone();
        self.start(async move {
            let to = savepoint::open(&host, &order.location).await;
            Event::Opened(order, to)
        });
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Send(command) => (self.outputs)(Output::Command(command)),
            Action::Commit(checkpoint) => self.commit(checkpoint),
            Action::Discard { id, parts } => self.store.discard(id, &parts, &self.cleaner),
            Action::Published(id) => {
                self.store.note_published(id);
                self.copy_savepoints(Some(id));
            }
            Action::Answer { request, result } => self.answer(request, result),
            Action::Record(stats) => self.record(stats),
            Action::End(end) => {
                self.ended = Some(match (self.store_stopped.clone(), end) {
                    (Some(error), _) => Err(error),
                    (None, End::Finished(id)) => Ok(Ending::Finished(id)),
                    (None, End::Stopped(id)) => Ok(Ending::Stopped(id)),
                    (None, End::Canceled) => Ok(Ending::Canceled),
                    (None, End::Failed(failure)) => Err(Error::Job(failure)),
                });
                // No more will be published, so these savepoints keep that for whoever resumes.
                self.copy_savepoints(None);
            }
            other => unreachable!("the driver asks for nothing that brings {other:?}"),
        }
    }

    fn commit(&mut self, mut checkpoint: Checkpoint) {
        checkpoint.job.clone_from(&self.options.job);
        checkpoint.settings.clone_from(&self.options.settings);
        let (store, cleaner) = (self.store.clone(), self.cleaner.clone());
        self.start(
            async move { Event::Committed(store.add(checkpoint, &cleaner).await.map(drop)) },
        );
    }

    fn committed(&mut self, now: Now, result: Result<(), StoreError>) {
        let result = match result {
            Ok(()) => CommitResult::Committed,
            Err(error) if error.is_stop() => {
                let cause = error.to_string();
                self.store_stopped.get_or_insert(error.into());
                CommitResult::OutcomeUnknown(cause)
            }
            Err(error) => CommitResult::Failed(error.to_string()),
        };
        self.coordinator.handle_commit(now, result);
    }

    fn record(&mut self, stats: CheckpointStats) {
        let id = stats.id;
        match &stats.status {
            CheckpointStatus::Committed => {
                tracing::debug!(checkpoint = %id, duration = ?stats.duration, "committed");
                self.sweep_if_due();
            }
            CheckpointStatus::Aborted(cause) => {
                self.sweeps.aborted(id);
                if cause.is_failure() {
                    tracing::warn!(checkpoint = %id, %cause, "checkpoint failed");
                    self.check_fence();
                }
            }
            _ => tracing::debug!(checkpoint = %id, "triggered"),
        }
        (self.outputs)(Output::Checkpoint(stats));
    }

    /// A replaced run's uploads can fail for ever, so that no commit would tell it.
    fn check_fence(&mut self) {
        if !std::mem::replace(&mut self.checking_fence, true) {
            let store = self.store.clone();
            self.start(async move { Event::FenceChecked(store.check_fence().await) });
        }
    }

    fn sweep_if_due(&mut self) {
        if self.store.all().first().is_some_and(|oldest| self.sweeps.begin(oldest.id)) {
            let sweep = orphans::sweep(self.store.clone(), self.cleaner.clone());
            self.start(sweep.map(|()| Event::Swept));
        }
    }

    fn answer(&mut self, request: RequestId, result: Result<CheckpointId, Refusal>) {
        let waiting = self.waiting.remove(&request).expect("each request is answered once");
        let is_let_in = !matches!(result, Err(Refusal::TooManyRequests { .. }));
        match (waiting, result) {
            (Waiting::Stop(reply), _) if is_let_in => {
                self.stops.push(Stop { reply, savepoint: None })
            }
            (Waiting::Checkpoint(reply) | Waiting::Stop(reply), result) => {
                reply.send(result.map_err(Into::into));
            }
            (Waiting::Savepoint(order, to), Ok(id)) => match self.store.pin(id) {
                Ok(pin) => self.pinned.push(Pinned { id, pin, order, to }),
                Err(error) => self.copied(order, id, Err(error.into())),
            },
            (Waiting::Savepoint(order, _), Err(refusal)) => {
                let (stops, Order { location, reply, .. }) = (order.stops(), order);
                self.savepoints -= 1;
                // A stop that was let in is refused only because the job fails or is canceled.
                if stops && is_let_in && refusal != Refusal::Ending {
                    self.stops.push(Stop { reply, savepoint: Some((location, Saved::NotBegun)) });
                } else {
                    reply.send(Err(refusal.into()));
                }
            }
        }
    }

    /// Starts the copies of the savepoints up to `published`, or of all.
    fn copy_savepoints(&mut self, published: Option<CheckpointId>) {
        let is_due = |pinned: &mut Pinned| published.is_none_or(|id| pinned.id <= id);
        for Pinned { id, pin, order, to } in Vec::from_iter(self.pinned.extract_if(.., is_due)) {
            self.copying += 1;
            (self.outputs)(Output::Copying(true));
            let copy = savepoint::copy(&self.options.host, pin, to);
            self.start(async move { Event::Copied(order, id, copy.await) });
        }
    }

    fn copied(&mut self, order: Order, id: CheckpointId, result: Result<(), Error>) {
        self.savepoints -= 1;
        match result {
            _ if order.stops() => {
                let saved = result.map_or_else(Saved::Failed, |()| Saved::Complete);
                self.stops
                    .push(Stop { reply: order.reply, savepoint: Some((order.location, saved)) });
            }
            Ok(()) => order.reply.send(Ok(id)),
            Err(error) => order.refuse(error),
        }
    }
}
