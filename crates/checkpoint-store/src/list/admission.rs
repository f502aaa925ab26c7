//! Which files a pending checkpoint may name, and what happens to them if it never completes.

use std::collections::BTreeSet;

use holdpoint_core::{Checkpoint, CheckpointId, FileHandle, StatePart};

use super::State;
use super::state::path;
use crate::layout::{self, Written};
use crate::{Cleaner, Refusal, StoreError};

/// What a name says about a file that no checkpoint in the list has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Newcomer {
    Welcome,
    /// This leader's upload, for a checkpoint so old that a sweep may have taken it.
    Stale,
    /// Not a file that this leader's workers can have written.
    Foreign,
}

impl State {
    fn judge(&self, path: &str) -> Newcomer {
        if !layout::may_hold_state(path) || layout::is_inherited(path) {
            return Newcomer::Foreign;
        }
        match Written::parse(path) {
            Some(written) if self.epoch.is_some_and(|ours| ours != written.epoch) => {
                Newcomer::Foreign
            }
            Some(written) if written.checkpoint < self.floor => Newcomer::Stale,
            _ if self.exclusive.contains(path) => Newcomer::Foreign,
            _ => Newcomer::Welcome,
        }
    }

    pub(super) fn is_pending(&self, id: CheckpointId) -> bool {
        id >= self.progress.next_id && !self.ended.contains(&id)
    }

    fn register_shared(&mut self, id: CheckpointId, part: &StatePart) -> Result<(), Refusal> {
        let mut stale = Vec::new();
        let registered = self.registry.register_if(id, &part.shared, |file| {
            let verdict = self.judge(file.path());
            if verdict == Newcomer::Stale {
                stale.push(path(file));
            }
            verdict == Newcomer::Welcome
        });
        self.leftovers.extend(stale);
        registered.map_err(Refusal::SharedFile)
    }

    fn check_private(&self, file: &FileHandle) -> Result<(), Refusal> {
        let problem = match self.judge(file.path()) {
            Newcomer::Welcome if !self.registry.contains(file.path()) => return Ok(()),
            Newcomer::Stale => "was written for a subsumed checkpoint, and may have been deleted",
            _ => "is not a new file of this run, so it cannot be private",
        };
        Err(Refusal::file(file.path(), problem))
    }

    fn admit(&mut self, id: CheckpointId, parts: &[StatePart]) -> Result<(), Refusal> {
        parts.iter().try_for_each(|part| self.register_shared(id, part))?;
        let private = || parts.iter().flat_map(|part| &part.private);
        private().try_for_each(|file| self.check_private(file))?;
        let is_taken = |file: &&FileHandle| {
            self.pending.iter().any(|(other, files)| *other != id && files.contains(file.path()))
        };
        if let Some(file) = private().find(is_taken) {
            return Err(Refusal::file(file.path(), "is another checkpoint's"));
        }
        self.pending.entry(id).or_default().extend(private().map(path));
        Ok(())
    }

    /// Takes in parts of a pending checkpoint, or discards it.
    pub(super) fn acknowledge(
        &mut self,
        id: CheckpointId,
        parts: &[StatePart],
        cleaner: &Cleaner,
    ) -> Result<(), StoreError> {
        let admitted =
            if self.is_pending(id) { self.admit(id, parts) } else { Err(Refusal::NotPending) };
        admitted.map_err(|reason| {
            self.discard(id, parts, cleaner);
            StoreError::Refused { id, reason }
        })
    }

    pub(super) fn discard(&mut self, id: CheckpointId, parts: &[StatePart], cleaner: &Cleaner) {
        // The next leader's sweep takes what is left; it alone knows what was committed.
        if self.stopped.as_ref().is_some_and(|stop| *stop != StoreError::ShutDown) {
            return;
        }
        if id >= self.progress.next_id {
            self.ended.insert(id);
        }
        let mut garbage: BTreeSet<_> = self.pending.remove(&id).unwrap_or_default();
        for part in parts {
            // A refused file has been released before, or is not this job's to delete.
            let _ = self.register_shared(id, part);
            garbage.extend(part.private.iter().map(path));
        }
        if self.stopped.is_some() {
            garbage.extend(std::mem::take(&mut self.leftovers));
            garbage.extend(self.registry.release_below(self.floor).iter().map(path));
        }
        let is_pending = |path: &str| self.pending.values().any(|files| files.contains(path));
        garbage.retain(|path| {
            self.judge(path) != Newcomer::Foreign && !self.needs(path) && !is_pending(path)
        });
        cleaner.discard(garbage);
    }

    /// From here on the checkpoint's files stay until [`abandon`](Self::abandon) or a commit.
    pub(super) fn begin_commit(&mut self, checkpoint: &std::sync::Arc<Checkpoint>) {
        self.ended.insert(checkpoint.id);
        self.committing = Some(checkpoint.clone());
    }

    /// Discards the checkpoint whose commit has certainly failed.
    pub(super) fn abandon(&mut self, cleaner: &Cleaner) {
        if let Some(checkpoint) = self.committing.take() {
            self.discard(checkpoint.id, &checkpoint.parts, cleaner);
        }
    }
}
