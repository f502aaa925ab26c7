//! holdpoint's job API, and the workers that run it on timely dataflow.
//!
//! A job is a [`Flow`] of [`Stream`]s from [`Source`]s to [`Sink`]s. It takes checkpoints while it
//! runs and resumes from the last one, so keyed state survives any crash and sinks publish each
//! record exactly once. Most programs use this crate through `holdpoint`, which adds connectors.
//!
//! Invariant: this crate knows no file format and no outside system. Our connectors use the same
//! traits as anyone's.

mod cbor;
mod cluster;
mod dead_letters;
mod error;
mod exchange;
mod flow;
mod harness;
mod job;
mod keyed;
mod signal;
mod sink;
mod source;
mod step;
mod window;
mod worker;

pub use cluster::Processes;
pub use dead_letters::DeadLetterSource;
pub use error::{BoxError, Error, ErrorKind, Permanent};
pub use flow::{Either, Flow, StepKind, Stream};
pub use harness::Harness;
pub use holdpoint_coordinator::{
    AbortCause, CheckpointStats, CheckpointStatus, Statistics, StepStats,
};
pub use holdpoint_core::{CheckpointId, CheckpointKind, Epoch, HistoryId, Timestamp};
pub use holdpoint_driver::StartMode;
#[cfg(feature = "disk")]
pub use holdpoint_keyed_state::DiskOptions;
pub use holdpoint_keyed_state::{Backend, Data, Key, StateError, StateSpec};
pub use holdpoint_operator_async_snapshot::{Cancellation, HookContext, HookError};
pub use job::{
    Ending, Incident, Job, JobBuilder, JobHandle, Phase, RestartPolicy, Status, StepStatus, Summary,
};
pub use keyed::{
    AsyncKeyedOperator, AsyncOptions, AsyncValue, KeyScope, KeyTask, KeyedContext, KeyedOperator,
    KeyedOutput, KeyedStream, ListState, MapState, Timer, ValueState,
};
pub use sink::{Publisher, Sink, SinkWriter};
pub use source::{
    EventTime, InputId, ReadStatus, Source, SourceContext, SourceOptions, SourceOutput,
    SourceReader,
};
pub use step::{Hook, Operator, Output, StepContext, StepSnapshot};
pub use window::{Late, Sessions, Windowed, Windows};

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
