use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use holdpoint_core::{Checkpoint, CheckpointId, Epoch, FileHandle};
use holdpoint_storage::{Bytes, Storage, StorageError};

use crate::fence;
use crate::layout::{self, CLAIM, Horizon, MANIFESTS, ManifestName, SAVEPOINT};
use crate::manifest::{self, Listed, Manifest, READ_ATTEMPTS};
use crate::metadata::{self, Metadata, Record, if_there};
use crate::{Progress, Snapshot, StoreError, StoreOptions, claim};

/// What a job's checkpoint location or a savepoint held at one moment.
///
/// Reading it claims no epoch and writes nothing, so it is safe beside a running job. That job
/// goes on deleting: if a file is missing, ask whether the catalog [is current](Self::is_current).
#[derive(Clone, Debug)]
pub struct Catalog {
    view: Arc<dyn Storage>,
    entries: Vec<CatalogEntry>,
    published: Option<CheckpointId>,
    job: Option<Job>,
}

#[derive(Clone, Debug)]
struct Job {
    storage: Arc<dyn Storage>,
    options: StoreOptions,
    name: ManifestName,
    bytes: Bytes,
    manifest: Manifest,
}

/// One checkpoint in a [`Catalog`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CatalogEntry {
    /// Its id.
    pub id: CheckpointId,
    /// The file that describes it.
    pub metadata: FileHandle,
    /// The description, or why that file is of no use.
    pub checkpoint: Result<Arc<Checkpoint>, StorageError>,
}

/// The files in a location that no retained checkpoint needs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Orphans {
    /// Those that nothing can come to need, whether or not the job is running.
    pub files: Vec<FileHandle>,
    /// Those that a running job may still need. Its next start sweeps them if it does not.
    pub undecided: Vec<FileHandle>,
    /// Those that holdpoint did not write, and never deletes.
    pub foreign: Vec<FileHandle>,
}

impl Catalog {
    /// Reads the location. It is `None` if no job has started there and it is no savepoint.
    ///
    /// # Errors
    /// [`StoreError::Storage`] if storage fails, or the newest manifest or the savepoint's
    /// description is damaged. Damaged metadata shows in its [entry](Self::entries) instead.
    pub async fn read(storage: Arc<dyn Storage>) -> Result<Option<Self>, StoreError> {
        Self::read_with(storage, &StoreOptions::default()).await
    }

    /// Like [`read`](Self::read), with the [opener](StoreOptions::opener) of `options`.
    ///
    /// # Errors
    /// As for `read`.
    pub async fn read_with(
        storage: Arc<dyn Storage>,
        options: &StoreOptions,
    ) -> Result<Option<Self>, StoreError> {
        for _ in 0..READ_ATTEMPTS {
            let fetched = manifest::fetch_newest(&*storage).await;
            if let Err(StorageError::Damaged { .. }) = fetched {
                // A job that claims a location deletes the manifests there.
                claim::check_unclaimed(&*storage).await?;
            }
            let Some((name, bytes)) = fetched? else {
                return Self::read_savepoint(storage).await;
            };
            let manifest = Manifest::decode(&storage.describe(&name.to_string()), &bytes)?;
            let view = manifest.mount(&storage, options)?.view();
            let entries = load(&*view, &manifest.retained).await?;
            let lacks_one = entries.iter().any(CatalogEntry::is_missing);
            let published = manifest.progress.published;
            let job =
                Job { storage: storage.clone(), options: options.clone(), name, bytes, manifest };
            let catalog = Self { view, entries, published, job: Some(job) };
            if !lacks_one || catalog.is_current().await? {
                return Ok(Some(catalog));
            }
        }
        let cause = "the job subsumes each checkpoint before it is read";
        Err(StorageError::unavailable(storage.describe(MANIFESTS), cause).into())
    }

    async fn read_savepoint(storage: Arc<dyn Storage>) -> Result<Option<Self>, StoreError> {
        let Some(bytes) = if_there(storage.get(SAVEPOINT).await)? else { return Ok(None) };
        let Metadata { published, checkpoint } =
            Metadata::decode(&storage.describe(SAVEPOINT), &bytes)?;
        let (id, metadata) = (checkpoint.id, FileHandle::new(SAVEPOINT, bytes.len() as u64));
        let entries = vec![CatalogEntry { id, metadata, checkpoint: Ok(checkpoint) }];
        Ok(Some(Self { view: storage, entries, published: published.then_some(id), job: None }))
    }

