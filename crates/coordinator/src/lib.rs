//! Decides when a job's checkpoints are triggered, committed and aborted, and when the job ends.
//!
//! Invariant: this crate does no I/O and reads no clock. Reports, requests, commit results and time
//! come in through the `handle_*` methods of [`Coordinator`]; work goes out as [`Action`]s. Ids only
//! rise, each checkpoint ends exactly once, and each request is answered exactly once.
//!
//! ```
//! use std::num::NonZeroU32;
//! use std::time::Duration;
//!
//! use holdpoint_coordinator::{Action, Command, CommitResult, Coordinator, Now, Policy, Report};
//! use holdpoint_core::{CheckpointId, Timestamp};
//!
//! let at = |seconds| Now::new(Duration::from_secs(seconds), Timestamp::default());
//! let id = CheckpointId::new(1);
//! let mut coordinator = Coordinator::new(at(0), Policy::default(), NonZeroU32::MIN, id);
//! assert_eq!(coordinator.poll_timeout(), Some(Duration::from_secs(1)));
//!
//! coordinator.handle_timeout(at(1));
//! let mut committed = None;
//! while let Some(action) = coordinator.poll_action() {
//!     match action {
//!         Action::Send(Command::Trigger(barrier)) => {
//!             let (parts, steps) = (Vec::new(), Vec::new());
//!             let report = Report::Acknowledged { id: barrier.id, worker: 0, parts, steps };
//!             coordinator.handle_report(at(1), report);
//!         }
//!         Action::Commit(_checkpoint) => coordinator.handle_commit(at(1), CommitResult::Committed),
//!         Action::Send(Command::Committed(id)) => committed = Some(id),
//!         _ => {}
//!     }
//! }
//! assert_eq!(committed, Some(id));
//! ```

mod action;
mod machine;
mod message;
mod pending;
mod policy;
mod progress;
mod schedule;
mod statistics;

pub use action::{Action, CommitResult, End, Failure, Now, Refusal, Request, RequestId};
pub use machine::Coordinator;
pub use message::{Barrier, Command, EndMode, Report, StepTiming};
pub use policy::Policy;
pub use statistics::{AbortCause, CheckpointStats, CheckpointStatus, Statistics, StepStats};
