use futures::executor::block_on;
use holdpoint_core::{CheckpointId, CheckpointKind, Epoch};
use holdpoint_inspect::{Checkpoints, Error, StateQuery};
use holdpoint_storage::{FileNames, Format};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::job::{Counts, Job, counts, totals};

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn each_retained_checkpoint_reads_as_the_model_was(rounds in vec(vec("[a-f]", 0..6), 1..8)) {
        let (mut job, mut model) = (Job::new(), Vec::new());
        for keys in &rounds {
            let id = job.checkpoint(&keys.iter().map(String::as_str).collect::<Vec<_>>());
            model.push((id, job.counts.clone()));
        }
        let tools = job.tools();
        tools.delete_orphans().unwrap();
        let read = |id| (id, counts(tools.state(&totals().checkpoint(id)).unwrap()));
        let found: Vec<_> = tools.list().unwrap().iter().map(|listed| read(listed.id)).collect();
        prop_assert_eq!(found, &model[model.len().saturating_sub(3)..]);
        prop_assert_eq!(tools.verify().unwrap().problems, []);
    }
}

#[test]
fn inspect_shows_positions_and_who_shares_a_file() {
    let mut job = Job::new();
    job.checkpoint(&["a", "b"]);
    job.checkpoint(&[]);
    let detail = job.tools().inspect(None).unwrap();
    let [source, keyed, operator] = &detail.steps[..] else { panic!("{detail:?}") };
    assert_eq!(json!(source.workers[0].sections), json!({"positions": [{"offset": 2}]}));
    assert_eq!((keyed.entries, keyed.files[0].shared), (2, true));
    assert_eq!(json!([&keyed.files[0].used_by, &operator.files[0].used_by]), json!([[1, 2], [2]]));
    let bytes: u64 = detail.steps.iter().map(|step| step.total_bytes).sum();
    assert_eq!(bytes, detail.summary.total_bytes);
}

#[test]
fn state_has_operators_lists_and_filters_by_key() {
    let mut job = Job::new();
    job.checkpoint(&["007", "7", "7", "null"]);
    let lines = |query| -> Vec<_> {
        let entries = job.tools().state(&query).unwrap();
        entries.map(|entry| serde_json::to_string(&entry.unwrap()).unwrap()).collect()
    };
    let seven = r#"{"step":"totals","state":"count","kind":"value","key":"7","value":2}"#;
    assert_eq!(lines(StateQuery::new().key("7")), [seven]);
    assert_eq!(lines(StateQuery::new().key("\"7\"")), [seven]);
    assert_eq!(lines(StateQuery::new()).len(), 5);
    let item =
        |n: &str| format!(r#"{{"step":"audit","state":"seen","kind":"operator","value":{n}}}"#);
    assert_eq!(lines(StateQuery::new().step("audit")), [item("-3"), item(&u128::MAX.to_string())]);
}

#[test]
fn what_is_not_there_is_named_with_what_is() {
    let mut job = Job::new();
    assert!(job.tools().list().unwrap().is_empty());
    assert!(matches!(job.tools().inspect(None), Err(Error::Empty { .. })));
    job.checkpoint(&["a"]);
    let step = job.tools().state(&StateQuery::new().step("total")).unwrap_err();
    assert_eq!(step.to_string(), "there is no step `total`; there are: in, totals, audit");
    let id = job.tools().inspect(Some(CheckpointId::new(9))).unwrap_err();
    assert_eq!(id.to_string(), "checkpoint 9 is not retained; these are: 1");

    let folder = tempfile::tempdir().unwrap();
    let nowhere = Checkpoints::open(folder.path().join("typo").to_str().unwrap()).unwrap();
    assert!(matches!(nowhere.verify(), Err(Error::Empty { .. })));
    assert!(matches!(nowhere.delete_orphans(), Err(Error::Empty { .. })));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn f12_only_certain_orphans_are_deleted() {
    let mut job = Job::start(Job::new().storage);
    job.outgrow();
    job.tools().delete_orphans().unwrap();
    let name = |epoch| FileNames::new(Epoch::new(epoch), 5).next(CheckpointId::new(5));
    let (left, pending) = (name(1), name(2));
    for path in [&left, &pending, "notes.txt"] {
        block_on(Format::SECTION.write(&*job.storage, path, b"")).unwrap();
    }
    let mut paths = job.paths();
    let found = job.tools().orphans().unwrap();
    let kinds = [&found.orphans, &found.undecided, &found.foreign];
    let kinds = kinds.map(|files| files.iter().map(|file| file.path()).collect::<Vec<_>>());
    assert_eq!(kinds, [[&*left], [&*pending], ["notes.txt"]]);
    assert_eq!(job.paths(), paths);
    job.tools().delete_orphans().unwrap();
    paths.retain(|path| *path != left);
    assert_eq!(job.paths(), paths);
}

#[test]
fn a_savepoint_reads_the_same_after_a_move() {
    let (mut job, folder) = (Job::new(), tempfile::tempdir().unwrap());
    let place = |name| folder.path().join(name).to_str().unwrap().to_owned();
    job.checkpoint(&["a", "a"]);
    assert_eq!(job.tools().savepoint(place("one")).unwrap().kind, CheckpointKind::Savepoint);
    assert!(matches!(job.tools().savepoint(place("one")), Err(Error::Unusable { .. })));
    std::fs::rename(place("one"), place("two")).unwrap();
    let moved = Checkpoints::open(place("two")).unwrap();
    assert_eq!(counts(moved.state(&totals()).unwrap()), Counts::from([("a".to_owned(), 2)]));
    assert_eq!(moved.verify().unwrap().problems, []);
}
