//! Output files that stay open across checkpoints, in a folder or a bucket.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! No file is really open. At each checkpoint a worker stages one immutable *segment*, with a piece
//! for each file that got rows. The checkpoint keeps the worker's [`Backlog`]: its open files, and the
//! segments that they lie in. When files *roll*, the checkpoint keeps a [`Roll`] instead. Once it has
//! committed, the pieces of each file are joined under the name that the file got when it opened.
//!
//! ```text
//!               segment 1   segment 2   segment 3
//! hour=10/part-1   [a]         [b]                   rolled: a b
//! hour=11/part-2               [c]         [d]       open, so segments 2 and 3 stay
//! ```
//!
//! A *receipt* then says that the roll is done, so readers may move the files away.
//!
//! Invariant: a segment is deleted only when no committed checkpoint's open file lies in it, and the
//! files that did have a receipt. This crate knows no job and no record type.
//!
//! ```
//! use holdpoint_core::{CheckpointId, Epoch, HistoryId, Timestamp};
//! use holdpoint_lake::{Content, Layout, Place, Policy, Seat};
//! use holdpoint_storage::MemoryStorage;
//!
//! let place = Place::bucket(std::sync::Arc::new(MemoryStorage::default()));
//! let seat = Seat { history: HistoryId::new(1), epoch: Epoch::new(1), worker: 0, workers: 1 };
//! let content = Content::Bytes { header: Vec::new() };
//! let layout = Layout { prefix: "part".into(), extension: "txt".into(), content, compression: None };
//! let (mut stager, publisher) = holdpoint_lake::open(place, seat, layout, Policy::default(), Vec::new(), &[])?;
//!
//! stager.write("day=1/", None, b"a row\n")?;
//! let open_files = stager.snapshot(CheckpointId::new(1), Timestamp::from_millis(0), false);
//! assert!(open_files.is_none(), "without a policy, files roll at each checkpoint");
//! let roll = stager.seal().unwrap().prepare()?;
//! publisher.publish(&roll)?;
//! # Ok::<(), holdpoint_storage::StorageError>(())
//! ```

mod encoder;
mod join;
mod place;
mod publisher;
mod recovery;
mod saved;
mod segment;
mod stager;
mod staging;

pub use place::Place;
pub use publisher::Publisher;
pub use recovery::open;
pub use saved::{Backlog, Compression, Content, Layout, Roll, Seat};
pub use stager::{Policy, Sealed, Stager};
