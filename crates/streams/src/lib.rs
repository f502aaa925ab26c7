//! The streams, keyed steps and windows that jobs are written with.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-runtime`
//! re-exports its stable part, which is all but [`build`] and [`raw_source`].
//!
//! Each method of a [`Stream`] adds a node to the graph that a worker will run.
//!
//! Invariant: this crate starts no thread, reads no clock and draws no random number. Windows use
//! only what a user's own [`KeyedOperator`] can.
//!
//! ```
//! use holdpoint_streams::build;
//!
//! let graph = build(|_flow| {});
//! assert_eq!(graph.outline.check().unwrap_err().to_string(), "the job has no source");
//! ```

mod broadcast;
mod flow;
mod keyed;
mod window;

pub use broadcast::{BroadcastOperator, WithBroadcast};
pub use flow::{DeadLetterSource, Either, Flow, Stream, build, raw_source};
pub use holdpoint_keyed_steps::{AsyncKeyedOperator, AsyncOptions, AsyncValue, KeyTask};
pub use keyed::{
    KeyScope, KeyedContext, KeyedOperator, KeyedOutput, KeyedStream, ListState, MapState, Timer,
    ValueState,
};
pub use window::{CountWindows, Counted, Firing, Late, Sessions, Windowed, Windows};
