//! The words that every holdpoint crate shares: ids, file handles, the description of a
//! checkpoint, a job's status and the clock.
//!
//! Invariant: this crate holds values only. It reads and writes no storage.
//!
//! ```
//! use holdpoint_core::{Checkpoint, CheckpointId, FileHandle, StatePart, Timestamp};
//!
//! let mut part = StatePart::new("totals", 0);
//! part.shared.push(FileHandle::new("state/1-7-0", 4096));
//! let mut checkpoint = Checkpoint::new(CheckpointId::new(7), Timestamp::from_millis(0));
//! checkpoint.parts.push(part);
//! assert_eq!(checkpoint.total_bytes(), 4096);
//! ```

mod checkpoint;
mod clock;
mod file;
mod id;
mod manual_clock;
mod status;
mod totals;

pub use checkpoint::{Checkpoint, CheckpointKind, Section, StatePart};
pub use clock::{Clock, Sleep, SystemClock, Timestamp};
pub use file::FileHandle;
pub use id::{CheckpointId, Epoch, HistoryId};
pub use manual_clock::ManualClock;
pub use status::JobStatus;
pub use totals::Totals;
