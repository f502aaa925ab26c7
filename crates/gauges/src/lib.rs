//! What a job's workers count, the status of a step that comes of it, and the limit on a source's rate.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-runtime`
//! re-exports its stable part, which is [`StepStatus`], [`WatermarkStatus`] and the types in them.
//!
//! Invariant: this crate reads no clock, and nothing in it is called for each record.
//!
//! ```
//! use std::time::Duration;
//!
//! use holdpoint_gauges::{Gauges, StepKind};
//!
//! let gauges = Gauges::new([("input", StepKind::Source, Vec::new())], 2);
//! gauges.of(0, 0).emitted(3);
//! gauges.of(0, 1).emitted(4);
//! assert_eq!(gauges.steps(Duration::ZERO)[0].records_out, 7);
//! ```

mod account;
mod gauges;
mod inputs;
mod rate;
mod share;
mod status;
mod watch;

pub use gauges::{Counts, Gauges, StepGauges};
pub use inputs::{InputReport, InputState, InputStatus, LISTED_INPUTS};
pub use rate::RateLimit;
pub use share::Share;
pub use status::{StepKind, StepStatus};
pub use watch::{Straggler, Watch, WatermarkStatus};

/// Property tests give the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
