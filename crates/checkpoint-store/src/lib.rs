//! The bounded list of completed checkpoints, and the decision of what may be deleted.
//!
//! | Store | Keeps the list |
//! |---|---|
//! | [`DurableStore`] | in storage, in manifests that fence a replaced leader: the default. It can also use a [`Journal`] of your own |
//! | [`EmbeddedStore`] | in memory, where the next leader in the process takes it over |
//! | [`StandaloneStore`] | in memory |
//! | [`DeactivatedStore`] | nowhere: it refuses |
//!
//! All are a [`CheckpointStore`]. A [`Catalog`] looks at a location without touching it, and a
//! [`Snapshot`] is a checkpoint to start from or to export as a savepoint.
//!
//! Invariant: no file goes to the cleaner before the list that no longer needs it is committed.
//! This crate does not know what operators keep in their state.
//!
//! ```
//! use std::sync::Arc;
//! use holdpoint_checkpoint_store::storage::MemoryStorage;
//! use holdpoint_checkpoint_store::{
//!     Checkpoint, CheckpointId, CheckpointStore, DurableStore, StoreError, StoreOptions, Timestamp,
//! };
//!
//! # futures::executor::block_on(async {
//! let storage = Arc::new(MemoryStorage::default());
//! let checkpoint = |id| Checkpoint::new(CheckpointId::new(id), Timestamp::from_millis(0));
//!
//! let first = DurableStore::open(storage.clone(), StoreOptions::default()).await?;
//! let (cleaner, task) = first.cleaner().build();
//! std::thread::spawn(|| futures::executor::block_on(task));
//! first.add(checkpoint(1), &cleaner).await?;
//!
//! let second = DurableStore::open(storage, StoreOptions::default()).await?;
//! assert_eq!(second.latest_id(), Some(CheckpointId::new(1)));
//! let late = first.add(checkpoint(2), &cleaner).await;
//! assert!(matches!(late, Err(StoreError::Fenced { .. })));
//! # Ok::<(), StoreError>(()) }).unwrap();
//! ```

mod catalog;
mod claim;
#[cfg(feature = "testing")]
pub mod conformance;
mod deactivated;
mod deletion;
mod durable;
mod error;
mod fence;
mod journal;
mod layout;
mod list;
mod manifest;
mod memory;
mod metadata;
#[doc(hidden)]
pub mod opaque;
mod options;
#[doc(hidden)]
pub mod requests;
mod savepoint;
mod snapshot;
mod store;

pub use async_trait::async_trait;
pub use catalog::{Catalog, CatalogEntry, Orphans};
pub use deactivated::DeactivatedStore;
pub use deletion::cleaner_for;
pub use durable::{DurableStore, PinnedCheckpoint};
pub use error::{Refusal, StoreError};
pub use holdpoint_cleaner::{Cleaner, CleanerBuilder, CleanerTask};
pub use holdpoint_core::{
    Checkpoint, CheckpointId, CheckpointKind, Clock, Epoch, FileHandle, HistoryId, JobStatus,
    Section, Sleep, StatePart, SystemClock, Timestamp,
};
pub use holdpoint_shared_state_registry::{ClaimMode, Registry, RegistryError};
pub use holdpoint_storage as storage;
pub use journal::Journal;
pub use manifest::Progress;
pub use memory::{EmbeddedStore, StandaloneStore};
pub use options::{Retention, StoreOptions};
pub use snapshot::Snapshot;
pub use store::{AfterCleanup, CheckpointStore};
