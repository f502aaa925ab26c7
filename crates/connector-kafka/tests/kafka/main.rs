//! The source and the sink in whole jobs, through librdkafka.
//!
//! Tests on [`Topic::shared`](topic::Topic::shared) use only what any Kafka broker offers, so they
//! can be pointed at a real one. Those that inject faults start a broker of their own.

mod job;
mod mock;
mod settings;
mod sink;
mod source;
mod topic;
