use holdpoint_storage::{FileName, Storage};

use super::DurableStore;
use crate::layout::{self, CLAIM, DATA, Horizon, JOB_FOLDERS, MANIFESTS, METADATA, SAVEPOINT};
use crate::manifest::Mount;
use crate::metadata::if_there;
use crate::{Cleaner, StoreError, claim};

impl DurableStore {
    /// Hands the orphans to `cleaner`, and returns how many there are.
    ///
    /// An orphan is a file that no retained checkpoint needs, from an earlier epoch or for a
    /// checkpoint below the oldest retained. Files with other names than holdpoint's are left
    /// alone. Call it after opening, and now and then if uploads can go unreported; it is safe
    /// beside uploads and commits, and even after this leader has been replaced.
    ///
    /// # Errors
    /// [`StoreError::Storage`] if the location cannot be listed; [`StoreError::Gone`] or
    /// [`StoreError::Fenced`] if it is no longer the one that this leader opened.
    pub async fn sweep(&self, cleaner: &Cleaner) -> Result<usize, StoreError> {
        let keeper = &self.list.keeper;
        let listed = layout::list(&*keeper.storage, &JOB_FOLDERS).await?;
        // In a location that was made anew, another run's live files have our orphans' names.
        keeper.term.check_marker(&*keeper.storage).await?;
        let (orphans, mount) = {
            let state = self.list.state.lock();
            let settled_below = state.settled_below(keeper.term.epoch);
            let horizon = Horizon { manifest: keeper.confirmed(), settled_below };
            let is_orphan = |path: &str| horizon.is_orphan(path, |path| state.needs(path));
            let paths = listed.iter().map(|file| file.path());
            (cleaner.sweep(paths, |path| is_orphan(path) == Some(true)), state.mount.clone())
        };
        let snapshot = keeper.mounts.lock().snapshot.clone();
        let Some((mount, snapshot)) = mount.zip(snapshot) else { return Ok(orphans) };
        let inherited = self.sweep_snapshot(&mount, &*snapshot, cleaner).await;
        // A snapshot that the job has outgrown may be out of reach for good.
        let skip = |error| {
            tracing::warn!(%error, "cannot sweep the claimed snapshot");
            0
        };
        Ok(orphans + inherited.unwrap_or_else(skip))
    }

    async fn sweep_snapshot(
        &self,
        mount: &Mount,
        snapshot: &dyn Storage,
        cleaner: &Cleaner,
    ) -> Result<usize, StoreError> {
        if mount.claim.is_none() {
            return Ok(0);
        }
        // Without our marker, whatever lies there now is someone else's.
        if claim::claimant(snapshot).await? != mount.claim {
            self.list.state.lock().forget_outgrown_snapshot();
            return Ok(0);
        }
        let folders: &[_] =
            if mount.is_job { &[MANIFESTS, METADATA, FileName::FOLDER] } else { &[DATA] };
        let mut listed = layout::list(snapshot, folders).await?;
        if let Some(size_bytes) = if_there(snapshot.size(SAVEPOINT).await)? {
            listed.push(holdpoint_core::FileHandle::new(SAVEPOINT, size_bytes));
        }
        let mut state = self.list.state.lock();
        if listed.is_empty() && mount.is_job {
            state.forget_outgrown_snapshot();
        }
        let paths = listed.iter().map(|file| layout::inherited_path(file.path()));
        let orphans: Vec<_> = paths.filter(|path| !state.needs(path)).collect();
        let (count, again) = (orphans.len(), cleaner.clone());
        let marker =
            (!mount.is_job && !state.uses_snapshot()).then(|| layout::inherited_path(CLAIM));
        cleaner.discard_then(orphans, move || again.discard(marker));
        Ok(count)
    }
}
