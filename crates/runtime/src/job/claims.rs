//! Tells this process's claims on the checkpoints from those of other runs.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use holdpoint_core::Epoch;
use holdpoint_driver::{claimant, latest_epoch};
use holdpoint_storage::Storage;
use parking_lot::Mutex;

/// The nonces that this process has drawn, and the epoch that it last held.
pub(super) struct Claims {
    /// Nonces count up from a random start, so that they need no list.
    first_nonce: u64,
    drawn: AtomicU64,
    held: Mutex<Option<Epoch>>,
}

impl Claims {
    pub(super) fn new() -> Self {
        let first_nonce = RandomState::new().hash_one(std::process::id());
        Self { first_nonce, drawn: AtomicU64::new(0), held: Mutex::default() }
    }

    pub(super) fn draw_nonce(&self) -> u64 {
        self.first_nonce.wrapping_add(self.drawn.fetch_add(1, Ordering::SeqCst))
    }

    pub(super) fn hold(&self, epoch: Epoch) {
        *self.held.lock() = Some(epoch);
    }

    /// Whether another run has taken over since this process last held an epoch. A recovery that
    /// failed may or may not have claimed one, so only the nonce can tell.
    pub(super) async fn is_replaced(
        &self,
        storage: &dyn Storage,
    ) -> Result<bool, holdpoint_driver::Error> {
        let Some(held) = *self.held.lock() else { return Ok(false) };
        let Some(later) = latest_epoch(storage).await?.filter(|latest| *latest > held) else {
            return Ok(false);
        };
        let number = claimant(storage, later).await?.wrapping_sub(self.first_nonce);
        Ok(number >= self.drawn.load(Ordering::SeqCst))
    }
}
