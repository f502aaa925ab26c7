//! Finds local input files, and gets at their text however it is compressed or encoded.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint-connector-file`
//! re-exports its stable part, which is [`InputError`].
//!
//! Invariant: this crate knows no job and no position, and never changes a file.
//!
//! ```
//! use holdpoint_file_input::{Inputs, Window};
//! use holdpoint_formats::ReadOptions;
//!
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("a.csv"), "k\na\n")?;
//! let inputs = Inputs { patterns: vec![folder.path().into()], ..Inputs::default() };
//! let file = inputs.list(true)?[0].open()?.expect("it has not moved");
//! let mut window = Window::open(file, &ReadOptions::new(), false).unwrap();
//! assert_eq!(window.bytes_at(2, 100).unwrap(), b"a\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![allow(
    clippy::missing_errors_doc,
    reason = "every error is that a file cannot be listed or read"
)]

mod error;
mod listed;
mod listing;
mod names;
mod window;

pub use error::{InputError, Problem, Unplaced};
pub use listed::{FileId, Listed, is_deleted, name_of, path_of};
pub use listing::{Inputs, is_passed_over};
pub use names::{PACKED_ENDINGS, file_name, rotated_from, shape_of, unpacked};
pub use window::{Fill, MARK_BYTES, Window};
