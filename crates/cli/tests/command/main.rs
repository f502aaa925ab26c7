//! The real binary, run as a user runs it.

mod contract;
mod failures;
mod far_ahead;
mod folders;
mod following;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "kafka")]
mod kafka_failover;
mod peers;
mod releases;
mod replacing;
mod resuming;
mod scene;
mod tools;
