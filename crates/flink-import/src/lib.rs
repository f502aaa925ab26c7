//! Makes a holdpoint savepoint from a savepoint of Apache Flink's.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint::flink` re-exports
//! its stable part.
//!
//! An [`Import`] is told which of Flink's states feeds which of ours. It then reads each operator once,
//! and hands the entries to an editor, which hashes the keys anew and sorts them on disk.
//!
//! Invariant: every entry of Flink's is carried over, has expired, or was left behind by name.
//! Otherwise nothing is written.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! use holdpoint_flink_import::Import;
//!
//! let mut import = Import::open("../flink/tests/savepoints/flights-2.3/savepoint")?;
//! import.kafka_source("flights", "input")?;
//! import.keyed::<String>("carriers", "by carrier")?.value::<u64>("count")?;
//! for uid in ["carriers", "hourly", "sliding", "medians"] {
//!     import.leave_rest(uid)?;
//! }
//! assert!(import.save(folder.path())?.items > 10);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod feed;
mod import;
mod kafka;
mod plan;
mod step;
mod takers;
mod windows;

pub use error::ImportError;
pub use feed::Feed;
pub use import::{Import, Imported};
pub use step::StepImport;
pub use windows::FixedWindows;
