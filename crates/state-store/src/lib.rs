//! One step's keyed state on one worker, as sorted runs of bytes. It is a log-structured merge tree
//! whose files are the checkpoint's own, so a restore only has to list them.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! ```text
//!   the worker's tables        add(group)
//!            |                     v
//!            |   layers   changes that are in no checkpoint yet: in memory, then on the local disk
//!          find                    v   an Upload merges those from before its barrier
//!            v   base     the runs of the newest checkpoint, or the one being written
//! ```
//!
//! The time between two barriers is a *generation*, and every layer belongs to one. A generation may
//! also *void* the older records below some rank: all of them when it saves a whole table, and those
//! of timers that it has taken out to fire.
//!
//! Invariant: each file of the base is named by the next part that an upload gives, unless the upload
//! has replaced it first. So the cleaner deletes no file that a new read could ask for, and a read
//! that fails after the base has changed is tried again.
//!
//! ```
//! use holdpoint_codec::{EncodedKey, Shapes};
//! use holdpoint_state_files::{GroupBuilder, Probe, Record, Role, Sizes};
//! use holdpoint_state_store::{Settings, Store};
//!
//! let (store, shapes) = (Store::new(Settings::in_memory(Sizes::REAL)), Shapes::default());
//! let tree = store.add_tree(Role::Keys);
//! let mut builder = GroupBuilder::new(Sizes::REAL, true);
//! builder.push(Record { rank: 5, bytes: &[1, 2], key_bytes: 1 });
//! store.add(tree, 1, builder.finish(shapes.dictionary()).unwrap())?;
//!
//! let probe = Probe { rank: 5, key: EncodedKey(&[1], shapes.dictionary()), is_shallow: false };
//! assert_eq!(*pollster::block_on(store.find(tree, probe))?.unwrap().body, [2]);
//! # Ok::<(), holdpoint_state_files::Error>(())
//! ```

#![allow(
    clippy::missing_errors_doc,
    reason = "every error is that storage or the disk failed, or that a file is missing or damaged"
)]

mod output;
mod read;
mod schedule;
mod scrub;
mod settings;
mod state;
mod store;
mod tidy;
mod tree;
mod upload;

pub use read::LiveScan;
pub use settings::{Settings, Spawn};
pub use state::Captured;
pub use store::Store;
pub use upload::{Upload, UploadError};

type Result<T, E = holdpoint_state_files::Error> = std::result::Result<T, E>;
