//! The channels between a job's workers, in one process or several, on timely dataflow.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! Each worker has one [`Endpoint`]. On it, it opens a [`Channel`] for each `key_by`, which carries
//! records, aligns barriers and holds fast senders back, and one [`ControlChannel`] for commands and
//! reports.
//!
//! Invariant: no other crate names timely, and this one knows no record's type. It opens no socket:
//! it is handed a [`Wire`] to each other process.
//!
//! ```
//! use std::time::Duration;
//!
//! use holdpoint_exchange::Endpoint;
//!
//! let mut endpoint = Endpoint::alone();
//! let mut channel = endpoint.open_channel();
//! channel.send_barrier();
//! while !channel.receive_barrier() {
//!     endpoint.step(Some(Duration::ZERO));
//! }
//! ```

#![allow(missing_debug_implementations, reason = "timely's types have none")]

mod channel;
mod connect;
mod control;
mod endpoint;
mod wire;

pub use channel::{Body, Channel, Parcel};
#[cfg(any(test, feature = "testing"))]
pub use connect::connect_on_this_thread;
pub use connect::{Connector, Network, connect};
pub use control::ControlChannel;
pub use endpoint::Endpoint;
pub use wire::Wire;
