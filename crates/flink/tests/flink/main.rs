//! Reads the savepoints in `tests/savepoints`, which `cargo xtask savepoints fixtures` made with Flink.
//! The command's tests compare every entry with what the jobs held.

mod damage;
mod paths;
mod reading;
mod refusals;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use holdpoint_flink::{Entry, Error, RefusalCause, Savepoint};

const VERSIONS: [&str; 2] = ["1.20", "2.3"];

type Files = BTreeMap<String, Vec<u8>>;

fn fixture(name: &str) -> String {
    format!("{}/tests/savepoints/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn open(name: &str) -> Savepoint {
    Savepoint::open(fixture(name)).unwrap()
}

fn files(name: &str) -> Files {
    let files = fs::read_dir(fixture(name)).unwrap().map(Result::unwrap);
    files
        .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
        .collect()
}

fn write(folder: &Path, files: &Files) {
    fs::create_dir_all(folder).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
}

fn entries(savepoint: &Savepoint, uid: &str, state: &str) -> Vec<Entry> {
    savepoint
        .entries(savepoint.operator(uid).unwrap(), &[state])
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

/// Every entry that is not refused.
fn read_all(savepoint: &Savepoint) -> Result<Vec<Entry>, Error> {
    let mut all = Vec::new();
    for operator in savepoint.operators() {
        if operator
            .refusals
            .iter()
            .all(|it| !matches!(it.cause, RefusalCause::Native | RefusalCause::Sql))
        {
            let is_readable = |name: &&str| {
                operator.states.iter().all(|it| it.name != *name || it.refusal.is_none())
            };
            let names =
                Vec::from_iter(operator.states.iter().map(|it| &*it.name).filter(is_readable));
            for entry in savepoint.entries(operator, &names)? {
                all.push(entry?);
            }
        }
    }
    Ok(all)
}

fn position(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}
