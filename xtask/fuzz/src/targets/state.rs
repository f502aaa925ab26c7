//! One worker's keyed state: a byte of choices, the section `keyed`, and the unsealed files.

use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_checkpoint_store::Snapshot;
use holdpoint_codec::{EncodedKey, Span, saved_key_hash};
use holdpoint_core::{Checkpoint, CheckpointId, Section, StatePart, Timestamp};
use holdpoint_state_files::{
    Candidates, EntryReader, FileWriter, Group, IndexBudget, Mirror, Opener, Probe, Purpose, Rank,
    Ranks, Role, Run, SavedEntry, SavedPart, SavedTree, Scan, Sizes, StateFile, describe, find,
    read_indexes,
};
use holdpoint_storage::{FileHandle, Storage};

use super::{assert_same, edits, ok};
use crate::fixtures::{self, keyed_part};
use crate::memory::Memory;
use crate::unsealed::{FILE, seal, split, unseal};

/// The bits of the first byte.
const EDITS: u8 = 1;
const MIRRORS: u8 = 2;
const COMPRESSES: u8 = 4;

/// Version 1 gives the same entries for one key as for all.
pub(super) fn version_1(input: &[u8]) -> Option<()> {
    let (choices, storage, part) = unpack(input)?;
    let saved = open(&storage, &part, Span::ALL).filter(|saved| trees(saved).is_empty())?;
    let replays = saved.states().into_iter().map(|state| {
        ok(block_on(saved.replay::<holdpoint_state_files::Error>(state, &mut |_| Ok(()))))
    });
    replays.collect::<Option<()>>()?;

    let mut all = entries(EntryReader::new(storage.clone(), &part, Sizes::REAL))?;
    let hash = saved_key_hash(&all.last()?.key);
    let near = entries(EntryReader::new(storage.clone(), &part, Sizes::REAL).near(&[hash]));
    all.retain(|entry| saved_key_hash(&entry.key) >> 32 == hash >> 32);
    assert_same(&near, &Some(all), "the entries of one key");
    edit(choices, storage, part)
}

/// Whatever a merge accepts, it writes as a file that can be read.
pub(super) fn version_2(input: &[u8]) -> Option<()> {
    let (choices, storage, part) = unpack(input)?;
    let saved = open(&storage, &part, Span::ALL)?;
    for SavedTree { runs, .. } in trees(&saved) {
        let files = runs.iter().flat_map(Run::pieces).filter_map(|piece| piece.file());
        for file in files.filter(|_| choices & MIRRORS != 0) {
            ok(block_on(file.scrub(&Mirror::Memory, 1 << 10)))?;
        }
        let groups = scan(runs, Purpose { is_bottom: true, has_filters: true })?;
        // An index that was changed may hide any key.
        look_up(runs, &groups);
        let merged = [write(&groups, &Memory::empty(), "merged", choices & COMPRESSES != 0)];
        let again = scan(&merged, Purpose::READING).expect("a merged run can be read");
        assert_eq!(records(&again), records(&groups), "a merged run");
        assert_ne!(look_up(&merged, &groups), Some(false), "a merged run hides a key");
    }
    let all = entries(EntryReader::new(storage.clone(), &part, Sizes::REAL))?;
    let hashes = Vec::from_iter(all.last().map(|entry| saved_key_hash(&entry.key)));
    entries(EntryReader::new(storage.clone(), &part, Sizes::REAL).near(&hashes))?;
    edit(choices, storage, part)
}

fn unpack(input: &[u8]) -> Option<(u8, Arc<dyn Storage>, StatePart)> {
    let (&choices, rest) = input.split_first()?;
    let mut pieces = split(rest, FILE);
    let section = pieces.next()?;
    let files = pieces.zip(100..).map(|(file, number)| (format!("data/{number}"), seal(file)));
    let (storage, part) = keyed_part(section, files.collect());
    Some((choices, storage, part))
}

fn open(storage: &Arc<dyn Storage>, part: &StatePart, within: Span) -> Option<SavedPart> {
    let opener = &mut Opener::new(storage.clone(), IndexBudget::new(1 << 10));
    ok(block_on(SavedPart::open(opener, part, within, Sizes::REAL)))
}

fn trees(saved: &SavedPart) -> Vec<&SavedTree> {
    let of = |name| [Role::Keys, Role::Chunks, Role::Queue].map(|role| saved.tree(name, role));
    saved.states().into_iter().flat_map(|state| of(state.name)).flatten().collect()
}

fn entries(mut reader: EntryReader) -> Option<Vec<SavedEntry>> {
    ok(std::iter::from_fn(|| block_on(reader.next()).transpose()).collect())
}

