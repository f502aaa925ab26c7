//! Stands in for a coordinator: it passes each step on, and leaves every decision to the store.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::executor::block_on;
use futures::future::select;
use holdpoint_checkpoint_store::{
    CheckpointStore, ClaimMode, DurableStore, EmbeddedStore, Snapshot, StandaloneStore, StoreError,
    StoreOptions, cleaner_for,
};
use holdpoint_cleaner::{Cleaner, CleanerTask};
use holdpoint_core::{Checkpoint, CheckpointId, CheckpointKind, FileHandle, StatePart, Timestamp};
use holdpoint_storage::FileNames;

use crate::files::Files;
use crate::history::{History, Named, Outcome, Step, StepOutcome, StoreKind};

pub(crate) fn play(history: &History) -> Outcome {
    let mut outcome = Outcome { id: history.id.clone(), ..Outcome::default() };
    let played = block_on(async {
        let mut player = Player::new(history);
        player.lead().await?;
        for (index, step) in history.steps.iter().enumerate() {
            outcome.steps.push(player.step(step).await.with_context(|| format!("step {index}"))?);
        }
        anyhow::Ok(())
    });
    Outcome { error: played.err().map(|error| format!("{error:#}")), ..outcome }
}

enum Savepoint {
    Pending(Vec<FileHandle>),
    Ended,
}

struct Player<'a> {
    history: &'a History,
    max_retained: NonZeroUsize,
    files: Files,
    cleaner: Cleaner,
    cleaning: CleanerTask,
    leader: Option<Arc<dyn CheckpointStore>>,
    /// Outlives its leader, to be handed to the next.
    embedded: Option<Arc<EmbeddedStore>>,
    /// The durable store sweeps by name; the others get names that tell them nothing.
    names: Option<FileNames>,
    serial: u64,
    acknowledged: BTreeMap<CheckpointId, Vec<StatePart>>,
    savepoints: BTreeMap<CheckpointId, Savepoint>,
}

impl<'a> Player<'a> {
    fn new(history: &'a History) -> Self {
        let files = Files::new();
        let (cleaner, cleaning) = cleaner_for(files.mounted()).build();
        Self {
            history,
            max_retained: history.max_retained,
            files,
            cleaner,
            cleaning,
            leader: None,
            embedded: None,
            names: None,
            serial: 0,
            acknowledged: BTreeMap::new(),
            savepoints: BTreeMap::new(),
        }
    }

    async fn lead(&mut self) -> Result<()> {
        let (own, snapshot) = (self.files.own.clone(), self.files.snapshot.clone());
        let options = StoreOptions::default()
            .max_retained(self.max_retained)
            .retention(self.history.retention)
            .opener(move |_| Ok(snapshot.clone()));
        self.leader = Some(match self.history.store {
            StoreKind::Standalone => Arc::new(StandaloneStore::new(options).externalize_to(own)),
            StoreKind::Embedded => {
                let store = match &self.embedded {
                    Some(previous) => previous.hand_over(options)?,
                    None => EmbeddedStore::new(options).externalize_to(own),
                };
                self.embedded.insert(Arc::new(store)).clone()
            }
            StoreKind::Default => {
                let store = DurableStore::open(own, options).await?;
                store.sweep(&self.cleaner).await?;
                self.names = Some(FileNames::new(store.epoch(), 0));
                Arc::new(store)
            }
        });
        Ok(())
    }

    async fn step(&mut self, step: &Step) -> Result<StepOutcome> {
        let mut outcome = StepOutcome::default();
        match self.pass_on(step).await {
            Ok(subsumed) => outcome.subsumed = subsumed,
            Err(error) => match error.downcast_ref() {
                Some(StoreError::Refused { .. }) => outcome.refused = Some(error.to_string()),
                _ => return Err(error),
            },
        }
        select(pin!(self.cleaner.idle()), &mut self.cleaning).await;
        outcome.deleted = self.files.deleted().await;
        if let Some(store) = &self.leader {
            outcome.retained = store.all().iter().map(|checkpoint| checkpoint.id).collect();
            outcome.latest = store.latest_id();
        }
        Ok(outcome)
    }

