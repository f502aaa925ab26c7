//! Epoch markers: how a leader takes over a location, and learns that it has been replaced.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::Epoch;
use holdpoint_storage::{Bytes, Created, Format, Storage, StorageError};
use serde::{Deserialize, Serialize};

use crate::layout::{self, EPOCHS};
use crate::metadata::{Record, if_there, read};
use crate::{Journal, StoreError, StoreOptions, journal};

/// The content of `epochs/E`. Markers are never deleted and have no gaps.
#[derive(Serialize, Deserialize)]
struct EpochMarker {
    nonce: u64,
}

impl Record for EpochMarker {
    const FORMAT: Format = Format::new(*b"EPCH", 1);
}

/// Spaces out the retries of one request, until the options' patience has run out.
pub(crate) struct Retries<'a> {
    options: &'a StoreOptions,
    started: Duration,
    wait: Duration,
}

impl<'a> Retries<'a> {
    pub(crate) fn new(options: &'a StoreOptions) -> Self {
        Self { options, started: options.clock.elapsed(), wait: Duration::from_millis(10) }
    }

    /// Waits for the next try, or gives the outcome up as unknown.
    pub(crate) async fn after(&mut self, error: StorageError) -> Result<(), StoreError> {
        let waited = self.options.clock.elapsed().saturating_sub(self.started);
        if !error.is_retriable() || waited >= self.options.patience {
            return Err(StoreError::OutcomeUnknown { cause: error.to_string() });
        }
        tracing::debug!(%error, "repeating a request whose outcome is unknown");
        self.options.clock.sleep(self.wait).await;
        self.wait = (self.wait * 2).min(Duration::from_secs(1));
        Ok(())
    }
}

/// Creates a file, and returns whether it holds `bytes` and not another writer's.
///
/// A [`StoreError::Storage`] means that nothing was written.
pub(crate) async fn create_surely(
    storage: &dyn Storage,
    path: &str,
    bytes: &Bytes,
    options: &StoreOptions,
) -> Result<bool, StoreError> {
    let (mut retries, mut may_have_landed) = (Retries::new(options), false);
    loop {
        let error = match storage.create(path, bytes.clone()).await {
            Ok(Created::New) => return Ok(true),
            // It may be an earlier try of ours, even one that the back end made by itself.
            Ok(Created::AlreadyThere) => match storage.get(path).await {
                Ok(found) => return Ok(found == *bytes),
                Err(StorageError::NotFound { file, .. }) => {
                    StorageError::outcome_unknown(file, "it is said to exist, but cannot be read")
                }
                Err(error) => error,
            },
            Err(error @ StorageError::OutcomeUnknown { .. }) => error,
            Err(error) if may_have_landed => error,
            Err(error) => return Err(error.into()),
        };
        may_have_landed = true;
        retries.after(error).await?;
    }
}

pub(crate) async fn latest_epoch(storage: &dyn Storage) -> Result<Option<Epoch>, StorageError> {
    let markers = storage.list(EPOCHS).await?;
    Ok(markers.iter().filter_map(|file| layout::parse_epoch(file.path())).max())
}

pub(crate) async fn claimant(storage: &dyn Storage, epoch: Epoch) -> Result<u64, StorageError> {
    Ok(read::<EpochMarker>(storage, &layout::epoch_path(epoch)).await?.nonce)
}

/// Claims the next epoch, which fences every leader before.
pub(crate) async fn claim_epoch(
    storage: &dyn Storage,
    nonce: u64,
    options: &StoreOptions,
) -> Result<Epoch, StoreError> {
    let mut epoch = latest_epoch(storage).await?.map_or(Epoch::new(1), Epoch::next);
    let marker = EpochMarker { nonce }.encode();
    // The limit is far beyond any real race. It ends the loop on storage that makes no sense.
    for _ in 0..1000 {
        let path = layout::epoch_path(epoch);
        if create_surely(storage, &path, &marker, options).await? {
            return check_condition(storage, &path, &marker, options).await.map(|()| epoch);
        }
        epoch = epoch.next();
    }
    Err(StoreError::unusable(storage.location(), "every epoch that is tried is taken"))
}

/// Creates a file again with the bytes that it has, which does no harm and must not succeed.
async fn check_condition(
    storage: &dyn Storage,
    path: &str,
    bytes: &Bytes,
    options: &StoreOptions,
) -> Result<(), StoreError> {
    let mut retries = Retries::new(options);
    loop {
        match storage.create(path, bytes.clone()).await {
            Ok(Created::AlreadyThere) => return Ok(()),
            Ok(Created::New) => {
                let reason = "it ignores conditional writes (If-None-Match), without which two \
                              runs of a job could overwrite each other";
                return Err(StoreError::unusable(storage.location(), reason));
            }
            // S3 storage sends a create once, so one "slow down" would otherwise fail the start.
            Err(error @ StorageError::OutcomeUnknown { .. }) => retries.after(error).await?,
            Err(error) => return Err(error.into()),
        }
    }
}

/// Only a definite "not found" of the next marker says that `epoch` still leads.
pub(crate) async fn is_replaced(storage: &dyn Storage, epoch: Epoch) -> Result<bool, StorageError> {
    // A read, since an object store's answer to a HEAD does not say what is missing.
    Ok(if_there(storage.get(&layout::epoch_path(epoch.next())).await)?.is_some())
}

/// One leader's hold on a location.
#[derive(Debug)]
pub(crate) struct Term {
    pub(crate) epoch: Epoch,
    pub(crate) claimed: Claimed,
}

/// Where an epoch was claimed.
#[derive(Debug)]
pub(crate) enum Claimed {
    /// In storage, with a marker that holds this nonce.
    Marker(u64),
    Journal(Arc<dyn Journal>),
}

impl Term {
    /// Fails unless this leader's own marker is there, if it made one.
    ///
    /// A location that was deleted or moved away has no next marker either, and the run that
    /// starts on it afterwards counts its epochs from 1 again. Only the nonce tells them apart.
    pub(crate) async fn check_marker(&self, storage: &dyn Storage) -> Result<(), StoreError> {
        let Self { epoch, claimed: Claimed::Marker(nonce) } = *self else { return Ok(()) };
        match if_there(claimant(storage, epoch).await)? {
            Some(found) if found == nonce => Ok(()),
            Some(_) => Err(StoreError::Fenced { epoch }),
            None => Err(StoreError::gone(storage.location(), epoch)),
        }
    }

    /// Fails unless this is still the leader.
    pub(crate) async fn check(&self, storage: &dyn Storage) -> Result<(), StoreError> {
        let is_replaced = match &self.claimed {
            Claimed::Marker(_) => is_replaced(storage, self.epoch).await?,
            Claimed::Journal(own) => {
                own.latest_epoch().await.map_err(journal::unavailable)? != Some(self.epoch)
            }
        };
        if is_replaced {
            return Err(StoreError::Fenced { epoch: self.epoch });
        }
        self.check_marker(storage).await
    }

    /// A replaced leader's requests fail in many ways, as its successor sweeps. This names the
    /// reason.
    pub(crate) async fn explain(&self, storage: &dyn Storage, error: StoreError) -> StoreError {
        if error.is_stop() {
            return error;
        }
        let is_missing = matches!(&error, StoreError::Storage(cause) if cause.is_not_found());
        match self.check(storage).await {
            // Unless we are known to lead, a missing file is no proof of damage.
            Err(reason) if reason.is_stop() || is_missing => reason,
            _ => error,
        }
    }
}
