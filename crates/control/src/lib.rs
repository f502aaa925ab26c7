//! Asks a running job for a checkpoint or a stop, through files in its checkpoint location.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-runtime`
//! re-exports its stable part: [`RemoteJob`], [`StopOptions`], [`Stopped`] and [`RemoteError`].
//!
//! A [`RemoteJob`] asks, and the job's first process [`serve`]s.
//!
//! ```text
//! asker                                   job
//! writes NAME.request, then the bell      reads the bell, over and over
//!                                         deletes the bell, and lists the requests
//!                                         creates NAME.answer, which says "taken"
//! reads NAME.answer, over and over        sees that NAME.request is still there
//!                                         does it, and rewrites "taken" meanwhile
//! deletes both                            writes the outcome
//! ```
//!
//! An asker that gives up deletes its request and then reads the answer, and the job does the same
//! two things in the other order. So at least one sees the other, and a request that is reported
//! as unanswered is never carried out. `NAME` holds the epoch and the nonce of one run's claim, and
//! no other run carries the request out.
//!
//! Invariant: this crate writes and deletes only in the folder `requests`, and compares no clocks
//! of different machines.

mod error;
mod files;
mod remote;
mod serve;
mod stop;
#[cfg(test)]
mod tests;

pub use error::RemoteError;
pub use files::{Done, Request};
pub use remote::RemoteJob;
pub use serve::{Served, serve};
pub use stop::{StopOptions, Stopped};
