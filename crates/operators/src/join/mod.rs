//! Joins of two keyed streams.

mod as_of;
mod interval;
mod latest;
mod queue;

pub use as_of::AsOfJoin;
pub use interval::IntervalJoin;
pub use latest::LatestJoin;
