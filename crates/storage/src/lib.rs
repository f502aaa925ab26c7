//! Durable files for checkpoints: in memory, in a folder or in an object store.
//!
//! [`Storage`] is the interface and [`open`] picks a back end from a location. A [`Format`] gives
//! a file its kind, version and checksums, and [`FileNames`] gives it a name that is never reused.
//! The futures run on any executor.
//!
//! Invariant: this crate does not know what the bytes mean, and deletes only what it is told to.
//!
//! ```
//! use holdpoint_storage::{Created, Format, MemoryStorage, Storage};
//!
//! # futures::executor::block_on(async {
//! const NOTE: Format = Format::new(*b"NOTE", 1);
//! let storage = MemoryStorage::default();
//! assert_eq!(storage.create("leader", NOTE.encode(b"ours")).await?, Created::New);
//! assert_eq!(storage.create("leader", NOTE.encode(b"theirs")).await?, Created::AlreadyThere);
//! assert_eq!(NOTE.read(&storage, "leader").await?.payload, "ours");
//! # Ok::<(), holdpoint_storage::StorageError>(()) }).unwrap();
//! ```

#[cfg(feature = "s3")]
mod cloud;
mod error;
mod filesystem;
mod frame;
mod location;
mod memory;
mod mounted;
mod name;
#[doc(hidden)]
#[allow(clippy::missing_errors_doc, reason = "only holdpoint uses it")]
pub mod objects;
mod path;
mod storage;
#[cfg(feature = "testing")]
pub mod testing;

pub use async_trait::async_trait;
pub use bytes::Bytes;
#[cfg(feature = "s3")]
pub use cloud::S3Storage;
pub use error::StorageError;
pub use filesystem::{DirEntry, FileStorage, FileSystem, OsFileSystem, WritableFile};
#[doc(hidden)]
pub use frame::verify_in_pieces;
pub use frame::{Block, BlockEncoder, BlockReader, BlockWriter, Decoded, Format, copy, verify};
pub use holdpoint_core::{CheckpointId, Epoch, FileHandle};
pub use location::{is_bucket, open, open_bucket, open_with, split_url};
pub use memory::MemoryStorage;
pub use mounted::Mounted;
pub use name::{FileName, FileNames};
pub use path::{check_path, unfinished_target};
pub use storage::{Created, Storage, Upload};
