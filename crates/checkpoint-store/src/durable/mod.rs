//! The durable store. Its only coordination is storage's create-if-absent, or an engine's journal.

mod manifests;
mod recovery;
mod room;
mod store;
mod sweep;

pub use store::{DurableStore, PinnedCheckpoint};
