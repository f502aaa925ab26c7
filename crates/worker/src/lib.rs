//! The worker: it runs one instance of each of a job's steps, and their part in each checkpoint.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-runtime`
//! re-exports its stable part, which is the module [`api`].
//!
//! A [`Graph`] is a list of [nodes](Node), joined by [pipes](Pipe). A [`Worker`] opens them from the
//! restored checkpoint, and then gives each a turn, over and over. The workers of one process share
//! a [`Run`].
//!
//! Invariant: this crate starts no thread, reads no clock and draws no random number. A worker is
//! handed its clock, its [`Executor`] and its [`Channels`], so a job, a test's harness and the
//! simulation all run the same code.
//!
//! Each module uses only those before it: `error`, `channels`, `run`, `scope`, `node`,
//! `step`, then `source`, `sink`, `stateless` and `key_by`, and last `worker`.

#![allow(missing_debug_implementations, reason = "the plumbing holds users' closures")]
#![allow(clippy::missing_errors_doc, reason = "any error of the plumbing fails the run")]

mod channels;
mod error;
mod key_by;
mod node;
mod run;
mod scope;
mod sink;
mod source;
mod stateless;
mod step;
mod worker;

use holdpoint_records as records;

/// What users' programs name.
pub mod api {
    pub use holdpoint_gauges::{StepKind, StepStatus};

    pub use crate::error::{BoxError, Error, ErrorKind, Permanent};
    pub use crate::sink::{Publisher, Sink, SinkWriter};
    pub use crate::source::{
        EventTime, InputId, ReadStatus, Source, SourceContext, SourceOptions, SourceOutput,
        SourceReader,
    };
    pub use crate::step::{Hook, Operator, Output, StepContext, StepSnapshot, Timer};
}

pub use channels::{Channels, Control, EndpointChannels};
pub use error::{Classify, describe};
pub use holdpoint_gauges::{Counts, Gauges, Share};
pub use key_by::{Keyed, exchange, key_by};
pub use node::{Graph, Next, Node, NodeResult, Notice, Unopened};
pub use records::{Batch, Element, Mark, Pipe, Stamp};
pub use run::{
    Assignment, Commander, Executor, Feeders, LocalTask, Outline, Run, RunEvent, SetAside,
    StepOptions,
};
pub use scope::{Receipt, Scope};
pub use sink::SinkStep;
pub use source::{SourceNode, TimeStep};
pub use stateless::{fork, map, merge, without_watermarks};
pub use step::{Checkpointer, Checkpoints, Emitter, Progress, Records, Saved, SyncPhase, host};
pub use worker::Worker;
