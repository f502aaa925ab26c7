//! Starts, stops and pauses the servers that holdpoint's tests run against.
//!
//! Every server listens on loopback only, keeps its data in a folder of its own, and ends when
//! its handle is dropped. `cargo xtask services` installs the programs and names them, and the
//! servers that all tests share, in environment variables. Without those, a test fails.
//!
//! ```no_run
//! use xtask_services::{Minio, S3};
//!
//! let shared = S3::shared()?;
//! let location = format!("s3://{}/{}", shared.bucket, xtask_services::unique_name("totals"));
//!
//! let mut own = Minio::start()?;
//! own.server().stop()?;
//! own.server().restart()?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod azurite;
#[cfg(unix)]
mod browser;
mod install;
mod kafka;
mod minio;
mod postgres;
mod python;
mod server;

use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, io, process};

pub use azurite::Azurite;
#[cfg(unix)]
pub use browser::Browser;
pub use kafka::{
    Behaviour, Fault, Kafka, KafkaClient, KafkaJars, KafkaProxy, Replicas, Request, SchemaRegistry,
    SecureKafka, serialize_with_confluent,
};
pub use minio::{Minio, S3};
pub use postgres::{Postgres, PostgresDatabase};
pub use python::lake_peer;
pub use server::Server;

/// A name for a folder, key prefix or topic that no other running test has.
pub fn unique_name(stem: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!("{stem}-{}-{}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

fn variable(name: &str) -> io::Result<String> {
    env::var(name).map_err(|_| {
        io::Error::other(format!("{name} is not set; run this test with `cargo xtask services`"))
    })
}
