//! Lists, reads, verifies, tidies and copies checkpoints, without the job's code.
//!
//! Everything starts at [`Checkpoints`]. Its calls block, and their results are `Serialize`.
//!
//! Invariant: a job may be running. No call claims an epoch, none deletes a file that the job can
//! come to need, and a file that goes because its checkpoint was subsumed is never called damage.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let location = folder.path().to_str().unwrap();
//! # let id = holdpoint_core::CheckpointId::new(7);
//! # let checkpoint = holdpoint_core::Checkpoint::new(id, Default::default());
//! # let storage = holdpoint_storage::open(location)?;
//! # futures::executor::block_on(holdpoint_checkpoint_store::Snapshot::write(storage, checkpoint))?;
//! use holdpoint_inspect::{Checkpoints, StateQuery};
//!
//! let checkpoints = Checkpoints::open(location)?;
//! assert_eq!(checkpoints.list()?[0].id.get(), 7);
//! assert!(checkpoints.verify()?.problems.is_empty());
//! for entry in checkpoints.state(&StateQuery::new().key("UA"))? {
//!     println!("{}", serde_json::to_string(&entry?)?);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod checkpoints;
mod detail;
mod error;
mod orphans;
mod savepoint;
mod section;
mod state;
mod summary;
mod verify;

pub use checkpoints::Checkpoints;
pub use detail::{CheckpointDetail, FileDetail, StepDetail, WorkerDetail};
pub use error::Error;
pub use holdpoint_codec::Value;
pub use holdpoint_core::{CheckpointId, CheckpointKind, FileHandle, Timestamp};
pub use holdpoint_storage::StorageError;
pub use orphans::Orphans;
pub use state::{StateEntries, StateEntry, StateQuery};
pub use summary::{CheckpointSummary, ListedCheckpoint};
pub use verify::{Fault, Problem, Verification};
