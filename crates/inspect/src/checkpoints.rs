use std::ffi::OsStr;
use std::sync::Arc;

use holdpoint_checkpoint_store::{Catalog, CatalogEntry};
use holdpoint_core::{Checkpoint, CheckpointId};
use holdpoint_storage::Storage;

use crate::Error;

/// How often a call starts again because a running job has moved on under it.
pub(crate) const ATTEMPTS: usize = 100;

/// How many files are read at once. Each holds up to 8 MiB of memory.
pub(crate) const PARALLEL_READS: usize = 8;

/// The folder of the markers that a job writes before anything else.
pub(crate) const EPOCHS: &str = "epochs";

/// A job's checkpoint location, or a savepoint. Each call sees it as it is then.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    pub(crate) storage: Arc<dyn Storage>,
}

impl Checkpoints {
    /// Takes a folder's path, a `file://` URL or an `s3://` URL. Nothing is read yet.
    ///
    /// # Errors
    /// [`Error::Storage`] if the location is malformed, or its scheme is not built in;
    /// [`Error::Unusable`] if it is not UTF-8.
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self, Error> {
        Ok(Self::in_storage(open(location.as_ref())?))
    }

    /// Takes storage of your own.
    pub fn in_storage(storage: Arc<dyn Storage>) -> Self {
        Self { storage }
    }

    /// It is `None` if a job has begun to start here, and got no further.
    pub(crate) async fn catalog(&self) -> Result<Option<Catalog>, Error> {
        let catalog = Catalog::read(self.storage.clone()).await.map_err(Error::store)?;
        if catalog.is_none() && self.storage.list(EPOCHS).await?.is_empty() {
            return Err(self.empty());
        }
        Ok(catalog)
    }

    /// Checkpoint `id`, or else the newest.
    pub(crate) async fn choose(&self, id: Option<CheckpointId>) -> Result<Chosen, Error> {
        let catalog = self.catalog().await?.ok_or_else(|| self.empty())?;
        let entries = catalog.entries();
        let newest = entries.last().ok_or_else(|| self.empty())?;
        let id = id.unwrap_or(newest.id);
        let entry = entries.iter().find(|entry| entry.id == id).cloned().ok_or_else(|| {
            Error::NotRetained { id, retained: entries.iter().map(|entry| entry.id).collect() }
        })?;
        Ok(Chosen { checkpoint: entry.checkpoint.clone()?, entry, catalog })
    }

    /// Runs `read` on checkpoint `id` or the newest, and again if that is subsumed under it.
    pub(crate) async fn read<T>(
        &self,
        id: Option<CheckpointId>,
        mut read: impl AsyncFnMut(Chosen) -> Result<T, Error>,
    ) -> Result<T, Error> {
        for _ in 0..ATTEMPTS {
            let chosen = self.choose(id).await?;
            let entry = chosen.entry.clone();
            match read(chosen).await {
                Err(error) if error.is_missing_file() && !self.retains(&entry).await? => {}
                result => return result,
            }
        }
        Err(self.overtaken())
    }

    async fn retains(&self, entry: &CatalogEntry) -> Result<bool, Error> {
        let catalog = self.catalog().await?;
        Ok(catalog.iter().flat_map(Catalog::entries).any(|now| now.metadata == entry.metadata))
    }

    pub(crate) fn empty(&self) -> Error {
        Error::Empty { location: self.storage.location() }
    }

    pub(crate) fn overtaken(&self) -> Error {
        Error::Overtaken { location: self.storage.location() }
    }
}

pub(crate) fn open(location: &OsStr) -> Result<Arc<dyn Storage>, Error> {
    let not_text = || Error::Unusable { reason: format!("{} is not UTF-8", location.display()) };
    Ok(holdpoint_storage::open(location.to_str().ok_or_else(not_text)?)?)
}

/// One checkpoint, and the catalog that listed it.
pub(crate) struct Chosen {
    pub(crate) catalog: Catalog,
    pub(crate) entry: CatalogEntry,
    pub(crate) checkpoint: Arc<Checkpoint>,
}
