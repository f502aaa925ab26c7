//! Reads version 1, whose blocks are large and unsorted.
//!
//! Each barrier has a *sequence number*. Its blocks hold the keys that changed, and all the keys of
//! one span, which was *rewritten*. That raised the span's *floor* to the barrier's number, and the
//! records of earlier barriers no longer count there.

mod block;
mod file;
mod floors;
mod layout;
mod reader;

pub(crate) use reader::Part;
