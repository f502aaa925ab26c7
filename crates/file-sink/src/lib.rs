//! The sink for files, in a folder or a bucket.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-connector-file`
//! re-exports all of it.
//!
//! Plain output to a folder is staged under a hidden name, and renamed once its checkpoint has
//! committed. All other output is staged as segments and joined, by [`holdpoint_lake`].
//!
//! Invariant: a visible file is whole, and never changes.
//!
//! ```
//! use holdpoint_file_sink::FileSink;
//!
//! let hourly = std::time::Duration::from_secs(3600);
//! let sink: FileSink<u64> = FileSink::json_lines("out/numbers").roll_time(hourly);
//! ```

mod encoding;
mod folder;
mod halves;
mod marker;
mod partition;
mod publisher;
mod sink;
#[cfg(test)]
mod tests;
mod writer;

pub use folder::OutputError;
pub use holdpoint_columns::Columns;
pub use holdpoint_lake::Compression;
pub use partition::TimeFolders;
pub use sink::FileSink;
