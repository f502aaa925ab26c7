//! The server on a real socket, beside a real job.

mod alerts;
#[cfg(unix)]
mod browser;
mod http;
mod job;
mod metrics;
