//! The durable store. Storage's create-if-absent is its only coordination.

pub(crate) mod fence;
mod journal;
mod recovery;
mod room;
mod store;
mod sweep;

pub use store::{DurableStore, PinnedCheckpoint};