    /// Returns the checkpoint that the step subsumes.
    async fn pass_on(&mut self, step: &Step) -> Result<Option<CheckpointId>> {
        match step {
            Step::Restore(named) => self.restore(named).await?,
            Step::Begin(Named { id, savepoint: true, .. }) => {
                self.savepoints.insert(*id, Savepoint::Pending(Vec::new()));
            }
            Step::Begin(_) => {}
            Step::Ack(named) => self.acknowledge(named).await?,
            Step::Complete(Named { id, .. }) => return self.complete(*id).await,
            Step::Abort(Named { id, .. }) => self.abort(*id)?,
            Step::Crash => self.resign(),
            Step::Shutdown { status } => {
                for id in Vec::from_iter(self.savepoints.keys().copied()) {
                    self.abort(id)?;
                }
                self.store()?.shut_down(*status, &self.cleaner).await?;
                self.resign();
            }
            Step::Recover { max_retained } => {
                self.max_retained = max_retained.unwrap_or(self.max_retained);
                self.lead().await?;
            }
        }
        Ok(None)
    }

    fn store(&self) -> Result<Arc<dyn CheckpointStore>> {
        self.leader.clone().context("there is no leader; `recover` comes first")
    }

    fn resign(&mut self) {
        self.leader = None;
        self.acknowledged.clear();
        self.savepoints.clear();
    }

    async fn restore(&mut self, named: &Named) -> Result<()> {
        let mut part = StatePart::new("step", 0);
        part.shared = self.files.in_snapshot(&named.shared).await?;
        part.private = self.files.in_snapshot(&named.private).await?;
        let mut checkpoint = checkpoint(named.id, vec![part]);
        if named.savepoint {
            checkpoint.kind = CheckpointKind::Savepoint;
        }
        let snapshot = Snapshot::write(self.files.snapshot.clone(), checkpoint).await?;
        self.files.watch_snapshot_metadata(named.id);
        let mode = if self.history.claim { ClaimMode::Claim } else { ClaimMode::NoClaim };
        Ok(self.store()?.restore(&snapshot, mode).await?)
    }

    async fn acknowledge(&mut self, named: &Named) -> Result<()> {
        let (store, id) = (self.store()?, named.id);
        // A late upload can serve no checkpoint before the next.
        let first_user = store.latest_id().map_or(id, |latest| id.max(latest.next()));
        let mut new_path = || {
            self.serial += 1;
            self.names.as_ref().map_or(format!("files/{}", self.serial), |n| n.next(first_user))
        };
        let mut part = StatePart::new("step", 0);
        part.shared = self.files.named(&named.shared, &mut new_path).await?;
        part.private = self.files.named(&named.private, &mut new_path).await?;
        let reused = self.files.named(&named.reused, &mut new_path).await?;
        if let Some(savepoint) = self.savepoints.get_mut(&id) {
            match savepoint {
                // A savepoint shares nothing.
                Savepoint::Pending(files) => files.extend(part.files().cloned()),
                Savepoint::Ended => store.discard(id, &[part], &self.cleaner),
            }
            return Ok(());
        }
        // A placeholder that does not resolve is passed on in full, for the store to refuse.
        let resolved = store.registry()?.reuse(id, reused.iter().map(FileHandle::path));
        part.shared.extend(resolved.unwrap_or(reused));
        self.acknowledged.entry(id).or_default().push(part.clone());
        Ok(store.acknowledge(id, &part, &self.cleaner)?)
    }

    async fn complete(&mut self, id: CheckpointId) -> Result<Option<CheckpointId>> {
        if let Some(files) = self.end_savepoint(id) {
            return self.files.hand_to_user(&files).await.map(|()| None);
        }
        let checkpoint = checkpoint(id, self.acknowledged.remove(&id).unwrap_or_default());
        let subsumed = self.store()?.add(checkpoint, &self.cleaner).await?;
        self.files.watch_metadata(id).await?;
        Ok(subsumed.map(|checkpoint| checkpoint.id))
    }

    fn abort(&mut self, id: CheckpointId) -> Result<()> {
        let mut part = StatePart::new("step", 0);
        part.private = self.end_savepoint(id).unwrap_or_default();
        self.store()?.discard(id, &[part], &self.cleaner);
        Ok(())
    }

    /// The files that savepoint `id` has pending, or `None` if `id` is a checkpoint.
    fn end_savepoint(&mut self, id: CheckpointId) -> Option<Vec<FileHandle>> {
        match std::mem::replace(self.savepoints.get_mut(&id)?, Savepoint::Ended) {
            Savepoint::Pending(files) => Some(files),
            Savepoint::Ended => Some(Vec::new()),
        }
    }
}

fn checkpoint(id: CheckpointId, parts: Vec<StatePart>) -> Checkpoint {
    let mut checkpoint = Checkpoint::new(id, Timestamp::default());
    checkpoint.parts = parts;
    checkpoint
}
