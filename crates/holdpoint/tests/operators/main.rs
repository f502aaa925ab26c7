//! Joins, windows, rankings, broadcast state and time, through the facade alone.

mod broadcast;
#[cfg(feature = "file")]
mod examples;
mod folds;
mod joins;
mod rankings;
mod rig;
mod state;
#[allow(dead_code, reason = "the tests of whole jobs use the rest")]
#[path = "../jobs/support.rs"]
mod support;
mod time;
mod windows;
