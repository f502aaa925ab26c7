//! The coordinator, driven by hand and by random events.

mod ending;
mod failures;
mod policies;
mod random;
mod rig;
mod statistics;
