//! The real binary, run as a user runs it.

mod buckets;
mod contract;
mod exports;
mod failures;
mod far_ahead;
mod flink;
mod folders;
mod following;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "kafka")]
mod kafka_failover;
#[cfg(feature = "parquet")]
mod lake;
mod logrotate;
#[cfg(feature = "parquet")]
mod parquet;
mod peers;
#[cfg(feature = "postgres")]
mod postgres;
mod queries;
mod releases;
mod replacing;
mod resuming;
mod rolling;
mod scene;
#[cfg(all(feature = "kafka", feature = "parquet", feature = "postgres"))]
mod soak;
mod status;
mod tools;
