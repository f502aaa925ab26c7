//! Serves a job's status page, with `/status.json`, `/metrics` and `/healthz`.
//!
//! Invariant: it only reads, on a thread of its own. No request changes the job, and no client,
//! however slow, holds up the job or another client.
//!
//! ```
//! use holdpoint_runtime::Job;
//! use holdpoint_status::StatusPage;
//!
//! let job = Job::builder("totals").checkpoints("checkpoints/totals").build()?;
//! // A bare port is on loopback, and port 0 is any free one.
//! let server = StatusPage::at("0").serve(job.handle())?;
//! assert!(server.address().ip().is_loopback());
//! // Run the job. The page is served until `server` is dropped.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod connection;
mod hosts;
mod json;
mod page;
mod problems;
mod routes;
mod server;
mod takeover;
mod watchers;

pub use server::{Error, StatusPage, StatusServer};
