//! The stored form of keyed state: blocks of records in files that checkpoints share, and the
//! section that says which blocks count. `docs/format.md` specifies it.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! A key's *position* is the upper half of its hash, and a *span* is a range of positions. Each
//! barrier has a *sequence number*. Its blocks hold the keys that changed, and all the keys of one
//! span, which is *rewritten*. That raises the span's *floor* to the barrier's number, and the
//! records of earlier barriers no longer count there. A file goes when none of its records counts.
//!
//! A [`FileChain`] writes one worker's blocks, a [`SavedPart`] reads them, and an [`EntryReader`]
//! merges their records without knowing the job's types.
//!
//! Invariant: this crate knows no table and no user's type. It deletes nothing, reads no clock and
//! draws no random number, so the same blocks always give the same files.
//!
//! ```
//! use std::sync::Arc;
//!
//! use holdpoint_codec::{Encoder, Shapes, Span, Value};
//! use holdpoint_core::StatePart;
//! use holdpoint_state_files::{
//!     CapturedState, EntryReader, FileChain, RawBlock, Sizes, StateKind, record,
//! };
//! use holdpoint_storage::{MemoryStorage, Storage};
//!
//! # futures::executor::block_on(async {
//! let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
//! let (mut records, mut shapes) = (Vec::new(), Shapes::default());
//! let encoder = &mut Encoder::new(&mut records, &mut shapes);
//! record::write_head(encoder, "ada", None)?;
//! encoder.put(&3)?;
//!
//! let (mut chain, span) = (FileChain::new(Sizes::REAL), Span::ALL);
//! chain.add(RawBlock { state: "count".into(), sequence: 1, span, dictionary: Vec::new(), records });
//! let states = vec![CapturedState {
//!     name: "count".into(),
//!     kind: StateKind::Value,
//!     version: 1,
//!     keys: 1,
//!     rewritten: span,
//!     rewrite_due: 0.0,
//!     live_bytes: 5,
//! }];
//! chain.end_barrier(1, &states);
//! chain.write(&*storage, "first".to_owned(), Default::default()).await?;
//! let mut part = StatePart::new("visits", 0);
//! chain.describe(&mut part, span, 1, states);
//!
//! let entry = EntryReader::new(storage, &part, Sizes::REAL).next().await?.unwrap();
//! assert_eq!((entry.key, entry.value), (Value::Text("ada".into()), Value::Unsigned(3)));
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```

#![allow(
    clippy::missing_errors_doc,
    reason = "every error is that storage failed, or that a file is missing or damaged"
)]

mod block;
mod chain;
mod entries;
mod file;
mod floors;
mod kind;
mod layout;
mod reader;
pub mod record;
mod sizes;

pub use block::RawBlock;
pub use chain::{CapturedState, FileChain, Folded, ResumedState};
pub use entries::{EntryReader, SavedEntry};
pub use kind::StateKind;
pub use layout::StateSection;
pub use reader::{Fetched, OpenBlock, SavedPart};
pub use sizes::Sizes;
