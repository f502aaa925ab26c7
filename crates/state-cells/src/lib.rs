//! The typed entries of keyed state: how they are declared, weighed and expired, and how they become
//! the records of a store and come back.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! Invariant: nothing here knows of barriers, or decides which entries stay in memory.

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::missing_errors_doc,
    reason = "only `holdpoint-keyed-state` uses these, and most hold users' types"
)]

pub mod budget;
pub mod cells;
pub mod error;
pub mod expiry;
pub mod meter;
pub mod records;
pub mod spec;
pub mod wanted;
pub mod writer;
