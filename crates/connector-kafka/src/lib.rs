//! A replayable Kafka source and an exactly-once Kafka sink, on librdkafka.
//!
//! The source keeps its offsets in the checkpoint and never takes them from a consumer group. The
//! sink never holds a Kafka transaction across a checkpoint, so no timeout can lose its output.
//!
//! The features `avro` and `protobuf` add those formats, in the schema registry's wire format.
//!
//! The crate is empty without its feature `kafka`, so that a workspace that holds it builds with
//! Rust alone.
#![cfg(feature = "kafka")]
//!
//! ```no_run
//! use holdpoint_connector_kafka::{Cluster, KafkaSink, KafkaSource};
//! use holdpoint_runtime::Job;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Order {
//!     customer: String,
//!     cents: u64,
//! }
//!
//! let cluster = Cluster::new("localhost:9092");
//! let job = Job::builder("totals").checkpoints("checkpoints/totals").build()?;
//! job.run(|flow| {
//!     flow.source("orders", KafkaSource::<Order>::json(&cluster, "orders"))
//!         .key_by(|order| order.customer.clone())
//!         .process("totals", |order, total: &mut u64, out| {
//!             *total += order.cents;
//!             out.emit((order.customer, *total));
//!         })
//!         .sink("out", KafkaSink::json(&cluster, "totals"));
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cluster;
mod error;
mod received;
#[cfg(any(feature = "avro", feature = "protobuf"))]
mod schema;
mod sink;
mod source;

pub use cluster::Cluster;
pub use error::KafkaError;
pub use received::Received;
#[cfg(feature = "avro")]
pub use schema::avro::{AvroDecoder, AvroEncoder};
#[cfg(feature = "protobuf")]
pub use schema::protobuf::{ProtobufDecoder, ProtobufEncoder};
pub use sink::{KafkaSink, Message};
pub use source::{BadMessage, KafkaSource, Start};
