//! Makes a savepoint from another, or from data, without running the job.
//!
//! An [`Editor`] gathers changes, with the job's types or as [JSON lines](Editor::apply_lines), and
//! [saves](Editor::save) the result. Its calls block. Changes are sorted in temporary files, so
//! memory does not grow with their number or with the state.
//!
//! Invariant: the savepoint that is edited is only read, and nothing reaches the destination before
//! every change has been accepted.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let (first, second) = (folder.path().join("first"), folder.path().join("second"));
//! use holdpoint_edit::Editor;
//!
//! let mut editor = Editor::new();
//! editor.add_keyed_step("totals")?;
//! let totals = editor.add_value::<String, u64>("totals", "value")?;
//! totals.set(&mut editor, &"Ada".to_owned(), &300)?;
//! editor.save(&first)?;
//!
//! let line = r#"{"step":"totals","state":"value","key":"Ada","value":350}"#;
//! Editor::open(&first)?.apply_lines(line.as_bytes())?.save(&second)?;
//!
//! let mut editor = Editor::open(&second)?;
//! let totals = editor.value::<String, u64>("totals", "value")?;
//! assert_eq!(totals.saved(&editor, &"Ada".to_owned())?, Some(350));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod changes;
mod editor;
mod error;
mod lines;
mod origin;
#[cfg(feature = "parquet")]
mod parquet;
mod save;
mod schema;
mod sorter;
#[cfg(test)]
mod tests;
mod typed;
mod types;
mod windows;
mod write;

pub use editor::Editor;
pub use error::Error;
pub use holdpoint_core::{CheckpointId, Timestamp};
#[cfg(feature = "parquet")]
pub use parquet::write_parquet;
pub use save::Saved;
pub use schema::Declaration;
pub use typed::{Entries, Entry, State};
