//! The durable store. Storage's create-if-absent is its only coordination.

mod journal;
mod recovery;
mod room;
mod store;
mod sweep;

pub use store::{DurableStore, PinnedCheckpoint};
