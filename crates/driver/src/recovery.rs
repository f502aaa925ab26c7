//! From options to a plan: look, claim, adopt, look again, sweep.

use std::sync::Arc;

use holdpoint_checkpoint_store::{
    Catalog, CheckpointStore, ClaimMode, Cleaner, DurableStore, Progress, Snapshot, StoreError,
    StoreOptions,
};
use holdpoint_core::{Checkpoint, CheckpointId, Epoch, JobStatus};
use holdpoint_storage::{Storage, StorageError};

use crate::fit::{self, Origin};
use crate::{Driver, Error, Note, Options, Plan, StartMode, orphans};

/// A sweep lists every file. With more than this many, the first records do not wait for it.
const MANY_FILES: usize = 32;

/// What [`recover`] found.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each start")]
pub enum Recovery {
    /// The job finished at this checkpoint, and all its output is published.
    AlreadyFinished(CheckpointId),
    /// This run is in charge now. Start the workers from the plan, and run the driver.
    Ready(Plan, Box<Driver>),
}

/// What can be seen without claiming an epoch.
enum Found {
    Finished(CheckpointId, Box<Catalog>),
    /// The job has no checkpoint, and is to start from this.
    Snapshot(Snapshot),
    Resumable {
        steps_back: bool,
    },
}

/// The checkpoint at which the job finished, if it has and all is published. It only reads.
///
/// # Errors
/// Those that [`recover`] gives before it claims an epoch.
pub async fn has_finished(options: &Options) -> Result<Option<CheckpointId>, Error> {
    Ok(match look(options, &options.host.store_options()).await? {
        Found::Finished(id, _) => Some(id),
        _ => None,
    })
}

/// The highest epoch that any run has claimed in `storage`. It only reads.
///
/// # Errors
/// [`Error::Store`] if the location cannot be listed.
pub async fn latest_epoch(storage: &dyn Storage) -> Result<Option<Epoch>, Error> {
    Ok(DurableStore::latest_epoch(storage).await?)
}

/// The [nonce](crate::Host::nonce) of the run that claimed `epoch` in `storage`. It only reads.
///
/// # Errors
/// [`Error::Store`] if no run has claimed it, or its marker cannot be read.
pub async fn claimant(storage: &dyn Storage, epoch: Epoch) -> Result<u64, Error> {
    Ok(DurableStore::claimant(storage, epoch).await?)
}

/// Takes charge of a job's checkpoints, which fences every earlier run, and decides where to start.
///
/// It looks before it claims, so options that do not fit the saved state disturb no running job.
/// For a finished job it writes nothing, unless a crash has left files that are yet to be deleted.
///
/// # Errors
/// - [`Error::Mismatch`] if the saved state is another job's, was saved under other settings, or
///   has parts that no step takes.
/// - [`Error::Store`] if storage fails, a description is damaged, or the snapshot or the checkpoint
///   to step back to is not there.
/// - [`Error::Replaced`] if a later run has taken over meanwhile.
pub async fn recover(options: Options) -> Result<Recovery, Error> {
    let mut store_options = options.host.store_options();
    let found = look(&options, &store_options).await?;
    if let Found::Finished(id, catalog) = found {
        return Ok(already_finished(id, tidy(&options, store_options, &catalog).await));
    }
    if let Some(max_retained) = options.max_retained {
        store_options = store_options.max_retained(max_retained);
    }
    if let Some(id) = options.step_back_to {
        store_options = store_options.step_back_to(id);
    }
    let store = DurableStore::open(options.storage.clone(), store_options).await?;
    let plan = match plan(&options, &store, found).await {
        Ok(plan) => plan,
        Err(error) => return Err(error.explained(&store).await),
    };
    // It may have finished between the look and the claim. Workers must not start then, since no
    // later start would open the sinks to discard what they had staged.
    if let Some(last) = plan.restored.as_ref().filter(|_| plan.finished && plan.published) {
        return Ok(already_finished(last.id, close_finished(&options, &store).await));
    }

    let cleaner = start_cleaner(&options, &store);
    let parts = plan.restored.iter().flat_map(|checkpoint| &checkpoint.parts);
    let sweeping = orphans::sweep(store.clone(), cleaner.clone());
    if parts.map(|part| part.shared.len()).sum::<usize>() > MANY_FILES {
        (options.host.spawn)(Box::pin(sweeping));
    } else {
        sweeping.await;
    }
    let driver = Driver::new(options, store, cleaner, &plan);
    Ok(Recovery::Ready(plan, Box::new(driver)))
}

fn start_cleaner(options: &Options, store: &DurableStore) -> Cleaner {
    let mut builder = store.cleaner();
    if let Some(files) = options.max_cleaner_backlog {
        builder = builder.max_backlog(files);
    }
    let (cleaner, task) = builder.build();
    (options.host.spawn)(Box::pin(task));
    cleaner
}

fn already_finished(id: CheckpointId, tidied: Result<(), StoreError>) -> Recovery {
    if let Err(error) = tidied {
        tracing::warn!(%error, "cannot delete what the finished job has left");
    }
    Recovery::AlreadyFinished(id)
}

