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
#[cfg(feature = "file")]
mod releases;
mod savepoints;
mod support;
mod time;
mod tolerance;
