//! The calls to librdkafka that holdpoint's Kafka connector rests on.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! A [`Fetcher`] reads partitions from given offsets, and a [`Lookup`] asks about topics. Every client
//! has a [`Listener`], which hides secrets and tells an outage from a refusal.
//!
//! Invariant: it knows no job or checkpoint, and never repeats a call. It is empty without its
//! feature `kafka`.
#![cfg(feature = "kafka")]
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use holdpoint_kafka_client::{Listener, Lookup, Secrets};
//!
//! let listener = Listener::new("localhost:9092".into(), Secrets::default());
//! let mut settings = rdkafka::ClientConfig::new();
//! let client = settings.set("bootstrap.servers", "localhost:9092").create_with_context(listener)?;
//! let topic = Lookup::new(client, Duration::from_secs(5)).require("orders")?;
//! println!("{} partitions, id {:?}", topic.partitions, topic.id);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![allow(
    missing_debug_implementations,
    reason = "rdkafka's clients have none, and secrets must not"
)]
#![allow(clippy::missing_errors_doc, reason = "each call fails as the cluster answers it")]

mod closing;
mod ffi;
mod listener;
mod lookup;
mod secrets;

pub use closing::BackgroundClose;
pub use ffi::{Event, Fetched, Fetcher, Place, Plain, TopicInfo, Trouble, send_batch};
pub use listener::{
    CallError, Listener, is_bad_content, is_outage, is_refusal, is_too_large, serve_events,
};
pub use lookup::{Lookup, partition_list};
pub use secrets::{HIDDEN, Secrets};
