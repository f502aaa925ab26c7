use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdpoint_core::{
    Checkpoint, CheckpointId, CheckpointKind, Epoch, FileHandle, HistoryId, StatePart,
};
use holdpoint_shared_state_registry::RegistryError;

use crate::layout::{self, Written};
use crate::manifest::{Listed, Manifest, Mount};
use crate::{AfterCleanup, ClaimMode, Cleaner, Progress, Registry, StoreError};

pub(crate) const NO_BOUND: CheckpointId = CheckpointId::new(u64::MAX);

/// A checkpoint in the list.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) checkpoint: Arc<Checkpoint>,
    pub(crate) metadata: Option<FileHandle>,
}

impl Entry {
    pub(crate) fn id(&self) -> CheckpointId {
        self.checkpoint.id
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.metadata.as_ref().is_some_and(|file| layout::is_inherited(file.path()))
    }

    pub(crate) fn shared(&self) -> impl Iterator<Item = &FileHandle> {
        self.checkpoint.parts.iter().flat_map(|part| &part.shared)
    }

    /// The files that go with it, whatever other checkpoints do.
    fn exclusive(&self) -> impl Iterator<Item = String> {
        let private = self.checkpoint.parts.iter().flat_map(|part| &part.private);
        private.chain(&self.metadata).map(path)
    }

    fn listed(&self) -> Option<Listed> {
        Some(Listed { id: self.id(), metadata: self.metadata.clone()? })
    }
}

pub(super) fn path(file: &FileHandle) -> String {
    file.path().to_owned()
}

/// What a commit would make of the list.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) retained: Vec<Entry>,
    pub(crate) progress: Progress,
    pub(crate) mount: Option<Mount>,
    /// Whether it is the last, after which no checkpoint can come.
    pub(crate) closes: bool,
}

/// The list and its bookkeeping. It does no I/O.
#[derive(Debug)]
pub(crate) struct State {
    pub(crate) registry: Arc<Registry>,
    pub(crate) retained: Vec<Entry>,
    /// Subsumed, but pinned or waiting for its shared files to go.
    pub(crate) held: Vec<Entry>,
    pub(crate) pins: BTreeMap<CheckpointId, usize>,
    pub(crate) progress: Progress,
    pub(crate) mount: Option<Mount>,
    /// Why the store takes no more commits.
    pub(crate) stopped: Option<StoreError>,
    /// The leader's epoch, if the store gives out one.
    pub(super) epoch: Option<Epoch>,
    /// Shared files whose last use is below this have been released.
    pub(super) floor: CheckpointId,
    /// The private files and metadata of the retained and held checkpoints.
    pub(super) exclusive: BTreeSet<String>,
    /// The shared files of a claimed snapshot that are still in use.
    inherited: BTreeSet<String>,
    /// The private files of the checkpoints that are acknowledged in part.
    pub(super) pending: BTreeMap<CheckpointId, BTreeSet<String>>,
    /// Ids from `progress.next_id` on that have been given up, or offered to `add`.
    pub(super) ended: BTreeSet<CheckpointId>,
    /// The checkpoint whose commit has begun. It may be durable, so its files must stay.
    pub(super) committing: Option<Arc<Checkpoint>>,
    /// Files that go with the next commit's garbage.
    pub(super) leftovers: Vec<String>,
}

impl State {
    pub(crate) fn new(epoch: Option<Epoch>, progress: Progress, mount: Option<Mount>) -> Self {
        Self {
            registry: Arc::default(),
            retained: Vec::new(),
            held: Vec::new(),
            pins: BTreeMap::new(),
            progress,
            mount,
            stopped: None,
            epoch,
            floor: CheckpointId::new(0),
            exclusive: BTreeSet::new(),
            inherited: BTreeSet::new(),
            pending: BTreeMap::new(),
            ended: BTreeSet::new(),
            committing: None,
            leftovers: Vec::new(),
        }
    }

    pub(crate) fn fresh(nonce: u64) -> Self {
        Self::new(None, Progress::new(HistoryId::new(nonce)), None)
    }

