//! Whole jobs, through the facade alone.

mod async_step;
mod conformance;
mod control;
mod embedding;
#[cfg(feature = "file")]
mod examples;
mod failures;
mod flow;
mod harness;
mod hooks;
mod large_state;
mod processes;
mod recovery;
#[cfg(feature = "file")]
mod releases;
mod savepoints;
#[cfg(unix)]
mod service;
mod support;
mod time;
mod tolerance;
mod watermarks;
mod ways_out;
