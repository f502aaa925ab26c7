use std::ffi::OsStr;

use futures::executor::block_on;

use crate::checkpoints::open;
use crate::{CheckpointSummary, Checkpoints, Error};

impl Checkpoints {
    /// Copies the newest checkpoint to `destination`, which then needs nothing else and can be
    /// moved. If a running job subsumes the checkpoint meanwhile, the copy is of a later one.
    ///
    /// # Errors
    /// [`Error::Empty`]; [`Error::Unusable`] if the destination holds anything; [`Error::Storage`]
    /// if a file is missing or damaged, or cannot be written. No partial copy is left.
    pub fn savepoint(&self, destination: impl AsRef<OsStr>) -> Result<CheckpointSummary, Error> {
        let destination = open(destination.as_ref())?;
        block_on(async {
            let catalog = self.catalog().await?.filter(|catalog| !catalog.entries().is_empty());
            let snapshot = catalog.ok_or_else(|| self.empty())?.snapshot().map_err(Error::store)?;
            let saved = snapshot.export(&*destination).await.map_err(Error::store)?;
            Ok(CheckpointSummary::new(&saved))
        })
    }
}
