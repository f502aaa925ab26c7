//! Deletes files in the background: in parallel, in batches, with retries and a bounded backlog.
//!
//! A [`Cleaner`] takes paths and returns at once. Its [`CleanerTask`] does the deleting, on any
//! executor or thread. While the cleaner [is behind](Cleaner::is_behind), hold new checkpoints
//! back; records need never wait.
//!
//! Invariant: this crate does not know why a file is garbage, and never looks at a file's age.
//!
//! ```
//! use holdpoint_cleaner::{Cleaner, Delete, DeleteError, async_trait};
//!
//! struct Files;
//!
//! #[async_trait]
//! impl Delete for Files {
//!     async fn delete(&self, paths: &[String]) -> Vec<Result<(), DeleteError>> {
//!         paths.iter().map(|path| Ok(std::fs::remove_file(path)?)).collect()
//!     }
//! }
//!
//! let (cleaner, task) = Cleaner::builder(Files).build();
//! std::thread::spawn(|| futures::executor::block_on(task));
//! cleaner.discard(["no/such/file"]);
//! futures::executor::block_on(cleaner.idle());
//! assert_eq!(cleaner.stats().deleted_files, 1, "already gone is a success");
//! ```

mod backlog;
mod builder;
mod cleaner;
mod delete;
mod task;

pub use async_trait::async_trait;
pub use backlog::CleanerStats;
pub use builder::CleanerBuilder;
pub use cleaner::{Cleaner, TaskDropped};
pub use delete::{Delete, DeleteError, Failure};
pub use holdpoint_core::{Clock, Sleep, Timestamp};
pub use task::CleanerTask;
