//! Taking a snapshot over. A marker in its location makes sure that only one job does.

use holdpoint_core::HistoryId;
use holdpoint_storage::{Format, Storage, StorageError};
use serde::{Deserialize, Serialize};

use crate::fence;
use crate::layout::{self, CLAIM};
use crate::metadata::{self, Record, if_there};
use crate::{ClaimMode, Snapshot, StoreError, StoreOptions};

#[derive(Serialize, Deserialize)]
struct ClaimMarker {
    history: HistoryId,
    /// Where the claiming job keeps its checkpoints, for people.
    location: Option<String>,
}

impl Record for ClaimMarker {
    const FORMAT: Format = Format::new(*b"CLAM", 1);
}

async fn marker(storage: &dyn Storage) -> Result<Option<ClaimMarker>, StorageError> {
    if_there(metadata::read(storage, CLAIM).await)
}

/// The history that has claimed the location, if any has.
pub(crate) async fn claimant(storage: &dyn Storage) -> Result<Option<HistoryId>, StorageError> {
    Ok(marker(storage).await?.map(|marker| marker.history))
}

pub(crate) async fn check_unclaimed(storage: &dyn Storage) -> Result<(), StoreError> {
    let Some(marker) = marker(storage).await? else { return Ok(()) };
    let job = marker.location.map_or("another job".to_owned(), |at| format!("the job at {at}"));
    let reason = format!("{job} has claimed it, and deletes its files as it outgrows them");
    Err(StoreError::unusable(storage.location(), reason))
}

/// Returns the snapshot to use in place, which is ours from now on if `mode` claims it.
pub(crate) async fn take(
    snapshot: &Snapshot,
    mode: ClaimMode,
    history: HistoryId,
    location: Option<String>,
    options: &StoreOptions,
) -> Result<Snapshot, StoreError> {
    let storage = &**snapshot.storage();
    if location.as_ref() == Some(&storage.location()) {
        return Err(StoreError::unusable(storage.location(), "a job cannot start from itself"));
    }
    check_self_contained(snapshot)?;
    if mode == ClaimMode::NoClaim {
        return check_unclaimed(storage).await.map(|()| snapshot.clone());
    }
    let bytes = ClaimMarker { history, location }.encode();
    // It is there already if this job crashed between claiming and committing.
    if !fence::create_surely(storage, CLAIM, &bytes, options).await?
        && claimant(storage).await? != Some(history)
    {
        check_unclaimed(storage).await?;
        return Err(StorageError::unavailable(storage.describe(CLAIM), "it came and went").into());
    }
    if !snapshot.is_in_job() {
        return Ok(snapshot.clone());
    }
    // The other job may still be running. Once fenced, it deletes nothing that its newest manifest
    // names, and the marker keeps it from starting again.
    fence::claim_epoch(storage, history.get(), options).await?;
    let newest = snapshot.newest().await?;
    check_self_contained(&newest).map(|()| newest)
}

fn check_self_contained(snapshot: &Snapshot) -> Result<(), StoreError> {
    let mut files = snapshot.checkpoint().files().chain([&snapshot.metadata]);
    if files.any(|file| layout::is_inherited(file.path())) {
        let reason = "its checkpoint still uses the files of another snapshot; start from it \
                      without claiming, or take a savepoint of it first";
        return Err(StoreError::unusable(snapshot.storage().location(), reason));
    }
    Ok(())
}