/// Deletes what crashes have left of a finished job, for which no later run will sweep.
async fn tidy(
    options: &Options,
    store_options: StoreOptions,
    catalog: &Catalog,
) -> Result<(), StoreError> {
    if catalog.delete_orphans().await?.undecided.is_empty() {
        return Ok(());
    }
    // Some run claimed an epoch after the last manifest, so only a later epoch can judge.
    let store = DurableStore::open(options.storage.clone(), store_options).await?;
    close_finished(options, &store).await
}

async fn close_finished(options: &Options, store: &DurableStore) -> Result<(), StoreError> {
    let cleaner = start_cleaner(options, store);
    store.shut_down(JobStatus::Finished, &cleaner).await?;
    cleaner.idle().await;
    Ok(())
}

async fn look(options: &Options, store_options: &StoreOptions) -> Result<Found, Error> {
    let catalog = match Catalog::read_with(options.storage.clone(), store_options).await {
        // Stepping back is the way past a damaged manifest.
        Err(StoreError::Storage(StorageError::Damaged { .. }))
            if options.step_back_to.is_some() =>
        {
            return Ok(Found::Resumable { steps_back: true });
        }
        other => other?,
    };
    let progress = catalog.as_ref().and_then(Catalog::progress);
    let entries = catalog.as_ref().map_or(&[][..], Catalog::entries);
    let stepped_back_to = progress.and_then(|progress| progress.stepped_back_to);
    let step_back_to = options.step_back_to.filter(|&id| Some(id) != stepped_back_to);
    let entry = match step_back_to {
        Some(id) => Some(entries.iter().find(|entry| entry.id == id).ok_or_else(|| {
            StoreError::not_retained(id, entries.iter().map(|entry| entry.id).collect())
        })?),
        None => entries.last(),
    };
    let Some(entry) = entry else {
        return match (&options.from, &options.must_resume) {
            (Some((location, _)), _) => {
                Ok(Found::Snapshot(read_snapshot(options, location).await?))
            }
            (None, Some(reason)) => {
                let reason = format!("it has no checkpoint, but {reason}");
                Err(StoreError::unusable(options.storage.location(), reason).into())
            }
            (None, None) => Ok(Found::Resumable { steps_back: false }),
        };
    };
    let checkpoint = entry.checkpoint.clone()?;
    // Without progress the location is a savepoint, which opening the store refuses.
    if let Some(progress) = progress {
        check_retained(options, &checkpoint, progress)?;
        let published = progress.published >= Some(checkpoint.id);
        if let Some(catalog) = catalog
            && checkpoint.finished
            && published
            && step_back_to.is_none()
        {
            return Ok(Found::Finished(checkpoint.id, Box::new(catalog)));
        }
    }
    Ok(Found::Resumable { steps_back: step_back_to.is_some() })
}

async fn read_snapshot(options: &Options, location: &str) -> Result<Snapshot, Error> {
    let storage = (options.host.open)(location)?;
    let snapshot = Snapshot::read_with(storage, &options.host.store_options()).await?;
    fit::check(options, snapshot.checkpoint(), Origin::Snapshot, location.to_owned())?;
    Ok(snapshot)
}

fn check_retained(options: &Options, saved: &Checkpoint, progress: Progress) -> Result<(), Error> {
    let imported = progress.started_from == Some(saved.id);
    let origin = if imported { Origin::Snapshot } else { Origin::Own };
    fit::check(options, saved, origin, options.storage.location())
}

async fn plan(options: &Options, store: &DurableStore, found: Found) -> Result<Plan, Error> {
    let mut notes = Vec::new();
    if let Some(id) = options.step_back_to {
        let steps_back = matches!(found, Found::Resumable { steps_back: true });
        notes.push(if steps_back { Note::SteppedBack(id) } else { Note::StepBackIgnored(id) });
    }
    match (&options.from, store.latest()) {
        (Some((location, _)), Some(_)) => notes.push(Note::SnapshotIgnored(location.clone())),
        (Some((location, mode)), None) => {
            let snapshot = match found {
                Found::Snapshot(snapshot) => snapshot,
                _ => read_snapshot(options, location).await?,
            };
            match mode {
                StartMode::Copy => store.import(&snapshot).await?,
                StartMode::Claim => store.restore(&snapshot, ClaimMode::Claim).await?,
            }
            notes.push(Note::StartedFrom(location.clone()));
        }
        (None, _) => {}
    }

    let progress = store.progress();
    let mut plan = Plan::new(store.epoch(), progress.history);
    (plan.first, plan.claimed) = (progress.next_id, store.snapshot_location());
    if let Some(checkpoint) = store.latest() {
        // Again, since another run may have committed between the look and the claim.
        check_retained(options, &checkpoint, progress)?;
        plan.published = progress.published >= Some(checkpoint.id);
        notes.extend(fit::dropped(options, &checkpoint).into_iter().map(|(step, kind)| {
            match kind == fit::SINK && !plan.published {
                true => Note::DroppedOutput(step.to_owned()),
                false => Note::DroppedState(step.to_owned()),
            }
        }));
        let mut restored = Arc::unwrap_or_clone(checkpoint);
        restored.parts.retain(|part| fit::is_taken(options, part));
        plan.finished = restored.finished;
        plan.restored = Some(restored);
    }
    plan.notes = notes;
    Ok(plan)
}
