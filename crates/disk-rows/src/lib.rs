//! Ordered rows of bytes on a local disk, which hold the keyed state that its cache cannot.
//!
//! This crate is internal: it can change in any release.
//!
//! Invariant: nothing here is read after a restart, so files have no names and are never synced.
//!
//! ```
//! # #[cfg(feature = "tree")] {
//! use holdpoint_disk_rows::{Rows, Tree};
//!
//! let rows = Tree::open(&std::env::temp_dir(), 1 << 20)?;
//! rows.put(b"key", b"value")?;
//! assert_eq!(rows.get(b"key")?, Some(b"value".to_vec()));
//! # }
//! # Ok::<(), std::io::Error>(())
//! ```

#![allow(clippy::missing_errors_doc, reason = "every call fails if the disk is full or failing")]

#[cfg(feature = "tree")]
mod tree;

use std::fs::File;
use std::io;

#[cfg(feature = "tree")]
pub use tree::Tree;

/// A key and a value.
pub type Row = (Vec<u8>, Vec<u8>);

/// Rows in the order of their keys.
pub trait Rows: Send + Sync {
    /// The value of `key`.
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>>;
    /// Adds or replaces a row.
    fn put(&self, key: &[u8], value: &[u8]) -> io::Result<()>;
    /// Removes a row, if it is there.
    fn delete(&self, key: &[u8]) -> io::Result<()>;
    /// The first rows strictly between two keys, until they add up to `bytes`.
    fn scan(&self, after: &[u8], before: &[u8], bytes: usize) -> io::Result<Vec<Row>>;
    /// A file with no name, on the same disk.
    fn scratch_file(&self) -> io::Result<File>;
}
