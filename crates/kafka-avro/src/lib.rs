//! Avro data to Rust types and JSON, and Rust types to Avro data.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! `apache-avro` parses schemas, and reads and writes the bytes. Its own way between values and Rust
//! types does not look at the schema, so it cannot know a decimal's scale or a time's unit. That
//! step is made here, with the schema at hand.
//!
//! Invariant: this crate knows no message and no registry. It is empty without its feature `avro`.
#![cfg(feature = "avro")]
//!
//! ```
//! use holdpoint_kafka_avro::Schema;
//!
//! let price = r#"{"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}"#;
//! let (schema, mut data) = (Schema::parse(price, &[])?, Vec::new());
//! schema.write(&"1.5", &mut data)?;
//! assert_eq!(schema.read(&data, None)?.to::<String>()?, "1.50");
//! # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
//! ```

mod datum;
mod evolve;
mod json;
mod logical;
mod named;
mod typed;
mod write;

pub use datum::{Datum, Schema};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
