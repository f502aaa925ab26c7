//! The hash table that holds keyed state in memory.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! Entries lie in *shards*, each a small table for one span of a worker's range. The whole grows by
//! extendible hashing: one shard is rebuilt or split at a time, so no step is large. A shard also
//! carries the marks of checkpoints, since those must move with its entries.
//!
//! Invariant: the order of entries depends only on the calls. This crate does not know what a mark
//! is for, and encodes nothing.
//!
//! ```
//! use holdpoint_codec::{WorkerRange, key_hash};
//! use holdpoint_slots::{Entry, Extra, Slots};
//!
//! let mut slots = Slots::new(WorkerRange { worker: 0, workers: 1 }, 1, false);
//! let hash = key_hash("ada");
//! slots.insert(slots.shard_of(hash), Entry::new(hash, 0, "ada", 3), Extra::NONE);
//! assert_eq!(slots.entry(slots.find(hash, &"ada").unwrap()).cell, 3);
//! ```

mod bits;
mod elsewhere;
mod log;
mod shard;
mod slots;

pub use bits::Bits;
pub use elsewhere::Elsewhere;
pub use log::{Log, Logged};
pub use shard::{Entry, Extra, Pending, Shard, flag};
pub use slots::{Place, Slots};
