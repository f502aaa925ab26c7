//! Tells this process's claims on the checkpoints from those of other runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use holdpoint_checkpoint_store::StoreError;
use holdpoint_core::{Epoch, HistoryId};
use holdpoint_driver::{Error, Options, Recovery, claimant, latest_epoch, recover};
use holdpoint_storage::Storage;
use holdpoint_worker::{Classify, api};
use parking_lot::Mutex;

/// The nonces that this process has drawn, and the epoch that it last held.
pub(crate) struct Claims {
    /// Nonces count up from a random start, so that they need no list.
    first_nonce: u64,
    drawn: AtomicU64,
    held: Mutex<Option<(Epoch, HistoryId)>>,
}

impl Claims {
    pub(crate) fn new(first_nonce: u64) -> Self {
        Self { first_nonce, drawn: AtomicU64::new(0), held: Mutex::default() }
    }

    pub(crate) fn draw_nonce(&self) -> u64 {
        self.first_nonce.wrapping_add(self.drawn.fetch_add(1, Ordering::SeqCst))
    }

    pub(crate) fn has_drawn(&self, nonce: u64) -> bool {
        nonce.wrapping_sub(self.first_nonce) < self.drawn.load(Ordering::SeqCst)
    }

    pub(crate) fn epoch(&self) -> Option<Epoch> {
        self.held.lock().map(|(epoch, _)| epoch)
    }

    /// Recovers, but after the first time only the job that this process has been running.
    pub(crate) async fn recover(
        &self,
        storage: &dyn Storage,
        options: Options,
    ) -> Result<Recovery, Error> {
        let held = *self.held.lock();
        if let Some((epoch, _)) = held {
            self.check(storage, epoch).await?;
        }
        let recovery = recover(options).await?;
        if let Recovery::Ready(plan, _) = &recovery {
            // The location can also go between that check and the claim.
            if let Some((epoch, _)) = held.filter(|(_, history)| *history != plan.history) {
                return Err(StoreError::gone(storage.location(), epoch).into());
            }
            *self.held.lock() = Some((plan.epoch, plan.history));
        }
        Ok(recovery)
    }

    /// Fails unless the location is still the one in which this process last held an epoch, and no
    /// other run has taken over since. A restart would replace that run in turn, or start from
    /// nothing. A recovery that failed may or may not have claimed an epoch, so only nonces can tell.
    async fn check(&self, storage: &dyn Storage, held: Epoch) -> Result<(), Error> {
        let Some(latest) = latest_epoch(storage).await?.filter(|latest| *latest >= held) else {
            return Err(StoreError::gone(storage.location(), held).into());
        };
        if !self.has_drawn(claimant(storage, latest).await?) {
            return Err(StoreError::fenced(held).into());
        }
        Ok(())
    }
}

/// A successor deletes the files that a replaced run is restoring, so `damage` stands only if
/// `epoch` is known to be the latest. Its advice, to step back, would otherwise do harm.
pub(crate) async fn explain_damage(
    storage: Arc<dyn Storage>,
    epoch: Epoch,
    damage: api::Error,
) -> api::Error {
    api::Error::driver(&match latest_epoch(&*storage).await {
        Ok(latest) if latest == Some(epoch) => return damage,
        Ok(latest) if latest > Some(epoch) => StoreError::fenced(epoch).into(),
        Ok(_) => StoreError::gone(storage.location(), epoch).into(),
        Err(error) => error,
    })
}