    /// Takes in recovered checkpoints. Of the `held`, only a waiting savepoint is still wanted.
    pub(crate) fn recover(
        &mut self,
        retained: Vec<Entry>,
        held: Vec<Entry>,
    ) -> Result<(), RegistryError> {
        retained.iter().try_for_each(|entry| self.register_restored(entry, self.is_claimed()))?;
        self.retained = retained;
        self.held = held.into_iter().filter(|entry| self.is_waiting(entry)).collect();
        self.exclusive =
            self.retained.iter().chain(&self.held).flat_map(Entry::exclusive).collect();
        self.floor = self.bound().unwrap_or(self.floor);
        if !self.is_claimed() {
            self.forget_outgrown_snapshot();
        }
        Ok(())
    }

    /// The state of the next leader in this process, who also gets what this one leaves undone.
    pub(crate) fn hand_over(&mut self) -> Self {
        let mut next = Self::new(self.epoch, self.progress, self.mount.clone());
        next.recover(self.retained.clone(), self.held.clone())
            .expect("one registry has accepted these files together");
        next.leftovers = std::mem::take(&mut self.leftovers);
        next.leftovers.extend(std::mem::take(&mut self.pending).into_values().flatten());
        next.leftovers.extend(self.held.iter().flat_map(Entry::exclusive));
        next.leftovers.extend(self.registry.last_used_by(|_| true).iter().map(path));
        // Those that are retained go in their own time.
        let leftovers = std::mem::take(&mut next.leftovers);
        next.leftovers = leftovers.into_iter().filter(|path| !next.needs(path)).collect();
        next
    }

    pub(crate) fn register_restored(
        &mut self,
        entry: &Entry,
        claimed: bool,
    ) -> Result<(), RegistryError> {
        let (inherited, own): (Vec<_>, Vec<_>) =
            entry.shared().partition(|file| layout::is_inherited(file.path()));
        let mode = if claimed { ClaimMode::Claim } else { ClaimMode::NoClaim };
        if claimed {
            self.inherited.extend(inherited.iter().copied().map(path));
        }
        self.registry.register_restored(entry.id(), inherited, mode)?;
        self.registry.register(entry.id(), own)
    }

    pub(crate) fn unchanged(&self) -> Change {
        let (retained, mount) = (self.retained.clone(), self.mount.clone());
        Change { retained, progress: self.progress, mount, closes: false }
    }

    pub(crate) fn manifest(&self, change: &Change, epoch: Epoch) -> Manifest {
        let stays = |id| change.retained.iter().any(|entry| entry.id() == id);
        let leaving = self.held.iter().chain(&self.retained).filter(|entry| !stays(entry.id()));
        let held = leaving.filter(|entry| self.is_pinned(entry) || self.is_waiting(entry));
        // A registered file that no retained checkpoint names can still be named by a later one.
        let unsettled = self.registry.last_used_by(|id| !stays(id));
        let written = unsettled.iter().filter_map(|file| Written::parse(file.path()));
        let open = written.fold(Written { epoch, checkpoint: self.floor }, Written::min);
        Manifest {
            progress: change.progress,
            retained: change.retained.iter().filter_map(Entry::listed).collect(),
            held: held.filter_map(Entry::listed).collect(),
            snapshot: change.mount.clone(),
            settled_below: if change.closes {
                Written { epoch, checkpoint: NO_BOUND }
            } else {
                open
            },
        }
    }

    /// Makes a committed change. Returns the newest checkpoint that it subsumes.
    pub(crate) fn apply(&mut self, change: Change) -> Option<Arc<Checkpoint>> {
        let has = |list: &[Entry], id| list.iter().any(|entry: &Entry| entry.id() == id);
        let added = change.retained.iter().filter(|entry| !has(&self.retained, entry.id()));
        self.exclusive.extend(added.flat_map(Entry::exclusive));
        let mut subsumed = std::mem::replace(&mut self.retained, change.retained);
        subsumed.retain(|entry| !has(&self.retained, entry.id()));
        let newest = subsumed.last().map(|entry| entry.checkpoint.clone());
        self.held.extend(subsumed);
        // Output may have been confirmed while the commit was on its way.
        let published = self.progress.published.max(change.progress.published);
        (self.progress, self.mount) = (Progress { published, ..change.progress }, change.mount);
        self.committing = None;
        self.ended = self.ended.split_off(&self.progress.next_id);
        if change.closes {
            self.stopped = Some(StoreError::ShutDown);
        }
        newest
    }

