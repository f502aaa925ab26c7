//! The stored form of keyed state: sorted runs in files that checkpoints share, and the section that
//! lists them. `docs/format.md` specifies it.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! A state is stored as one or two *trees*, and a tree is a stack of [runs](Run). Where several runs
//! have a record for one key, the newest counts. From the smallest part up:
//!
//! | Part | Is |
//! |---|---|
//! | [`Record`] | a key and what it has, in the place that its [`Rank`] gives it |
//! | page | some records under one checksum; the least that is read |
//! | [`Group`] | some pages with an index and a filter |
//! | [`Segment`] | some groups in a [file](StateFile), with a root that lists them |
//! | [`Piece`] | the part of a segment, or of a group in memory, that still counts |
//! | [`Run`] | pieces that do not overlap |
//!
//! [`find`] looks one key up, a [`Scan`] merges runs, and a [`FileWriter`] stores the result. A
//! [`SavedPart`] opens a checkpoint of any version, and an [`EntryReader`] shows what it holds.
//! A [`SharedSection`] stores any other large section so that checkpoints share what has not changed.
//!
//! Invariant: this crate knows no table and no user's type. It deletes nothing, reads no clock and
//! draws no random number, so the same records always give the same files.
//!
//! ```
//! use holdpoint_codec::{EncodedKey, Encoder, Shapes, key_hash};
//! use holdpoint_state_files::{Candidates, GroupBuilder, Piece, Probe, Record, Run, Sizes, find, rank};
//!
//! # futures::executor::block_on(async {
//! let (mut bytes, mut shapes) = (Vec::new(), Shapes::default());
//! Encoder::new(&mut bytes, &mut shapes).put("ada")?;
//! let (key_bytes, rank) = (bytes.len(), rank(0, key_hash("ada")));
//! Encoder::new(&mut bytes, &mut shapes).put(&3)?;
//!
//! let (mut builder, mut run) = (GroupBuilder::new(Sizes::REAL, true), Run::default());
//! builder.push(Record { rank, bytes: &bytes, key_bytes });
//! run.insert(Piece::held(builder.finish(shapes.dictionary()).unwrap()));
//!
//! let key = EncodedKey(&bytes[..key_bytes], shapes.dictionary());
//! let found = find(&[run], Candidates::ALL, Probe { rank, key, is_shallow: false }).await?;
//! assert_eq!(*found.unwrap().body, [3]);
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```

#![allow(
    clippy::missing_errors_doc,
    reason = "every error is that storage or the disk failed, or that a file is missing or damaged"
)]

mod entries;
mod error;
mod file;
mod group;
mod kind;
mod large_section;
mod lookup;
mod page;
mod part;
mod rank;
pub mod record;
mod run;
mod scan;
mod scratch;
mod section;
mod segment;
mod sizes;
mod version_1;
mod writer;

pub use entries::{EntryReader, SavedEntry};
pub use error::Error;
pub use file::{Mirror, StateFile};
pub use group::{Group, GroupBuilder};
pub use kind::StateKind;
pub use large_section::{SharedSection, read_section};
pub use lookup::{Candidates, Found, Probe, READS_AT_ONCE, find, read_indexes};
pub use page::Record;
pub use part::{ChunkKey, SavedPart, SavedState, chunk_rank};
pub use rank::{Rank, Ranks, rank, timer_rank, timer_time};
pub use run::{Piece, Run, Source};
pub use scan::{Purpose, Scan};
pub use scratch::Scratch;
pub use section::{Opener, Role, SavedTree, TreeSummary, Turn, describe};
pub use segment::{IndexBudget, Segment};
pub use sizes::Sizes;
pub use writer::{FileWriter, Written};
