//! The watermarks of a source's inputs: lateness, idleness, alignment, and what a checkpoint keeps.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-runtime`
//! re-exports its stable part, which is [`InputId`].
//!
//! Invariant: this crate reads no clock and no source. It is told the times of records and of reads,
//! and answers with stamps and marks.
//!
//! ```
//! use std::time::Duration;
//!
//! use holdpoint_core::Timestamp;
//! use holdpoint_watermarks::{Inputs, TimeRules};
//!
//! let rules = TimeRules { lateness: Some(Duration::from_secs(1)), ..TimeRules::default() };
//! let mut inputs = Inputs::new(rules, Default::default(), Default::default());
//! inputs.observe([Some(Timestamp::from_millis(5000))].into_iter(), &mut Vec::new());
//! assert_eq!(inputs.after_read(Duration::ZERO, false).watermark.as_millis(), 4000);
//! ```

mod awaited;
mod inputs;
mod peers;
mod quiet;
mod report;

pub use awaited::{Awaited, OpenInputs, SavedInputs};
pub use inputs::{InputId, Inputs, Seen, TimeRules};
pub use peers::{Peers, Reached, TICK};
pub use report::Reporter;
