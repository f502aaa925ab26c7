//! State in storage: blocks of records in shared files, and the section that says which count.

mod chain;
mod entries;
mod floors;
mod layout;
mod outbox;
mod reader;
mod upload;

pub(crate) use chain::Chain;
pub use entries::{SavedEntries, SavedEntry};
pub(crate) use outbox::{CapturedState, Outbox, RawBlock};
pub(crate) use reader::{OpenBlock, Resumed, SavedPart, resume};
pub use upload::Upload;
