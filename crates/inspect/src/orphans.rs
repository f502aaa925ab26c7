use futures::executor::block_on;
use holdpoint_core::FileHandle;
use serde::Serialize;

use crate::summary::total;
use crate::{Checkpoints, Error};

/// The files in a location that no retained checkpoint needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Orphans {
    /// Those that nothing can come to need, whether or not the job is running.
    pub orphans: Vec<FileHandle>,
    /// Their size.
    pub orphan_bytes: u64,
    /// Whether they have been deleted.
    pub deleted: bool,
    /// Those that a running job may still need. The job's next start sweeps them if it does not.
    pub undecided: Vec<FileHandle>,
    /// Those that holdpoint did not write, and never deletes.
    pub foreign: Vec<FileHandle>,
}

impl Orphans {
    fn new(found: holdpoint_checkpoint_store::Orphans, deleted: bool) -> Self {
        let orphan_bytes = total(found.files.iter().map(FileHandle::size_bytes));
        let (undecided, foreign) = (found.undecided, found.foreign);
        Self { orphans: found.files, orphan_bytes, deleted, undecided, foreign }
    }
}

impl Checkpoints {
    /// Finds the files that no retained checkpoint needs, by their names and never by their age.
    ///
    /// # Errors
    /// [`Error::Empty`] if no job has started here; [`Error::Storage`] if a checkpoint's description
    /// is damaged, since its files are then unknown; [`Error::Unusable`] if another job has claimed
    /// the location.
    pub fn orphans(&self) -> Result<Orphans, Error> {
        block_on(self.sweep(false))
    }

    /// Deletes the [certain orphans](Orphans::orphans), and returns what it found.
    ///
    /// # Errors
    /// As for [`orphans`](Self::orphans), and the first failure to delete.
    pub fn delete_orphans(&self) -> Result<Orphans, Error> {
        block_on(self.sweep(true))
    }

    async fn sweep(&self, delete: bool) -> Result<Orphans, Error> {
        let found = match self.catalog().await? {
            Some(catalog) if delete => catalog.delete_orphans().await,
            Some(catalog) => catalog.orphans().await,
            None => Ok(Default::default()),
        };
        Ok(Orphans::new(found.map_err(Error::store)?, delete))
    }
}
