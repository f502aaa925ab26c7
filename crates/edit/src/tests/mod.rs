//! These are unit tests so that buffers, pages and files are tiny, and a few keys fill many.

mod lines;
mod model;
mod saving;

use std::sync::Arc;

use holdpoint_inspect::{Checkpoints, StateEntry, StateQuery};
use holdpoint_storage::{MemoryStorage, Storage};

use crate::Editor;

fn saved(editor: Editor) -> Arc<dyn Storage> {
    let storage = Arc::new(MemoryStorage::default());
    editor.save_to(storage.clone()).unwrap();
    storage
}

fn open(storage: &Arc<dyn Storage>) -> Editor {
    Editor::in_storage(storage.clone()).unwrap()
}

fn entries(storage: &Arc<dyn Storage>) -> Vec<StateEntry> {
    let entries = Checkpoints::in_storage(storage.clone()).state(&StateQuery::new()).unwrap();
    entries.map(Result::unwrap).collect()
}

fn as_lines(items: &[impl serde::Serialize]) -> String {
    items.iter().map(|item| serde_json::to_string(item).unwrap() + "\n").collect()
}

/// A savepoint that lines alone have made.
fn built(lines: &str) -> Arc<dyn Storage> {
    saved(Editor::new().apply_lines(lines.as_bytes()).unwrap())
}
