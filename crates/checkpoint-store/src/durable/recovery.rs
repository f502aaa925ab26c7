use std::sync::Arc;

use futures::future::join_all;
use holdpoint_core::{CheckpointId, Epoch, HistoryId};
use holdpoint_storage::{Storage, StorageError};

use crate::fence::{self, Claimed, Term};
use crate::layout::{self, EPOCHS, METADATA, SAVEPOINT, Written};
use crate::list::{Entry, State};
use crate::manifest::{self, Listed, Manifest, Mounts};
use crate::metadata::{self, Record, if_there};
use crate::{Journal, Progress, StoreError, StoreOptions, claim, journal};

/// Refuses a location whose files a job's sweep must not take.
pub(super) async fn check_location(storage: &dyn Storage) -> Result<(), StoreError> {
    if if_there(storage.size(SAVEPOINT).await)?.is_some() {
        let reason = "it is a savepoint; start from it, and keep the job's checkpoints elsewhere";
        return Err(StoreError::unusable(storage.location(), reason));
    }
    claim::check_unclaimed(storage).await
}

/// Reads what the leaders before `term` have left.
pub(super) async fn recover(
    storage: &Arc<dyn Storage>,
    term: &Term,
    history: HistoryId,
    options: &StoreOptions,
) -> Result<(State, Mounts), StoreError> {
    // Again, now that the epoch is ours: a job that claims the location later will fence us.
    claim::check_unclaimed(&**storage).await?;
    let epoch = term.epoch;
    let found = match &term.claimed {
        Claimed::Marker(_) => newest(&**storage, epoch).await,
        Claimed::Journal(own) => newest_in(&**own, &**storage).await,
    };
    let mut manifest = match (found, options.step_back_to) {
        (Ok(found), _) => found.unwrap_or_else(|| empty(epoch, history)),
        (Err(StorageError::Damaged { .. }), Some(_)) => rebuild(&**storage, epoch, history).await?,
        (Err(error), _) => return Err(error.into()),
    };
    if let Some(id) = options.step_back_to
        && manifest.progress.stepped_back_to != Some(id)
    {
        step_back(&mut manifest, id, history)?;
    }
    let mounts = manifest.mount(storage, options)?;
    let view = mounts.view();
    let newest = manifest.retained.last().map(|listed| listed.id);
    let retained = load(&*view, &manifest.retained, newest).await?;
    manifest.held.retain(|listed| layout::is_inherited(listed.metadata.path()));
    let held = load(&*view, &manifest.held, None).await?;
    if let Some(newest) = retained.last() {
        manifest.progress.finished = newest.checkpoint.finished;
    }
    let mut state = State::new(Some(epoch), manifest.progress, manifest.snapshot);
    let damaged = |error| StorageError::damaged(storage.describe(METADATA), error);
    state.recover(retained, held).map_err(damaged)?;
    Ok((state, mounts))
}

async fn newest(storage: &dyn Storage, epoch: Epoch) -> Result<Option<Manifest>, StorageError> {
    let Some((name, bytes)) = manifest::fetch_newest(storage).await? else { return Ok(None) };
    if name.epoch >= epoch && !fence::is_replaced(storage, epoch).await? {
        let cause = format!("markers are missing, since {name} exists");
        return Err(StorageError::refused(storage.describe(EPOCHS), cause));
    }
    // If we are replaced, the adoption finds that out before anything is used.
    Manifest::decode(&storage.describe(&name.to_string()), &bytes).map(Some)
}

async fn newest_in(
    own: &dyn Journal,
    storage: &dyn Storage,
) -> Result<Option<Manifest>, StorageError> {
    if manifest::newest_name(storage).await?.is_some() {
        let cause = "it has a job whose list is in manifests, and not in a journal";
        return Err(StorageError::refused(storage.location(), cause));
    }
    match own.read().await.map_err(journal::unavailable)? {
        Some(bytes) => Manifest::decode(journal::NAME, &bytes.into()).map(Some),
        // To take this for a fresh location would sweep a job's state away.
        None if manifest::has_metadata(storage).await? => {
            let cause = "there are checkpoints, but the journal has no list; it is not this job's";
            Err(StorageError::refused(storage.location(), cause))
        }
        None => Ok(None),
    }
}

fn empty(epoch: Epoch, history: HistoryId) -> Manifest {
    Manifest {
        progress: Progress::new(history),
        retained: Vec::new(),
        held: Vec::new(),
        snapshot: None,
        settled_below: Written { epoch, checkpoint: CheckpointId::new(0) },
    }
}

/// Stands in for a damaged manifest: every checkpoint that has metadata, to step back to.
async fn rebuild(
    storage: &dyn Storage,
    epoch: Epoch,
    history: HistoryId,
) -> Result<Manifest, StorageError> {
    let files = storage.list(METADATA).await?.into_iter();
    let mut found: Vec<_> = files.filter_map(|f| Some((Written::parse(f.path())?, f))).collect();
    found.retain(|(written, _)| written.checkpoint <= metadata::MAX_ID);
    // Where an id was used twice, the earlier epoch's checkpoint was never committed.
    found.sort_by_key(|(written, _)| (written.checkpoint, std::cmp::Reverse(written.epoch)));
    found.dedup_by_key(|(written, _)| written.checkpoint);
    let mut manifest = empty(epoch, history);
    for (Written { checkpoint: id, .. }, metadata) in found {
        manifest.progress.next_id = id.next();
        manifest.retained.push(Listed { id, metadata });
    }
    Ok(manifest)
}

fn step_back(
    manifest: &mut Manifest,
    id: CheckpointId,
    history: HistoryId,
) -> Result<(), StoreError> {
    let retained: Vec<_> = manifest.retained.iter().map(|listed| listed.id).collect();
    if !retained.contains(&id) {
        return Err(StoreError::NotRetained { id, retained });
    }
    manifest.retained.retain(|listed| listed.id <= id);
    let progress = &mut manifest.progress;
    (progress.history, progress.stepped_back_to) = (history, Some(id));
    progress.published = progress.published.map(|published| published.min(id));
    Ok(())
}

/// Reads checkpoints. One that is lost for good is dropped, unless it is the `essential` one.
async fn load(
    storage: &dyn Storage,
    listed: &[Listed],
    essential: Option<CheckpointId>,
) -> Result<Vec<Entry>, StorageError> {
    let reads = listed.iter().map(|one| metadata::load(storage, one.id, &one.metadata));
    let mut entries = Vec::new();
    for (one, read) in listed.iter().zip(join_all(reads).await) {
        match read {
            Ok(checkpoint) => {
                entries.push(Entry { checkpoint, metadata: Some(one.metadata.clone()) })
            }
            Err(error @ (StorageError::NotFound { .. } | StorageError::Damaged { .. }))
                if Some(one.id) != essential =>
            {
                tracing::warn!(checkpoint = %one.id, %error, "dropping an older checkpoint");
            }
            Err(error) => return Err(error),
        }
    }
    Ok(entries)
}
