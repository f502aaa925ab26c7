//! holdpoint's job API, and the threads that run a job.
//!
//! A job is a [`Flow`] of [`Stream`]s from [`Source`]s to [`Sink`]s. It takes checkpoints while it
//! runs and resumes from the last one, so keyed state survives any crash and sinks publish each
//! record exactly once. Most programs use this crate through `holdpoint`, which adds connectors.
//!
//! Invariant: this crate knows no file format and no outside system. Our connectors use the same
//! traits as anyone's.

mod channel;
pub mod conformance;
mod harness;
mod job;
mod reactor;

pub use channel::{ChannelError, ChannelSender, ChannelSource, Receipt};
pub use harness::Harness;
#[doc(inline)]
pub use holdpoint_control::{RemoteError, RemoteJob, StopOptions, Stopped};
pub use holdpoint_coordinator::{
    AbortCause, CheckpointStats, CheckpointStatus, Statistics, StepStats,
};
pub use holdpoint_core::{CheckpointId, CheckpointKind, Epoch, HistoryId, Timestamp, Totals};
pub use holdpoint_driver::StartMode;
#[doc(inline)]
pub use holdpoint_gauges::{InputState, InputStatus, Straggler, WatermarkStatus};
#[cfg(feature = "disk")]
pub use holdpoint_keyed_state::DiskOptions;
pub use holdpoint_keyed_state::{Backend, Data, Key, StateError, StateSpec};
pub use holdpoint_operator_async_snapshot::{Cancellation, HookContext, HookError};
#[doc(inline)]
pub use holdpoint_streams::{
    AsyncKeyedOperator, AsyncOptions, AsyncValue, BroadcastOperator, CountWindows, Counted,
    DeadLetterSource, Either, Firing, Flow, KeyScope, KeyTask, KeyedContext, KeyedOperator,
    KeyedOutput, KeyedStream, Late, ListState, MapState, Sessions, Stream, Timer, ValueState,
    Windowed, Windows, WithBroadcast,
};
#[doc(inline)]
pub use holdpoint_supervisor::{Ending, Phase, RestartPolicy};
#[doc(inline)]
pub use holdpoint_worker::api::{
    BoxError, Error, ErrorKind, EventTime, Hook, InputId, Operator, Output, Permanent, Publisher,
    ReadStatus, Sink, SinkWriter, Source, SourceContext, SourceOptions, SourceOutput, SourceReader,
    StepContext, StepKind, StepSnapshot, StepStatus,
};
pub use job::{
    Incident, Interruption, Job, JobBuilder, JobHandle, Lookup, ProcessStatus, Processes, Status,
    Summary,
};
