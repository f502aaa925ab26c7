//! One of Flink's savepoints with one file replaced: the numbers of the savepoint, of the file and of
//! the operator to read, and then the file. Only compressed state has checksums.

use std::sync::LazyLock;

use holdpoint_flink::Savepoint;

use super::ok;
use crate::fixtures::{self, Files};
use crate::memory::Memory;

pub(super) static SAVEPOINTS: LazyLock<Vec<Files>> = LazyLock::new(|| {
    let refused =
        ["changelog", "heap", "incremental", "merged", "native", "savepoint", "unaligned"];
    let refused = refused.map(|it| [format!("refused-1.20/{it}"), format!("refused-2.3/{it}")]);
    let read = ["heap-2.3", "rocksdb-1.20", "heap-1.18", "flights-2.3"]
        .map(|it| format!("{it}/savepoint"));
    let all = read.into_iter().chain(["joins-1.20", "written-1.20"].map(String::from));
    let all = all.chain(refused.into_iter().flatten());
    all.map(|folder| fixtures::files(&format!("flink/tests/savepoints/{folder}"))).collect()
});

pub(super) fn run(input: &[u8]) -> Option<()> {
    let (&[savepoint, file, operator], bytes) = input.split_first_chunk()?;
    let mut files = SAVEPOINTS.get(usize::from(savepoint))?.clone();
    *files.values_mut().nth(file.into())? = bytes.to_vec().into();

    let savepoint = ok(Savepoint::in_storage(Memory::with(files)))?;
    let operator = savepoint.operators().get(usize::from(operator))?;
    serde_json::to_vec(operator).unwrap();
    ok(savepoint.kafka_offsets(operator));
    let counts = ok(savepoint.count(operator));
    let readable = operator.states.iter().filter(|state| state.refusal.is_none());
    let names = Vec::from_iter(readable.map(|state| &*state.name));
    let mut records = vec![0; operator.states.len()];
    for entry in ok(savepoint.entries(operator, &names))? {
        let entry = ok(entry)?;
        records[entry.state] += u64::from(entry.is_first);
        serde_json::to_vec(&(entry.key, entry.map_key, entry.value)).unwrap();
    }
    let is_counted = counts?.iter().zip(&records).all(|(counted, read)| counted >= read);
    assert!(is_counted, "more records are read than counted");
    Some(())
}

/// Each file with the operators whose state is in it, which are those that notice a change at its end.
pub(super) fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (files, savepoint) in SAVEPOINTS.iter().zip(0..) {
        let opened = Savepoint::in_storage(Memory::with(files.clone()));
        let operators = opened.map_or(1, |it| it.operators().len() as u8);
        for ((name, bytes), file) in files.iter().zip(0..) {
            for operator in 0..operators {
                let seed = [&[savepoint, file, operator], &**bytes].concat();
                let spoilt = [&seed[..seed.len() - 2], &[0x7F, 0x7F]].concat();
                if name == "_metadata" || run(&spoilt) != run(&seed) {
                    seeds.push(seed);
                }
            }
        }
    }
    seeds
}
