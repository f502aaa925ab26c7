//! Tracks which checkpoints still need each shared state file.
//!
//! A file's *last use* is the highest checkpoint that has named it. Once the oldest retained
//! checkpoint is above that, nothing needs the file. Aborting a checkpoint takes no call here, so
//! a later checkpoint can go on using what an aborted one uploaded.
//!
//! Invariant: this crate deletes nothing. It names unused files; the cleaner removes them.
//!
//! ```
//! use holdpoint_shared_state_registry::{CheckpointId, FileHandle, Registry};
//!
//! let (base, delta) = (FileHandle::new("base", 4096), FileHandle::new("delta", 64));
//! let registry = Registry::default();
//! registry.register(CheckpointId::new(1), [&base, &delta])?;
//! registry.reuse(CheckpointId::new(2), ["base"])?;
//! assert_eq!(registry.release_below(CheckpointId::new(2)), [delta]);
//! # Ok::<(), holdpoint_shared_state_registry::RegistryError>(())
//! ```

mod error;
mod last_use;
mod registry;
mod released;

pub use error::RegistryError;
pub use holdpoint_core::{CheckpointId, FileHandle};
pub use registry::{ClaimMode, Registry};
