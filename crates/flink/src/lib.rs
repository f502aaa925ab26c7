//! Reads the checkpoints and savepoints of Apache Flink 1.18 to 2.3, with no JVM and none of the
//! job's classes.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint::flink` re-exports
//! its stable part.
//!
//! `_metadata` lists the operators, and for each subtask where its operator state and its keyed state
//! lie: inside `_metadata`, or in a file. Either begins with a header that names the states and
//! describes their serializers. [`inspect`] reads that much of any snapshot, and [`Savepoint`] also
//! reads the entries of a canonical one.
//!
//! Invariant: a savepoint is input from outside. This crate never writes to it, reads nothing
//! outside its folder, and holds one item of state at a time.
//!
//! ```
//! use holdpoint_flink::Savepoint;
//!
//! let savepoint = Savepoint::open("tests/savepoints/flights-2.3/savepoint")?;
//! let mut flights = 0;
//! for entry in savepoint.entries(savepoint.operator("carriers")?, &["count"])? {
//!     flights += entry?.value.to::<u64>()?;
//! }
//! assert_eq!(flights, 1349);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blocks;
mod entries;
mod entry;
mod error;
mod folder;
mod header;
mod kafka;
mod keyed;
mod metadata;
mod refusal;
mod savepoint;
mod sinks;
mod stream;
mod summary;
mod survey;
mod unkeyed;

pub use entries::Entries;
pub use entry::{Entry, Namespace};
pub use error::Error;
pub use holdpoint_flink_values::{Record, Value, ValueError};
pub use kafka::{KafkaOffset, KafkaStart};
pub use refusal::{Refusal, RefusalCause};
pub use savepoint::{Savepoint, inspect};
pub use summary::{FileStatus, Operator, SnapshotKind, State, StateFile, StateKind, Summary};
