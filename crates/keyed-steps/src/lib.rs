//! Runs users' keyed operators, plain and async, over their state and timers.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-runtime`
//! re-exports its stable part: the operators' traits, and all that their methods are given.
//!
//! A [`KeyedStep`] runs a [`KeyedOperator`], one record after another. An [`AsyncStep`] runs an
//! [`AsyncKeyedOperator`], whose records of different keys overlap. Both read the state that is not
//! in memory off the worker, and answer lookups of their keys' values.
//!
//! Invariant: this crate starts no thread, reads no clock and draws no random number. It knows no
//! stream and no window.

#![allow(missing_debug_implementations, reason = "the plumbing holds users' closures")]
#![allow(clippy::missing_errors_doc, reason = "any error of the plumbing fails the run")]

mod async_step;
mod keyed;

pub use async_step::{
    AsyncKeyedOperator, AsyncOptions, AsyncStep, AsyncValue, KeyTask, ProcessAsync,
};
pub use keyed::{
    Fold, KeyScope, KeyedContext, KeyedOperator, KeyedOutput, KeyedStep, ListState, MapState,
    Process, Timer, ValueState,
};
