//! Finds the files that should be in a location, even if its manifest is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdpoint_checkpoint_store::{Catalog, Snapshot};
use holdpoint_core::{Checkpoint, CheckpointId, Epoch, FileHandle};
use holdpoint_storage::{FileName, Storage, StorageError};

use crate::checkpoints::EPOCHS;
use crate::{Checkpoints, Error};

const MANIFESTS: &str = "manifests";
const METADATA: &str = "metadata";
const SAVEPOINT: &str = "savepoint";
const SAVEPOINT_DATA: &str = "data";

/// A stray marker with a huge number must not make the report endless.
const MAX_LOST_MARKERS: usize = 100;

pub(super) struct Survey {
    pub(super) storage: Arc<dyn Storage>,
    /// Oldest first.
    pub(super) checkpoints: Vec<Needs>,
    /// All files with a name that holdpoint gives, needed or not.
    pub(super) others: Vec<FileHandle>,
    /// Why the manifest, or the savepoint's description, is of no use.
    pub(super) lost_list: Option<StorageError>,
    pub(super) lost_markers: Vec<StorageError>,
    pub(super) stepped_back_to: Option<CheckpointId>,
}

/// The files that one checkpoint needs, as far as they are known.
pub(super) struct Needs {
    pub(super) id: CheckpointId,
    metadata: FileHandle,
    pub(super) files: BTreeSet<FileHandle>,
    pub(super) unreadable: Option<StorageError>,
    has_opaque_files: bool,
}

impl Needs {
    fn new(
        id: CheckpointId,
        metadata: FileHandle,
        checkpoint: Result<Arc<Checkpoint>, StorageError>,
    ) -> Self {
        let files = checkpoint.iter().flat_map(|checkpoint| checkpoint.files()).cloned().collect();
        let has_opaque_files = checkpoint.as_ref().is_ok_and(|it| it.opaque_files);
        Self { id, metadata, files, unreadable: checkpoint.err(), has_opaque_files }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.metadata == other.metadata
    }
}

impl Survey {
    pub(super) async fn take(location: &Checkpoints) -> Result<Self, Error> {
        let storage = location.storage.clone();
        // Listed first: a job writes a manifest before any state, so state without one is a loss.
        let mut others = Vec::new();
        for folder in [FileName::FOLDER, SAVEPOINT_DATA, METADATA, MANIFESTS, EPOCHS] {
            others.extend(storage.list(folder).await?);
        }
        others.retain(|file| numbers(file).is_some() || is_savepoint_data(file));
        let has = |folder| others.iter().any(|file| is_in(file, folder));
        let missing = |path| Err(StorageError::not_found(storage.describe(path)));
        let catalog = match location.catalog().await {
            Ok(Some(catalog)) => Ok(Some(catalog)),
            Ok(None) | Err(Error::Empty { .. }) if has(FileName::FOLDER) => missing(MANIFESTS),
            Err(Error::Empty { .. }) if has(SAVEPOINT_DATA) => missing(SAVEPOINT),
            Ok(None) => Ok(None),
            Err(Error::Storage(error)) if !error.is_retriable() => Err(error),
            Err(error) => return Err(error),
        };
        let lost_list = catalog.as_ref().err().cloned();
        let (checkpoints, lost_markers) = (Vec::new(), Vec::new());
        let mut survey =
            Self { storage, checkpoints, others, lost_list, lost_markers, stepped_back_to: None };
        match &catalog {
            Ok(Some(catalog)) => survey.follow(catalog).await?,
            Ok(None) => {}
            Err(_) => survey.search().await?,
        }
        survey.find_lost_markers(catalog.ok().flatten().and_then(|found| found.epoch())).await?;
        Ok(survey)
    }

    /// The newest checkpoint's come first, since that is the one that a job needs.
    pub(super) fn files(&self) -> impl Iterator<Item = &FileHandle> {
        self.checkpoints.iter().rev().flat_map(|needs| &needs.files).chain(&self.others)
    }

    /// Whether `file` may be in an engine's own format. No checkpoint says so of an orphan.
    pub(super) fn is_opaque(&self, file: &FileHandle) -> bool {
        let is_state = is_in(file, FileName::FOLDER) || is_in(file, SAVEPOINT_DATA);
        let mut opaque = self.checkpoints.iter().filter(|needs| needs.has_opaque_files);
        opaque.any(|needs| is_state || needs.files.contains(file))
    }

    async fn follow(&mut self, catalog: &Catalog) -> Result<(), Error> {
        self.storage = catalog.storage().clone();
        self.stepped_back_to = catalog.progress().and_then(|progress| progress.stepped_back_to);
        self.others.extend(catalog.control_files().await.map_err(Error::store)?);
        for entry in catalog.entries().iter().cloned() {
            self.others.push(entry.metadata.clone());
            self.checkpoints.push(Needs::new(entry.id, entry.metadata, entry.checkpoint));
        }
        Ok(())
    }

    /// Finds the checkpoints as a job does that steps back without a manifest: by their metadata,
    /// taking the later epoch's where an id was used twice.
    async fn search(&mut self) -> Result<(), Error> {
        let mut found = BTreeMap::new();
        for file in self.others.iter().filter(|file| is_in(file, METADATA)) {
            if let Some(&[epoch, id]) = numbers(file).as_deref() {
                let newest = found.entry(id).or_insert((epoch, file));
                *newest = (epoch, file).max(*newest);
            }
        }
        for (id, (_, file)) in found {
            let read = Snapshot::read_metadata(self.storage.clone(), file.path()).await;
            let checkpoint = match read.map_err(Error::store) {
                Ok(snapshot) => Ok(snapshot.checkpoint().clone()),
                Err(Error::Storage(error)) if !error.is_retriable() => Err(error),
                Err(error) => return Err(error),
            };
            self.checkpoints.push(Needs::new(CheckpointId::new(id), file.clone(), checkpoint));
        }
        Ok(())
    }

    /// Markers are never deleted and have no gaps, up to the manifest's epoch at least.
    async fn find_lost_markers(&mut self, epoch: Option<Epoch>) -> Result<(), StorageError> {
        let markers = self.others.iter().filter(|file| is_in(file, EPOCHS));
        let listed: BTreeSet<_> = markers.filter_map(|file| numbers(file)?.pop()).collect();
        let highest = listed.last().copied().max(epoch.map(Epoch::get)).unwrap_or(0);
        for epoch in (1..=highest).filter(|epoch| !listed.contains(epoch)).take(MAX_LOST_MARKERS) {
            match self.storage.size(&format!("{EPOCHS}/{epoch}")).await {
                Err(error) if error.is_retriable() => return Err(error),
                found => self.lost_markers.extend(found.err()),
            }
        }
        Ok(())
    }
}

fn is_in(file: &FileHandle, folder: &str) -> bool {
    file.path().split_once('/').is_some_and(|(first, _)| first == folder)
}

/// Whether it has a name such as `data/916fe41837cc6520-1`: a nonce, and a number.
fn is_savepoint_data(file: &FileHandle) -> bool {
    let name = file.path().split_once('/').filter(|(folder, _)| *folder == SAVEPOINT_DATA);
    name.and_then(|(_, name)| name.split_once('-')).is_some_and(|(nonce, serial)| {
        u64::from_str_radix(nonce, 16).is_ok() && serial.parse::<u64>().is_ok()
    })
}

/// The numbers in a name such as `metadata/2-17`. Unfinished writes and others' files have none.
fn numbers(file: &FileHandle) -> Option<Vec<u64>> {
    file.path().split_once('/')?.1.split('-').map(|digits| digits.parse().ok()).collect()
}
