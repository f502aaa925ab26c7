//! Stream processing with keyed state that survives any crash, output that appears exactly once,
//! and checkpoints that do not hold records up.
//!
//! This crate is the assembled product, and has no logic of its own. Start with [`Job`].

pub use holdpoint_runtime::*;

/// Files as a job's input and output.
#[cfg(feature = "file")]
pub use holdpoint_connector_file as file;
/// Kafka topics as a job's input and output.
#[cfg(feature = "kafka")]
pub use holdpoint_connector_kafka as kafka;
/// What checkpoints hold, without the job's code.
pub use holdpoint_inspect as inspect;
/// A page that shows what a job is doing, with `/metrics` and `/healthz`.
#[cfg(feature = "status")]
pub use holdpoint_status as status;
/// Where checkpoints are kept, for [`JobBuilder::checkpoint_storage`].
pub use holdpoint_storage as storage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/async.md")]
mod async_page {}

#[cfg(all(doctest, feature = "kafka"))]
#[doc = include_str!("../../../docs/kafka.md")]
mod kafka_page {}
