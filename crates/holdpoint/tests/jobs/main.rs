//! Whole jobs, through the facade alone.

mod failures;
mod flow;
mod harness;
mod processes;
mod recovery;
mod savepoints;
mod support;
mod time;
mod tolerance;
