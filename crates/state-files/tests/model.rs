//! Compares a stack of runs in files with an ordered map, with and without a damaged byte.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_codec::{EncodedKey, Encoder, Shapes, Span, key_hash};
use holdpoint_core::{FileHandle, StatePart};
use holdpoint_state_files::record::REMOVAL;
use holdpoint_state_files::{
    Candidates, Error, FileWriter, GroupBuilder, IndexBudget, Mirror, Opener, Piece, Probe,
    Purpose, Rank, Ranks, Record, Role, Run, SavedPart, SavedTree, Scan, Sizes, StateFile,
    StateKind, TreeSummary, Turn, describe, find, rank,
};
use holdpoint_storage::{MemoryStorage, Storage};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

const KEYS: u32 = 200;

/// Each key's body, under its rank and its encoding.
type Records = BTreeMap<(Rank, Vec<u8>), Vec<u8>>;

fn encode(number: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    Encoder::new(&mut bytes, &mut Shapes::default()).put(&number).unwrap();
    bytes
}

/// Three keys share a rank.
fn place(key: u32) -> (Rank, Vec<u8>) {
    (rank(0, key_hash(&(key / 3))), encode(key))
}

/// Stores `records` as one file, in which `damage` picks a byte to spoil.
fn store(storage: &Arc<dyn Storage>, path: &str, records: &Records, damage: Option<usize>) -> Run {
    let (mut builder, shapes) = (GroupBuilder::new(Sizes::TINY, true), Shapes::default());
    let mut writer = FileWriter::new(0, true);
    for ((rank, key), body) in records {
        if builder.is_full(*rank) {
            writer.push(&builder.finish(shapes.dictionary()).unwrap());
        }
        builder.push(Record { rank: *rank, bytes: &[&**key, body].concat(), key_bytes: key.len() });
    }
    writer.push(&builder.finish(shapes.dictionary()).unwrap());
    let (segment, mut bytes) = (writer.end_segment().unwrap(), writer.finish().to_vec());
    let handle = FileHandle::new(path, bytes.len() as u64);
    if let Some(at) = damage.map(|at| at % bytes.len()) {
        bytes[at] ^= 0x10;
    }
    block_on(storage.put(path, bytes.into())).unwrap();
    let (file, mut run) = (StateFile::saved(storage.clone(), handle), Run::default());
    run.insert(segment.into_piece(&file, &IndexBudget::new(0)));
    run
}

/// The runs as a restore finds them, which knows only the section.
fn reopen(storage: &Arc<dyn Storage>, runs: Vec<Run>, index_bytes: usize) -> Vec<Run> {
    let summary = TreeSummary {
        state: "totals".into(),
        role: Role::Keys,
        kind: StateKind::Value,
        version: 0,
        keys: 0,
        expires: false,
        next_expiry: None,
        program: None,
        next_chunk: None,
    };
    let mut part = StatePart::new("step", 0);
    describe(&mut part, Span::ALL, vec![SavedTree { summary, runs, turn: Turn::default() }]);
    let mut opener = Opener::new(storage.clone(), IndexBudget::new(index_bytes));
    let saved = block_on(SavedPart::open(&mut opener, &part, Span::ALL, Sizes::TINY)).unwrap();
    saved.tree("totals", Role::Keys).unwrap().runs.clone()
}

fn scan_all(runs: &[Run]) -> Result<Records, Error> {
    let mut scan = Scan::new(runs, Ranks::ALL, Purpose::READING, Sizes::TINY);
    let mut found = Records::new();
    while let Some(group) = block_on(scan.next(usize::MAX))? {
        found.extend(group.records().map(|it| ((it.rank, it.key().to_vec()), it.body().to_vec())));
    }
    Ok(found)
}

#[test]
fn the_newest_record_counts_and_damage_is_an_error_that_a_scrub_always_finds() {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    let config =
        ProptestConfig { cases: 96, rng_seed, failure_persistence: None, ..Default::default() };
    let changes = vec(btree_map(0..KEYS, any::<Option<u32>>(), 1..120), 1..5);
    proptest!(config, |(changes in changes, damage: Option<usize>, index_bytes in 0..4000_usize)| {
        let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
        let (mut model, mut runs) = (Records::new(), Vec::new());
        for (index, changes) in changes.iter().enumerate() {
            let body = |value: &Option<u32>| value.map_or(REMOVAL.to_vec(), encode);
            let records: Records = changes.iter().map(|(key, value)| (place(*key), body(value))).collect();
            runs.push(store(&storage, &format!("state/{index}"), &records, damage.filter(|_| index == 0)));
            model.extend(records);
        }
        model.retain(|_, body| body != REMOVAL);
        let (runs, shapes) = (reopen(&storage, runs, index_bytes), Shapes::default());
        let is_expected = |error: &Error| damage.is_some() && error.to_string().contains("state/0");
        let mut places = Vec::from_iter((0..KEYS).map(place));
        places.sort();
        let probes = Vec::from_iter(places.iter().map(|(rank, key)| {
            Probe { rank: *rank, key: EncodedKey(key, shapes.dictionary()), is_shallow: false }
        }));
        // The second time, filters are in memory and rule runs out.
        for _ in 0..2 {
            for ((place, &probe), among) in places.iter().zip(&probes).zip(Candidates::of(&runs, &probes)) {
                match block_on(find(&runs, among, probe)) {
                    Ok(found) => prop_assert_eq!(found.map(|it| it.body.to_vec()), model.get(place).cloned()),
                    Err(error) => prop_assert!(is_expected(&error), "{error}"),
                }
            }
        }
        match scan_all(&runs) {
            Ok(found) => prop_assert_eq!(found, model),
            Err(error) => prop_assert!(is_expected(&error), "{error}"),
        }
        let oldest = runs[0].pieces().iter().find_map(Piece::file).unwrap();
        let scrubbed = block_on(oldest.scrub(&Mirror::None, Sizes::TINY.read_bytes));
        prop_assert_eq!(scrubbed.is_err(), damage.is_some());
    });
}