fn scan(runs: &[Run], purpose: Purpose) -> Option<Vec<Group>> {
    let mut scan = Scan::new(runs, Ranks::ALL, purpose, Sizes::TINY);
    ok(std::iter::from_fn(|| block_on(scan.next(usize::MAX)).transpose()).collect())
}

fn records(groups: &[Group]) -> Vec<(Rank, &[u8], &[u8])> {
    groups.iter().flat_map(Group::records).map(|it| (it.rank, it.key(), it.body())).collect()
}

/// Whether `runs` have the first key of each group, unless they are damaged.
fn look_up(runs: &[Run], groups: &[Group]) -> Option<bool> {
    let probes = Vec::from_iter(groups.iter().filter_map(|group| {
        let record = group.records().next()?;
        let key = EncodedKey(record.key(), &group.dictionary);
        Some(Probe { rank: record.rank, key, is_shallow: false })
    }));
    ok(block_on(read_indexes(runs, &Vec::from_iter(probes.iter().map(|it| it.rank)))))?;
    let mut all = Candidates::of(runs, &probes).into_iter().zip(probes);
    all.try_fold(true, |has_all, (among, probe)| {
        Some(ok(block_on(find(runs, among, probe)))?.is_some() && has_all)
    })
}

fn write(groups: &[Group], storage: &Arc<dyn Storage>, path: &str, compresses: bool) -> Run {
    let (mut writer, mut run) = (FileWriter::new(1 << 10, compresses), Run::default());
    groups.iter().for_each(|group| writer.push(group));
    if let Some(written) = writer.end_segment() {
        let bytes = writer.finish();
        let file = StateFile::saved(storage.clone(), FileHandle::new(path, bytes.len() as u64));
        block_on(storage.put(path, bytes)).unwrap();
        run.insert(written.into_piece(&file, &IndexBudget::new(1 << 10)));
    }
    run
}

fn edit(choices: u8, storage: Arc<dyn Storage>, part: StatePart) -> Option<()> {
    if choices & EDITS == 0 {
        return Some(());
    }
    let mut checkpoint = Checkpoint::new(CheckpointId::new(1), Timestamp::MIN);
    checkpoint.parts.push(part);
    ok(block_on(Snapshot::write(storage.clone(), checkpoint)))?;
    edits::rewrite(storage)
}

fn seeds(storage: &Arc<dyn Storage>, part: &StatePart) -> [Vec<u8>; 2] {
    let Section::Inline(section) = &part.sections["keyed"] else { panic!("it is always inline") };
    let file = |file: &FileHandle| unseal(&block_on(storage.get(file.path())).unwrap());
    let pieces = Vec::from_iter([section.clone()].into_iter().chain(part.shared.iter().map(file)));
    [0, EDITS | MIRRORS | COMPRESSES].map(|choices| [vec![choices], pieces.join(FILE)].concat())
}

fn keyed_parts(has_trees: bool) -> impl Iterator<Item = (Arc<dyn Storage>, StatePart)> {
    fixtures::parts().into_iter().filter(move |(storage, part)| {
        open(storage, part, Span::ALL).is_some_and(|saved| trees(&saved).is_empty() != has_trees)
    })
}

pub(super) fn seeds_of_version_1() -> Vec<Vec<u8>> {
    keyed_parts(false).flat_map(|(storage, part)| seeds(&storage, &part)).collect()
}

/// A fixture is slow to read whole. So each seed has one state's runs, with a share of its keys.
pub(super) fn seeds_of_version_2() -> Vec<Vec<u8>> {
    const SHARES: u64 = 8;
    let mut all = Vec::new();
    for ((storage, part), share) in
        keyed_parts(true).flat_map(|it| (0..SHARES).map(move |share| (it.clone(), share)))
    {
        let [start, end] = [share, share + 1].map(|share| Span::ALL.end / SHARES * share);
        let saved = open(&storage, &part, Span { start, end }).expect("it has been opened");
        for state in trees(&saved).chunk_by(|a, b| a.summary.state == b.summary.state) {
            let (small, mut part, mut files) = (Memory::empty(), StatePart::new("step", 0), 0..);
            let mut copy = |run: &Run| {
                let purpose = Purpose { is_bottom: false, has_filters: share % 2 == 0 };
                let groups = scan(std::slice::from_ref(run), purpose).expect("a fixture is whole");
                write(&groups, &small, &files.next().unwrap().to_string(), share < SHARES / 2)
            };
            let trees = state.iter().map(|&tree| SavedTree {
                runs: tree.runs.iter().map(&mut copy).collect(),
                ..tree.clone()
            });
            describe(&mut part, Span::ALL, trees.collect());
            all.extend(seeds(&small, &part).into_iter().filter(|_| !part.shared.is_empty()));
        }
    }
    all
}
