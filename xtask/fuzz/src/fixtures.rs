//! The stored files that the tests keep, from which seeds are made.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_checkpoint_store::{Catalog, StoreOptions};
use holdpoint_core::{FileHandle, Section, StatePart};
use holdpoint_storage::{Bytes, Storage};

use crate::memory::Memory;

/// Checkpoint locations and savepoints, of every version.
pub(crate) const LOCATIONS: [&str; 10] = [
    "checkpoint-store/tests/version-1/claimed",
    "checkpoint-store/tests/version-1/job",
    "cli/tests/version-1/kafka/checkpoints",
    "cli/tests/version-1/totals/savepoint",
    "cli/tests/version-1/windows/out/.checkpoints",
    "cli/tests/version-2/many-files/out/.checkpoints",
    "holdpoint/tests/version-1/disk/checkpoints",
    "holdpoint/tests/version-1/savepoint/savepoint",
    "holdpoint/tests/version-2/memory/checkpoints",
    "holdpoint/tests/version-2/savepoint/savepoint",
];

/// By their paths.
pub(crate) type Files = BTreeMap<String, Bytes>;

const CRATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates");

/// A file, by its path within `crates`.
pub(crate) fn file(path: &str) -> Bytes {
    let read = fs::read(Path::new(CRATES).join(path));
    read.unwrap_or_else(|error| panic!("cannot read the fixture {path}: {error}")).into()
}

/// All files in and below a folder of `crates`.
pub(crate) fn files(folder: &str) -> Files {
    let listed = fs::read_dir(Path::new(CRATES).join(folder));
    let listed = listed.unwrap_or_else(|error| panic!("cannot list the fixture {folder}: {error}"));
    let mut all = Files::new();
    for entry in listed.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let path = format!("{folder}/{name}");
        if entry.path().is_dir() {
            all.extend(files(&path).into_iter().map(|(inner, it)| (format!("{name}/{inner}"), it)));
        } else {
            all.insert(name, file(&path));
        }
    }
    all
}

/// The parts of each location's newest checkpoint, and the parts that `keyed-state` keeps.
pub(crate) fn parts() -> Vec<(Arc<dyn Storage>, StatePart)> {
    let mut all = Vec::new();
    for location in LOCATIONS {
        let storage = Memory::with(files(location));
        let options = StoreOptions::default().opener(|_| Ok(Memory::empty()));
        let catalog = block_on(Catalog::read_with(storage.clone(), &options));
        let catalog = catalog.expect("a fixture can be read");
        let newest = catalog.and_then(|it| it.latest().ok()?).expect("it has a checkpoint");
        all.extend(newest.parts.iter().map(|part| (storage.clone(), part.clone())));
    }
    for folder in ["keyed-state/tests/version-1", "keyed-state/tests/version-2"] {
        let shared = files(&format!("{folder}/shared"));
        all.push(keyed_part(&file(&format!("{folder}/keyed")), shared));
    }
    all
}

/// A part with this section `keyed`. Its files are numbered in the order of their names.
pub(crate) fn keyed_part(section: &[u8], shared: Files) -> (Arc<dyn Storage>, StatePart) {
    let mut part = StatePart::new("step", 0);
    part.kind = "keyed".to_owned();
    part.sections.insert("keyed".to_owned(), Section::Inline(section.to_vec()));
    part.shared.extend(shared.iter().map(|(path, it)| FileHandle::new(&**path, it.len() as u64)));
    (Memory::with(shared), part)
}