    /// The retained checkpoints, from the oldest to the newest. A savepoint has one.
    pub fn entries(&self) -> &[CatalogEntry] {
        &self.entries
    }

    /// The newest checkpoint, if there is one.
    ///
    /// # Errors
    /// [`StoreError::Storage`] if its metadata is missing or damaged.
    pub fn latest(&self) -> Result<Option<Arc<Checkpoint>>, StoreError> {
        Ok(self.entries.last().map(|entry| entry.checkpoint.clone()).transpose()?)
    }

    /// The newest checkpoint, to start from or to export.
    ///
    /// # Errors
    /// As for [`latest`](Self::latest), and [`StoreError::Unusable`] if there is none.
    pub fn snapshot(&self) -> Result<Snapshot, StoreError> {
        let entry = self.entries.last().ok_or_else(|| Snapshot::none_at(self.view.location()))?;
        let (checkpoint, metadata) = (entry.checkpoint.clone()?, entry.metadata.clone());
        let published = self.published >= Some(entry.id);
        let mut snapshot = Snapshot::fixed(self.view.clone(), checkpoint, metadata, published);
        if let Some(job) = &self.job {
            (snapshot.job, snapshot.options) = (Some(job.storage.clone()), job.options.clone());
        }
        Ok(snapshot)
    }

    /// The storage in which the checkpoints' paths resolve.
    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.view
    }

    /// How far the job has come, or `None` for a savepoint.
    pub fn progress(&self) -> Option<Progress> {
        self.job.as_ref().map(|job| job.manifest.progress)
    }

    /// The epoch of the newest manifest, or `None` for a savepoint.
    pub fn epoch(&self) -> Option<Epoch> {
        self.job.as_ref().map(|job| job.name.epoch)
    }

    /// Where the snapshot is that the job started from and uses in place.
    pub fn snapshot_location(&self) -> Option<&str> {
        Some(&self.job.as_ref()?.manifest.snapshot.as_ref()?.location)
    }

    /// Whether the manifest that was read is still the newest.
    ///
    /// # Errors
    /// [`StoreError::Storage`] if the location cannot be listed.
    pub async fn is_current(&self) -> Result<bool, StoreError> {
        let Some(job) = &self.job else { return Ok(true) };
        Ok(manifest::newest_name(&*job.storage).await? == Some(job.name))
    }

    /// The store's own files, to verify: epoch markers, the manifest and a claim marker.
    ///
    /// # Errors
    /// [`StoreError::Storage`] if the location cannot be listed.
    pub async fn control_files(&self) -> Result<Vec<FileHandle>, StoreError> {
        let mut files = self.view.list(layout::EPOCHS).await?;
        files.retain(|file| layout::parse_epoch(file.path()).is_some());
        let manifest = |job: &Job| FileHandle::new(job.name.to_string(), job.bytes.len() as u64);
        files.extend(self.job.as_ref().map(manifest));
        let claim = if_there(self.view.size(CLAIM).await)?;
        files.extend(claim.map(|size_bytes| FileHandle::new(CLAIM, size_bytes)));
        Ok(files)
    }

    /// Sorts the files that no retained checkpoint needs, by their names and never by their age.
    ///
    /// # Errors
    /// [`StoreError::Storage`] if storage fails, or a checkpoint's metadata is missing or damaged,
    /// since its files are then unknown; [`StoreError::Unusable`] if a job has claimed the location.
    pub async fn orphans(&self) -> Result<Orphans, StoreError> {
        claim::check_unclaimed(&*self.view).await?;
        let mut entries = self.entries.clone();
        let mut horizon = None;
        if let Some(job) = &self.job {
            // A held checkpoint whose metadata has gone is no longer held.
            let held = load(&*self.view, &job.manifest.held).await?;
            entries.extend(held.into_iter().filter(|entry| !entry.is_missing()));
            // If a later epoch has begun, this manifest may be one that it never saw.
            if !fence::is_replaced(&*job.storage, job.name.epoch).await? {
                let settled_below = job.manifest.settled_below;
                horizon = Some(Horizon { manifest: job.name, settled_below });
            }
        }
        let mut needed = BTreeSet::new();
        for entry in &entries {
            let checkpoint = entry.checkpoint.as_ref().map_err(StorageError::clone)?;
            needed.extend(checkpoint.files().chain([&entry.metadata]).map(FileHandle::path));
        }
        let mut orphans = Orphans::default();
        for file in self.view.list("").await? {
            let path = file.path();
            let is_manifest = |job: &Job| ManifestName::parse(path) == Some(job.name);
            if needed.contains(path)
                || layout::parse_epoch(path).is_some()
                || self.job.as_ref().is_some_and(is_manifest)
            {
                continue;
            }
            let horizon = horizon.unwrap_or(Horizon::NOTHING_KNOWN);
            if let Some(is_stale) = crate::requests::is_stale(path, horizon.manifest.epoch) {
                orphans.files.extend(is_stale.then_some(file));
                continue;
            }
            match horizon.is_orphan(path, |_| false) {
                Some(true) => orphans.files.push(file),
                Some(false) => orphans.undecided.push(file),
                None => orphans.foreign.push(file),
            }
        }
        Ok(orphans)
    }

    /// Deletes the [certain orphans](Orphans::files), and returns what it found.
    ///
    /// # Errors
    /// As for [`orphans`](Self::orphans), and the first failure to delete.
    pub async fn delete_orphans(&self) -> Result<Orphans, StoreError> {
        let orphans = self.orphans().await?;
        let Some(job) = self.job.as_ref().filter(|_| !orphans.files.is_empty()) else {
            return Ok(orphans);
        };
        // The manifest could be read before it was durable, and a power cut would bring back the
        // one that needs these files. Creating it again makes sure. If that succeeds, the job has
        // committed a later one and deleted this.
        let mut paths: Vec<_> = orphans.files.iter().map(|file| file.path().to_owned()).collect();
        let name = job.name.to_string();
        if job.storage.create(&name, job.bytes.clone()).await? == holdpoint_storage::Created::New {
            paths.push(name);
        }
        job.storage.delete(&paths).await.into_iter().collect::<Result<(), _>>()?;
        Ok(orphans)
    }
}

