//! Whole jobs, through the facade alone.

mod failures;
mod flow;
mod harness;
mod hooks;
mod overlap;
mod processes;
mod recovery;
mod savepoints;
#[cfg(feature = "file")]
mod slow_store;
mod support;
mod time;
mod tolerance;
