//! Whole jobs, through the facade alone.

#[cfg(feature = "file")]
mod examples;
mod failures;
mod flow;
mod harness;
mod hooks;
mod overlap;
mod processes;
mod recovery;
mod savepoints;
mod support;
mod time;
mod tolerance;