impl Snapshot {
    /// The savepoint in `storage`, or the newest checkpoint of the job there. It writes nothing.
    ///
    /// # Errors
    /// [`StoreError::Unusable`] if there is neither, and those of [`Catalog::read`].
    pub async fn read(storage: Arc<dyn Storage>) -> Result<Self, StoreError> {
        Self::read_with(storage, &StoreOptions::default()).await
    }

    /// Like [`read`](Self::read), with the [opener](StoreOptions::opener) of `options`.
    ///
    /// # Errors
    /// As for `read`.
    pub async fn read_with(
        storage: Arc<dyn Storage>,
        options: &StoreOptions,
    ) -> Result<Self, StoreError> {
        let location = storage.location();
        let catalog = Catalog::read_with(storage, options).await?;
        let mut snapshot = catalog.ok_or_else(|| Self::none_at(location))?.snapshot()?;
        snapshot.options = options.clone();
        Ok(snapshot)
    }

    /// What has taken its place as its job's newest checkpoint, or itself.
    pub(crate) async fn newest(&self) -> Result<Self, StoreError> {
        match &self.job {
            Some(storage) => Self::read_with(storage.clone(), &self.options).await,
            None => Ok(self.clone()),
        }
    }
}

impl CatalogEntry {
    fn is_missing(&self) -> bool {
        self.checkpoint.as_ref().is_err_and(StorageError::is_not_found)
    }
}

/// A failure that may pass says nothing about the checkpoint, so it fails the whole read.
async fn load(storage: &dyn Storage, listed: &[Listed]) -> Result<Vec<CatalogEntry>, StorageError> {
    let reads = listed.iter().map(|Listed { id, metadata }| async move {
        match metadata::load(storage, *id, metadata).await {
            Err(error) if error.is_retriable() => Err(error),
            checkpoint => Ok(CatalogEntry { id: *id, metadata: metadata.clone(), checkpoint }),
        }
    });
    join_all(reads).await.into_iter().collect()
}
