//! Starts, stops and restarts a job's runs, in one process or several.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-runtime`
//! re-exports its stable part: [`Ending`], [`Phase`] and [`RestartPolicy`].
//!
//! A *run* lasts from one recovery until the job ends, fails or loses a peer. Every process has one
//! supervisor. All its decisions are made by a state machine, in `machine/`, that does no I/O.
//! [`supervise`] feeds it events and carries its actions out.
//!
//! Invariant: this crate starts no thread, opens no socket, reads no clock and draws no random
//! number. A [`Process`] supplies all that, so a job and the simulation run the same code.

#![allow(missing_debug_implementations, reason = "the plumbing holds closures")]
#![allow(clippy::missing_errors_doc, reason = "any error of the plumbing ends the run")]

mod claims;
mod deadline;
mod machine;
mod message;
mod outcome;
mod process;
mod requests;
mod restart;
mod run;
mod supervise;

pub use message::Message;
pub use outcome::{Ending, Phase};
pub use process::{News, Opener, Process, Settings};
pub use requests::Requests;
pub use restart::RestartPolicy;
pub use supervise::supervise;
