//! Tells this process's claims on the checkpoints from those of other runs.

use std::sync::atomic::{AtomicU64, Ordering};

use holdpoint_checkpoint_store::StoreError;
use holdpoint_core::Epoch;
use holdpoint_driver::{Error, claimant, latest_epoch};
use holdpoint_storage::Storage;
use parking_lot::Mutex;

/// The nonces that this process has drawn, and the epoch that it last held.
pub(crate) struct Claims {
    /// Nonces count up from a random start, so that they need no list.
    first_nonce: u64,
    drawn: AtomicU64,
    held: Mutex<Option<Epoch>>,
}

impl Claims {
    pub(crate) fn new(first_nonce: u64) -> Self {
        Self { first_nonce, drawn: AtomicU64::new(0), held: Mutex::default() }
    }

    pub(crate) fn draw_nonce(&self) -> u64 {
        self.first_nonce.wrapping_add(self.drawn.fetch_add(1, Ordering::SeqCst))
    }

    pub(crate) fn hold(&self, epoch: Epoch) {
        *self.held.lock() = Some(epoch);
    }

    /// Fails unless the location is still the one in which this process last held an epoch, and no
    /// other run has taken over since. A restart would replace that run in turn, or start from
    /// nothing. A recovery that failed may or may not have claimed an epoch, so only nonces can tell.
    pub(crate) async fn check(&self, storage: &dyn Storage) -> Result<(), Error> {
        let Some(held) = *self.held.lock() else { return Ok(()) };
        let Some(latest) = latest_epoch(storage).await?.filter(|latest| *latest >= held) else {
            return Err(StoreError::gone(storage.location(), held).into());
        };
        let number = claimant(storage, latest).await?.wrapping_sub(self.first_nonce);
        if number >= self.drawn.load(Ordering::SeqCst) {
            return Err(StoreError::fenced(held).into());
        }
        Ok(())
    }
}