    /// Hands over all that the committed list does not need.
    pub(crate) fn clean(&mut self, cleaner: &Cleaner, after: AfterCleanup) {
        let closed = self.stopped == Some(StoreError::ShutDown);
        let was_in_use = self.uses_snapshot();
        let mut garbage = std::mem::take(&mut self.leftovers);
        let still_pending = if closed { NO_BOUND } else { self.progress.next_id };
        let still_pending = self.pending.split_off(&still_pending);
        garbage.extend(std::mem::replace(&mut self.pending, still_pending).into_values().flatten());
        garbage.retain(|path| !self.needs(path));

        let released = if closed { self.release_all_unneeded() } else { self.release() };
        for path in &released {
            self.inherited.remove(path);
        }
        garbage.extend(released);
        for entry in std::mem::take(&mut self.held) {
            if self.is_pinned(&entry) || self.is_waiting(&entry) {
                self.held.push(entry);
            } else {
                garbage.extend(entry.exclusive().filter(|path| self.exclusive.remove(path)));
            }
        }

        garbage.retain(|path| self.is_claimed() || !layout::is_inherited(path));
        let is_savepoint = self.mount.as_ref().is_some_and(|mount| !mount.is_job);
        if self.is_claimed() && is_savepoint && was_in_use && !self.uses_snapshot() {
            // The marker goes last: while it is there, a sweep may finish what a crash interrupts.
            let again = cleaner.clone();
            let marker = layout::inherited_path(layout::CLAIM);
            cleaner.discard_then(garbage, move || again.discard_then([marker], after));
        } else {
            cleaner.discard_then(garbage, after);
        }
    }

    fn release(&mut self) -> Vec<String> {
        let Some(bound) = self.bound() else { return Vec::new() };
        self.floor = self.floor.max(bound);
        self.registry.release_below(self.floor).iter().map(path).collect()
    }

    /// With no checkpoint to come, a file's last use no longer keeps it.
    fn release_all_unneeded(&mut self) -> Vec<String> {
        self.floor = NO_BOUND;
        let pinned = self.held.iter().filter(|entry| self.is_pinned(entry));
        for entry in self.retained.iter().chain(pinned) {
            self.registry.register(NO_BOUND, entry.shared()).expect("its files are registered");
        }
        self.registry.release_below(NO_BOUND).iter().map(path).collect()
    }

    /// The oldest checkpoint whose shared files the job both owns and needs.
    fn bound(&self) -> Option<CheckpointId> {
        let owned = self.retained.iter().filter(|entry| self.is_claimed() || !entry.is_inherited());
        owned.map(Entry::id).chain(self.pins.keys().copied()).min()
    }

    pub(crate) fn settled_below(&self, epoch: Epoch) -> Written {
        Written { epoch, checkpoint: self.floor }
    }

    /// Whether a checkpoint that is retained, held or being committed may need the file.
    pub(crate) fn needs(&self, path: &str) -> bool {
        let names = |part: &StatePart| part.private.iter().any(|file| file.path() == path);
        self.exclusive.contains(path)
            || self.registry.contains(path)
            || self.committing.as_ref().is_some_and(|next| next.parts.iter().any(names))
    }

    pub(crate) fn uses_snapshot(&self) -> bool {
        !self.inherited.is_empty()
            || self.retained.iter().chain(&self.held).any(Entry::is_inherited)
    }

    /// Drops the mount once nothing is left to do there, so that its location may go for good.
    pub(crate) fn forget_outgrown_snapshot(&mut self) {
        let mut files = self.retained.iter().flat_map(Entry::shared);
        if !self.uses_snapshot() && !files.any(|file| layout::is_inherited(file.path())) {
            self.mount = None;
        }
    }

    fn is_claimed(&self) -> bool {
        self.mount.as_ref().is_some_and(|mount| mount.claim.is_some())
    }

    fn is_pinned(&self, entry: &Entry) -> bool {
        self.pins.contains_key(&entry.id())
    }

    /// A claimed savepoint keeps its description for as long as any of its files is in use.
    fn is_waiting(&self, entry: &Entry) -> bool {
        entry.is_inherited()
            && entry.checkpoint.kind == CheckpointKind::Savepoint
            && !self.inherited.is_empty()
    }
}
