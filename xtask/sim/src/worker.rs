//! A worker: the real keyed state and the file sink's real commit logic, fed by messages.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::{AbortHandle, Abortable};
use futures::{FutureExt, StreamExt};
use holdpoint_connector_file::OutputError;
use holdpoint_connector_file::staging::{
    FileCommit, FilePublisher, OutputFolder, SealedFile, StagingWriter,
};
use holdpoint_coordinator::{Barrier, EndMode, Report};
use holdpoint_core::{CheckpointId, StatePart};
use holdpoint_driver::Ledger;
use holdpoint_keyed_state::Upload;
use holdpoint_storage::FileNames;
use parking_lot::Mutex;

use crate::accounts::Accounts;
use crate::parts;
use crate::process::Run;
use crate::workload::{Record, final_line};
use crate::world::{Hazard, OUTPUT};

pub(crate) enum Message {
    Record(Record),
    /// With the source's position.
    Barrier(Barrier, usize),
    Committed(CheckpointId),
    Aborted(CheckpointId),
}

/// The half of the sink that works off the worker.
struct Staging {
    publisher: FilePublisher,
    sealed: VecDeque<(CheckpointId, SealedFile)>,
    ledger: Ledger<FileCommit>,
}

impl Staging {
    /// Prepares all that was sealed up to `id`, for aborted checkpoints too.
    fn prepare(&mut self, worker: u32, id: CheckpointId) -> Result<StatePart, OutputError> {
        while let Some((at, file)) = self.sealed.front_mut().filter(|(at, _)| *at <= id) {
            self.ledger.prepared(*at, self.publisher.prepare(file)?);
            self.sealed.pop_front();
        }
        let commits = self.ledger.unpublished().filter(|(at, _)| *at <= id);
        Ok(parts::sink_part(worker, &Vec::from_iter(commits.map(|(_, commit)| commit))))
    }
}

/// What a worker shares with its async phases.
struct Shared {
    run: Arc<Run>,
    worker: u32,
    names: FileNames,
    staging: Mutex<Staging>,
}

struct Worker {
    shared: Arc<Shared>,
    accounts: Accounts,
    writer: StagingWriter,
    flushed: bool,
    async_phases: BTreeMap<CheckpointId, AbortHandle>,
}

pub(crate) async fn run(run: Arc<Run>, worker: u32, mut mailbox: UnboundedReceiver<Message>) {
    let work = async {
        let mut worker = Worker::open(run.clone(), worker).await?;
        loop {
            run.machine.world.pause().await;
            // Capture goes on in slices between messages, so that writes overtake it.
            let mut message = mailbox.next().now_or_never();
            if message.is_none() {
                worker.accounts.state.work()?;
                message = mailbox.next().now_or_never();
            }
            let message = match message {
                Some(message) => message,
                None => {
                    while worker.accounts.state.work()? {}
                    mailbox.next().await
                }
            };
            let Some(message) = message else { return anyhow::Ok(()) };
            worker.take(message)?;
            worker.accounts.state.work()?;
        }
    };
    if let Err(error) = work.await {
        run.report(Report::Failed { worker, cause: format!("{error:#}") });
    }
}

impl Worker {
    async fn open(run: Arc<Run>, worker: u32) -> Result<Self> {
        let (plan, workers) = (&run.plan, run.workers.len() as u32);
        let accounts = Accounts::restore((worker, workers), &run.storage, plan.restored.as_ref());
        let accounts = accounts.await?;
        let folder = OutputFolder::new(OUTPUT).file_system(Arc::new(run.machine.clone()));
        let (writer, publisher) = folder.open(plan.history, plan.epoch, worker as usize)?;
        let is_mine = |old: u32| old % workers == worker;
        if let Some(checkpoint) = plan.restored.as_ref().filter(|_| !plan.published) {
            for commit in parts::commits(&*run.storage, checkpoint, is_mine).await? {
                run.machine.world.count("commits published at a restore");
                publisher.publish(&commit)?;
            }
        }
        run.machine.world.pause().await;
        publisher.discard_stale(|old| is_mine(old as u32))?;

        let staging = Staging { publisher, sealed: VecDeque::new(), ledger: Ledger::default() };
        let (names, flushed) = (FileNames::new(plan.epoch, worker), plan.finished);
        let shared = Arc::new(Shared { run, worker, names, staging: Mutex::new(staging) });
        Ok(Self { shared, accounts, writer, flushed, async_phases: BTreeMap::new() })
    }

    fn take(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Record(record) => {
                let line = self.accounts.apply(&record)?;
                self.write(line)?;
            }
            Message::Barrier(barrier, position) => self.sync_phase(barrier, position)?,
            Message::Aborted(id) => {
                self.async_phases.remove(&id).iter().for_each(AbortHandle::abort)
            }
            Message::Committed(id) => {
                let Shared { run, worker, staging, .. } = &*self.shared;
                let Staging { publisher, ledger, .. } = &mut *staging.lock();
                ledger.publish(id, |commit| publisher.publish(commit))?;
                run.report_unreliably(Report::Published { id, worker: *worker });
            }
        }
        Ok(())
    }

    fn write(&mut self, line: String) -> Result<(), OutputError> {
        self.writer.write((line + "\n").as_bytes())
    }

    fn sync_phase(&mut self, Barrier { id, ending, .. }: Barrier, position: usize) -> Result<()> {
        if ending == Some(EndMode::Finish) && !std::mem::replace(&mut self.flushed, true) {
            for (key, account) in self.accounts.all()? {
                self.write(final_line(key, &account))?;
            }
        }
        self.shared.staging.lock().sealed.extend(self.writer.seal().map(|file| (id, file)));
        let (upload, shared) = (self.accounts.state.barrier(id), self.shared.clone());
        let (abort, aborted) = AbortHandle::new_pair();
        self.async_phases.insert(id, abort);
        self.shared.run.spawner.spawn(async move {
            let (worker, mut parts) = (shared.worker, Vec::new());
            let saved =
                Abortable::new(shared.async_phase(id, position, upload, &mut parts), aborted);
            let report = match saved.await.unwrap_or_else(|aborted| Err(aborted.into())) {
                Ok(()) => Report::Acknowledged { id, worker, parts, steps: Vec::new() },
                Err(error) if error.is::<OutputError>() => {
                    return shared
                        .run
                        .report(Report::Failed { worker, cause: format!("{error:#}") });
                }
                Err(error) => Report::Declined {
                    id,
                    worker,
                    step: "any".into(),
                    cause: error.to_string(),
                    parts,
                },
            };
            shared.run.report_unreliably(report);
        });
        Ok(())
    }
}

impl Shared {
    async fn async_phase(
        &self,
        id: CheckpointId,
        position: usize,
        upload: Upload,
        parts: &mut Vec<StatePart>,
    ) -> Result<()> {
        let (storage, world) = (&self.run.storage, &self.run.machine.world);
        if self.worker == 0 {
            parts.push(parts::source_part(&**storage, self.names.next(id), position).await?);
        }
        parts.push(upload.run(storage.clone(), self.names.clone()).await?);
        world.pause().await;
        if world.strikes(Hazard::HookError) {
            bail!("a hook failed");
        }
        parts.push(self.staging.lock().prepare(self.worker, id)?);
        Ok(())
    }
}
