//! Values, lists, maps and timers by key, with checkpoints that cost what changed.
//!
//! A [`KeyedState`] holds one step's state on one worker, in memory or, with the feature `disk`, in
//! a cache over files. A barrier copies nothing: the worker captures the changes in short
//! slices between records, and an [`Upload`] writes them out elsewhere. A checkpoint restores on
//! any number of workers and either back end, and [`SavedEntries`] reads it without its types.
//!
//! Invariant: this crate knows no engine. It reads no clock, deletes nothing from storage, and
//! starts no thread, so the same calls always give the same files.
//!
//! ```
//! use std::sync::Arc;
//!
//! use holdpoint_core::{CheckpointId, Epoch};
//! use holdpoint_keyed_state::{Backend, KeyedState, key_hash};
//! use holdpoint_storage::{FileNames, MemoryStorage, Storage};
//!
//! # futures::executor::block_on(async {
//! let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
//! let (key, hash) = ("ada".to_owned(), key_hash("ada"));
//!
//! let mut state = KeyedState::new("visits", 0, 1, &Backend::Memory)?;
//! let count = state.declare_value::<u64>("count")?;
//! *count.get_or_default(&mut state, hash, &key)? += 1;
//! let upload = state.barrier(CheckpointId::new(1));
//! *count.get_or_default(&mut state, hash, &key)? += 1; // Belongs to the next checkpoint.
//! while state.work()? {}
//! let part = upload.run(storage.clone(), FileNames::new(Epoch::new(1), 0)).await?;
//!
//! let mut state = KeyedState::new("visits", 0, 1, &Backend::Memory)?;
//! let count = state.declare_value::<u64>("count")?;
//! state.restore(&storage, [&part]).await?;
//! assert_eq!(count.get(&mut state, hash, &key)?, Some(&1));
//! # Ok::<(), holdpoint_keyed_state::StateError>(()) }).unwrap();
//! ```

mod backend;
mod barriers;
mod cells;
mod checkpoint;
mod entries;
mod error;
mod kinds;
mod load;
#[cfg(all(test, feature = "disk"))]
mod model;
mod restore;
mod state;
mod table;
mod timer_queue;
mod upload;

pub use backend::Backend;
#[cfg(feature = "disk")]
pub use backend::DiskOptions;
#[doc(hidden)]
pub use backend::Host;
pub use entries::SavedEntries;
#[doc(inline)]
pub use error::StateError;
#[doc(inline)]
pub use holdpoint_codec::{CodecError, Value, decode, encode, key_hash, owner};
use holdpoint_state_cells::{budget, spec};
#[doc(hidden)]
pub use holdpoint_state_files::Sizes;
#[doc(inline)]
pub use holdpoint_state_files::{SavedEntry, StateKind};
pub use kinds::{ListState, MapState, Timer, ValueState};
pub use load::{Load, Loaded};
#[doc(inline)]
pub use spec::{Data, Key, StateSpec};
pub use state::{KeyCursor, KeyedState};
pub use timer_queue::TimeDomain;
pub use upload::Upload;
