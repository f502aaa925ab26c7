//! What travels along a stream, how much of it at a time, and the pipe that it travels in.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! Invariant: this crate knows no step and no worker. A pipe keeps the order of its elements, but
//! for a mark that replaces the mark before it.
//!
//! ```
//! use holdpoint_records::{Batch, Element, Pipe};
//!
//! let (writer, reader) = Pipe::new();
//! writer.push(Element::Records(Batch { records: vec!['a'], stamps: Vec::new() }));
//! assert!(reader.pop(false).is_none(), "records wait until the reader has room");
//! assert!(matches!(reader.pop(true), Some(Element::Records(_))));
//! ```

#![allow(missing_debug_implementations, reason = "records need not have one")]

mod batch;
mod batch_size;
mod mark;
mod pipe;

pub use batch::{Batch, Stamp};
pub use batch_size::{BatchSize, Work};
pub use mark::{Mark, Marks};
pub use pipe::{Element, Pipe};
